// Iota and cumsum, which count along each row.
#include "drivers/cpu/ops.h"

enum { IOTA_WIDTH = 4096 };

static void iota_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    rig_f32x4 *values = rig_job_scratch(job, thread), offsets = {0, 1, 2, 3};
    for (int64_t i = 0; 4 * i < tile.width; i++, offsets += 4)
        values[i] = (float)tile.column + offsets;
    rig_job_epilogue(job, node, tile, (rig_rows){(float *)values, 0}, thread);
}

bool rig_run_iota(rig_job *job, const rig_node *node) {
    if (!rig_job_reserve(job, 0, IOTA_WIDTH * sizeof(float)))
        return false;
    rig_job_for_tiles(job, node, IOTA_WIDTH, 1, iota_tile);
    return true;
}

static void cumsum_row(rig_job *job, const rig_node *node, rig_row row, float *out, void *spare) {
    const float *x = rig_job_row(job, node->src[0], row, spare);
    int64_t width = node->result->shape[0];
    double sum = 0;
    _Pragma("GCC unroll 4") for (int64_t i = 0; i < width; i++) {
        sum += x[i];
        out[i] = (float)sum;
    }
}

static void cumsum_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    float *spare = rig_job_scratch(job, thread);
    rig_job_by_rows(job, node, tile, cumsum_row, spare, spare, thread);
}

bool rig_run_cumsum(rig_job *job, const rig_node *node) {
    int64_t width = node->result->shape[0];
    if (!rig_job_reserve(job, 0, width * sizeof(float)))
        return false;
    rig_job_for_tiles(job, node, width, 4, cumsum_tile);
    return true;
}
