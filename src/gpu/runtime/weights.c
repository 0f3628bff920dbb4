// Packs a weight on the host's threads and uploads it, a few megabytes at a time.
#include "formats/formats.h"
#include "gpu/lower.h"
#include "gpu/packing.h"
#include "gpu/runtime/gpu.h"
#include "util/util.h"

#include <stdlib.h>

enum { BATCH_SIZE = 4 << 20 };

typedef struct job {
    const rig_tensor *weight;
    rig_packing packing;
    int part;
    int64_t first_band, most_bands;
    void *bytes;
    rig_weight_range *ranges; // of each band
} job;

static void pack_band(void *data, int64_t task, int thread) {
    (void)thread;
    const job *j = data;
    j->ranges[task] = rig_pack_band(j->weight, &j->packing, j->part, j->first_band + task,
                                    (char *)j->bytes + task * j->packing.band_size);
}

static rig_status pack_part(rig_context *context, job *j, rig_packed_weight *packed, rig_why *why) {
    rig_gpu *gpu = packed->gpu;
    void **block = &packed->parts[j->part];
    rig_tensor rows = rig_packed_part(j->weight, &j->packing, j->part);
    int64_t band_size = j->packing.band_size, n_bands = (int64_t)rig_packed_size(&rows) / band_size;
    RIG_TRY(rig_gpu_alloc(gpu, rig_packed_size(&rows), block, why));
    for (j->first_band = 0; j->first_band < n_bands; j->first_band += j->most_bands) {
        int64_t count = rig_min(j->most_bands, n_bands - j->first_band);
        if (context)
            context->parallel(context, count, pack_band, j);
        for (int64_t i = 0; i < count && !context; i++)
            pack_band(j, i, 0);
        for (int64_t i = 0; i < count; i++) {
            packed->range.largest = fmaxf(packed->range.largest, j->ranges[i].largest);
            packed->range.smallest = fminf(packed->range.smallest, j->ranges[i].smallest);
        }
        RIG_TRY(gpu->api->upload(gpu, (rig_address){*block, j->first_band * band_size}, j->bytes,
                                 count * band_size, why));
        gpu->services->count("bytes_to_device", count * band_size);
    }
    return RIG_OK;
}

static rig_status send_codebook(rig_gpu *gpu, rig_type type, rig_why *why) {
    size_t size = rig_codebook_size(type);
    if (size == 0 || gpu->codebooks[type])
        return RIG_OK;
    rig_gpu_block *block;
    RIG_TRY(rig_gpu_new_block(gpu, size, RIG_FOR_DATA, &block, why));
    rig_status status =
        gpu->api->upload(gpu, (rig_address){block, 0}, rig_formats[type]->grid.points, size, why);
    if (status == RIG_OK)
        gpu->codebooks[type] = block;
    else
        rig_gpu_free(gpu, block);
    return status;
}

// A self-test has no context.
rig_status rig_gpu_pack(void *device, rig_context *context, const rig_node *node, uint32_t layout,
                        void **out_packed, rig_why *why) {
    (void)layout;
    rig_gpu *gpu = device;
    *out_packed = NULL;
    RIG_TRY(send_codebook(gpu, node->src[0]->type, why));
    job j = {.weight = node->src[0],
             .packing = rig_packing_of(node->src[0], gpu->limits.binding_size)};
    j.most_bands = rig_divide_up(BATCH_SIZE, j.packing.band_size);
    j.bytes = malloc(j.most_bands * j.packing.band_size);
    j.ranges = malloc(j.most_bands * sizeof *j.ranges);
    rig_packed_weight *packed = calloc(1, sizeof *packed + j.packing.n_parts * sizeof(void *));
    rig_status status = RIG_OK;
    if (packed)
        *packed =
            (rig_packed_weight){.gpu = gpu, .n_parts = j.packing.n_parts, .range = RIG_EMPTY_RANGE};
    if (!packed || !j.bytes || !j.ranges)
        status = rig_fail(why, RIG_NO_MEMORY, "no memory to pack %s", j.weight->name);
    for (; status == RIG_OK && j.part < j.packing.n_parts; j.part++)
        status = pack_part(context, &j, packed, why);
    free(j.bytes);
    free(j.ranges);
    if (status != RIG_OK)
        rig_gpu_free_packed(packed);
    *out_packed = status == RIG_OK ? packed : NULL;
    return status;
}

void rig_gpu_free_packed(void *freed) {
    rig_packed_weight *packed = freed;
    for (int i = 0; packed && i < packed->n_parts; i++)
        rig_gpu_free(packed->gpu, packed->parts[i]);
    free(packed);
}
