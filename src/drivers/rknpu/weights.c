#include "drivers/rknpu/weights.h"

#include "drivers/rknpu/bindings.h"

#include <stdlib.h>

// The library has about 65,000 handles, and a large mixture of experts would want more.
enum { MOST_VIEWS = 32768, ROWS_PER_TASK = 32 };

rig_npu_split rig_npu_split_of(const rig_npu *npu, const rig_npu_pipeline *pipeline,
                               const rig_node *node) {
    const int64_t *shape = node->src[0]->shape;
    return node->op == RIG_OP_CONV
               ? rig_npu_split_for(npu, pipeline, (int)(shape[0] * shape[1] * shape[2]),
                                   (int)shape[3], false)
               : rig_npu_split_for(npu, pipeline, (int)shape[0], (int)shape[1],
                                   node->op == RIG_OP_MATMUL_ID);
}

int64_t rig_npu_matrix_count(const rig_node *node) {
    return node->op == RIG_OP_CONV ? 1 : node->src[0]->shape[2] * node->src[0]->shape[3];
}

typedef struct writing {
    const rig_npu_weight *weight;
    const rig_job *job;
    const rig_node *node;
    int64_t first_matrix;
} writing;

static void read_row(const void *source, int64_t row, float *out, int thread) {
    (void)thread;
    const writing *from = source;
    const rig_tensor *w = from->node->src[0];
    if (from->node->op != RIG_OP_CONV) {
        rig_row at = {row, from->first_matrix % w->shape[2], from->first_matrix / w->shape[2]};
        rig_job_read(from->job, w, at, 0, w->shape[0], out);
        return;
    }
    for (int64_t i = 0; i < w->shape[1] * w->shape[2]; i++)
        rig_job_read(from->job, w, (rig_row){i % w->shape[1], i / w->shape[1], row}, 0, w->shape[0],
                     out + i * w->shape[0]);
}

static void write_some_rows(void *data, int64_t task, int thread) {
    writing one = *(const writing *)data;
    const rig_npu_weight *weight = one.weight;
    const rig_npu_split *split = &weight->split;
    int64_t per_matrix = split->padded_width / ROWS_PER_TASK, matrix = task / per_matrix;
    one.first_matrix += matrix;
    rig_npu_operand b = {.split = split,
                         .channels = rig_npu_channels_of(weight, matrix),
                         .rotation = weight->rotation,
                         .scales = weight->scales + matrix * split->padded_width,
                         .n_rows = split->width,
                         .read = read_row,
                         .source = &one};
    for (int s = 0; s < split->n_segments; s++)
        b.segments[s] = weight->memory->bytes + weight->offset +
                        matrix * rig_npu_matrix_size(split) + rig_npu_piece_offset(split, s, 0);
    int64_t first = task % per_matrix * ROWS_PER_TASK;
    rig_npu_write_rows(weight->npu, one.job, &b, first, first + ROWS_PER_TASK, thread);
}

void rig_npu_write_weight(const rig_npu_weight *weight, const rig_job *job, const rig_node *node,
                          int64_t first) {
    job->context->parallel(job->context,
                           weight->n_matrices * (weight->split.padded_width / ROWS_PER_TASK),
                           write_some_rows, &(writing){weight, job, node, first});
}

static rig_status make_view(const rig_npu_weight *weight, int64_t matrix, int segment, int slice,
                            rig_npu_memory *out_view, rig_why *why) {
    const rig_npu_split *split = &weight->split;
    int64_t count =
        (int64_t)rig_npu_segment_length(split, segment) * rig_npu_slice_width(split, slice);
    return rig_npu_view(&weight->npu->vendor, weight->memory,
                        weight->offset + matrix * rig_npu_matrix_size(split) +
                            rig_npu_piece_offset(split, segment, slice),
                        rig_npu_size_in_b(split->pipeline->type, count), out_view, why);
}

rig_status rig_npu_piece(const rig_npu_weight *weight, int64_t matrix, int segment, int slice,
                         rig_npu_memory *spare, const rig_npu_memory **out_piece, rig_why *why) {
    const rig_npu_split *split = &weight->split;
    if (weight->chunk && weight->chunk->is_unsynced) {
        RIG_TRY(rig_npu_send(&weight->npu->vendor, weight->memory, why));
        weight->chunk->is_unsynced = false;
    }
    *out_piece =
        weight->views
            ? &weight->views[(matrix * split->n_segments + segment) * split->n_slices + slice]
            : spare;
    return weight->views ? RIG_OK : make_view(weight, matrix, segment, slice, spare, why);
}

static int64_t view_count(const rig_npu_weight *weight) {
    return weight->n_matrices * rig_npu_piece_count(&weight->split);
}

static rig_status keep_views(rig_npu_weight *weight, rig_why *why) {
    int64_t count = view_count(weight), n_slices = weight->split.n_slices;
    int64_t per_matrix = count / weight->n_matrices;
    if (weight->npu->n_views + count <= MOST_VIEWS)
        weight->views = calloc(count, sizeof *weight->views);
    if (!weight->views)
        return RIG_OK;
    weight->npu->n_views += count;
    for (int64_t i = 0; i < count; i++)
        RIG_TRY(make_view(weight, i / per_matrix, (int)(i % per_matrix / n_slices),
                          (int)(i % n_slices), &weight->views[i], why));
    return RIG_OK;
}

static size_t packed_size(const rig_npu_weight *weight) {
    return weight->n_matrices * rig_npu_matrix_size(&weight->split);
}

static void release_memory(rig_npu_weight *weight) {
    rig_npu *npu = weight->npu;
    rig_npu_unbind(weight);
    for (int64_t i = 0; weight->views && i < view_count(weight); i++, npu->n_views--)
        rig_npu_free(&npu->vendor, &weight->views[i]);
    if (weight->chunk)
        rig_npu_heap_return(&npu->heap, weight->chunk, weight->offset,
                            rig_npu_heap_share(packed_size(weight)));
    free(weight->views);
    weight->views = NULL;
    weight->chunk = NULL;
}

void rig_npu_lose(rig_npu *npu, const rig_why *cause) {
    rig_say(&npu->why_lost, "the NPU has failed: %.280s", cause->text);
    npu->is_lost = true;
    rig_warn(npu->vendor.services, "the NPU has failed, so the CPU does the rest: %.260s",
             cause->text);
    // The CPU is about to want the original weights in memory.
    for (rig_npu_weight *each = npu->weights; each; each = each->next)
        release_memory(each);
}

void rig_npu_free_weight(rig_npu_weight *weight) {
    release_memory(weight);
    *weight->link = weight->next;
    if (weight->next)
        weight->next->link = weight->link;
    free(weight->scales);
    free(weight->channels);
    free(weight->bindings);
    free(weight->rotation);
    free(weight);
}

// The seed of a weight's rotation. At 4 bits, weights that read the same activations would share
// their large rounding errors, which has been measured to cost accuracy, so each then has its own.
static uint64_t seed_for(const rig_npu_pipeline *pipeline, const rig_tensor *weight) {
    uint64_t seed = 0;
    for (const char *c = weight->name; pipeline->type == RIG_NPU_INT4 && pipeline->parts == 1 && *c;
         c++)
        seed = rig_mix(seed, (unsigned char)*c);
    return seed;
}

static rig_status find_room(rig_npu_weight *weight, size_t expected, rig_why *why) {
    size_t share = rig_npu_heap_share(packed_size(weight));
    RIG_TRY(rig_npu_heap_take(&weight->npu->heap, share, expected, &weight->chunk, &weight->offset,
                              why));
    weight->memory = &weight->chunk->memory;
    return keep_views(weight, why);
}

void rig_npu_say_it_is_full(rig_npu *npu, const rig_tensor *weight, const rig_why *cause) {
    if (!npu->has_said_it_is_full)
        rig_warn(npu->vendor.services,
                 "%.60s stays on the CPU, as will any other weight that does not fit: %.190s",
                 weight->name, cause->text);
    npu->has_said_it_is_full = true;
}

static rig_status give_up(rig_npu_weight *weight, const rig_node *node, rig_why *why) {
    rig_npu_free_weight(weight);
    return rig_fail(why, RIG_NO_MEMORY, "no memory to pack %s", node->src[0]->name);
}

rig_status rig_npu_pack(rig_npu *npu, rig_context *context, const rig_node *node,
                        const rig_npu_pipeline *pipeline, rig_npu_weight **out_weight,
                        rig_why *why) {
    *out_weight = NULL;
    rig_npu_weight *weight = malloc(sizeof *weight);
    if (!weight)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to pack %s", node->src[0]->name);
    *weight = (rig_npu_weight){.npu = npu,
                               .next = npu->weights,
                               .link = &npu->weights,
                               .split = rig_npu_split_of(npu, pipeline, node),
                               .seed = seed_for(pipeline, node->src[0]),
                               .n_matrices = rig_npu_matrix_count(node)};
    if (weight->next)
        weight->next->link = &weight->next;
    npu->weights = weight;
    weight->scales = malloc(weight->n_matrices * weight->split.padded_width * sizeof(float));
    if (pipeline->rotates)
        weight->rotation = rig_npu_rotation_new(weight->split.padded_length, weight->seed);
    weight->bindings = rig_npu_new_bindings(weight);
    rig_job job = {.isa = npu->isa, .context = context};
    if (!weight->scales || (pipeline->rotates && !weight->rotation) ||
        !rig_job_reserve(&job, 0, rig_npu_writing_scratch(&weight->split)))
        return give_up(weight, node, why);
    rig_why cause;
    rig_status status = find_room(weight, context->shared_cpu->size_to_pack, &cause);
    if (status != RIG_OK) {
        rig_npu_free_weight(weight);
        if (status == RIG_DEVICE_ERROR)
            rig_npu_lose(npu, &cause);
        else
            rig_npu_say_it_is_full(npu, node->src[0], &cause);
        return RIG_OK;
    }
    if (pipeline->rotates && pipeline->type != RIG_NPU_F16 && node->op != RIG_OP_CONV &&
        !(weight->channels = rig_npu_choose_channels(&job, node->src[0], &weight->split)))
        return give_up(weight, node, why);
    rig_npu_write_weight(weight, &job, node, 0);
    npu->vendor.services->count("npu_bytes_packed", packed_size(weight));
    *out_weight = weight;
    return RIG_OK;
}
