// One buffer holds the metadata of every launch of a plan, however many regions it has.
#include "gpu/runtime/program.h"

#include <stdlib.h>
#include <string.h>

enum { USUAL_BYTES_PER_NODE = 1024, SHARE_ALIGNMENT = 256 };

void *rig_append_bytes(rig_bytes *bytes, size_t size, size_t alignment, size_t *out_offset) {
    size_t offset = (bytes->size + alignment - 1) / alignment * alignment, end = offset + size;
    if (end > bytes->capacity || !bytes->bytes) {
        char *larger = realloc(bytes->bytes, 2 * end + 1);
        if (!larger)
            return NULL;
        bytes->bytes = larger;
        bytes->capacity = 2 * end + 1;
    }
    memset(bytes->bytes + bytes->size, 0, end - bytes->size);
    bytes->size = end;
    *out_offset = offset;
    return bytes->bytes + offset;
}

static rig_plan_metadata **link_to(rig_gpu *gpu, const rig_region *nodes) {
    rig_plan_metadata **link = &gpu->plans;
    while (*link && (*link)->nodes != nodes)
        link = &(*link)->next;
    return link;
}

static rig_status join_plan(rig_gpu_program *program, rig_why *why) {
    const rig_region *nodes = program->region->nodes[0]->plan;
    rig_plan_metadata **link = link_to(program->gpu, nodes);
    if (!*link)
        *link = calloc(1, sizeof **link);
    if (!*link)
        return rig_fail(why, RIG_NO_MEMORY, "no memory for a plan's metadata");
    program->plan = *link;
    program->plan->nodes = nodes;
    program->plan->n_users++;
    return RIG_OK;
}

// The new block has a new serial, which makes the plan's programs record again when they next run.
static rig_status grow_buffer(rig_gpu *gpu, rig_plan_metadata *plan, size_t needed, rig_why *why) {
    size_t usual = (size_t)plan->nodes->n_nodes * USUAL_BYTES_PER_NODE;
    rig_gpu_block *larger;
    RIG_TRY(rig_gpu_new_block(gpu, usual + 2 * needed, RIG_FOR_METADATA, &larger, why));
    rig_gpu_free(gpu, plan->block);
    plan->block = larger;
    gpu->services->count("metadata_buffers", 1);
    return RIG_OK;
}

rig_status rig_house_metadata(rig_gpu_program *program, rig_why *why) {
    if (!program->plan)
        RIG_TRY(join_plan(program, why));
    rig_plan_metadata *plan = program->plan;
    if (plan->block && program->metadata.size <= program->share_size)
        return RIG_OK;
    bool is_last = program->share_offset + program->share_size == plan->used;
    size_t offset = is_last ? program->share_offset : plan->used;
    size_t size = (program->metadata.size / SHARE_ALIGNMENT + 1) * SHARE_ALIGNMENT;
    if (!plan->block || offset + size > plan->block->size)
        RIG_TRY(grow_buffer(program->gpu, plan, offset + size, why));
    program->share_offset = offset;
    program->share_size = size;
    plan->used = offset + size;
    program->uploaded_to = 0;
    program->is_recorded = false;
    return RIG_OK;
}

rig_status rig_upload_metadata(rig_gpu_program *program, rig_why *why) {
    rig_gpu *gpu = program->gpu;
    rig_gpu_block *block = program->plan->block;
    if (program->uploaded_to == block->serial || program->metadata.size == 0)
        return RIG_OK;
    RIG_TRY(gpu->api->upload(gpu, (rig_address){block, program->share_offset},
                             program->metadata.bytes, program->metadata.size, why));
    program->uploaded_to = block->serial;
    gpu->services->count("metadata_updates", 1);
    return RIG_OK;
}

void rig_release_metadata(rig_gpu_program *program) {
    rig_plan_metadata *plan = program->plan;
    free(program->metadata.bytes);
    free(program->previous.bytes);
    if (!plan || --plan->n_users > 0)
        return;
    *link_to(program->gpu, plan->nodes) = plan->next;
    rig_gpu_free(program->gpu, plan->block);
    free(plan);
}
