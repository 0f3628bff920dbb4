// Sinkhorn's iteration, with a row in each vector. A step on rows is one on the transpose's
// columns.
#include "drivers/cpu/ops.h"

enum { SIZE = RIG_MAX_SINKHORN_SIZE };
_Static_assert(SIZE == 4, "a matrix is four vectors");

// The padding of a smaller matrix is zeros, and stays so because its sums start at 1.
static void iterate(rig_f32x4 rows[SIZE], rig_f32x4 least_sums, int n_steps) {
    rig_f32x4 m[SIZE] = {rows[0], rows[1], rows[2], rows[3]};
    for (int step = 0; step < n_steps + n_steps % 2; step++) {
        rig_f32x4 sums = (least_sums + m[0] + m[1]) + (m[2] + m[3]);
        rig_f32x4 factors = {1, 1, 1, 1};
        if (step < n_steps)
            factors /= sums;
        rig_transpose_four(m); // while the division is under way
        _Pragma("GCC unroll 4") for (int i = 0; i < SIZE; i++) m[i] *= factors[i];
    }
    _Pragma("GCC unroll 4") for (int i = 0; i < SIZE; i++) rows[i] = m[i];
}

static void sinkhorn_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    rig_f32x4 rows[SIZE] = {{0}}, least_sums = {1, 1, 1, 1};
    for (int64_t i = 0; i < tile.width; i++) {
        rig_job_read(job, node->src[0], (rig_row){i, tile.row.j, tile.row.k}, 0, tile.width,
                     (float *)&rows[i]);
        least_sums[i] = node->params.sinkhorn.eps;
    }
    iterate(rows, least_sums, node->params.sinkhorn.n_steps);
    rig_job_epilogue(job, node, tile, (rig_rows){(float *)&rows[tile.row.i], SIZE}, thread);
}

bool rig_run_sinkhorn(rig_job *job, const rig_node *node) {
    if (!rig_job_reserve(job, 0, 0))
        return false;
    rig_job_for_tiles(job, node, SIZE, 16, sinkhorn_tile);
    return true;
}
