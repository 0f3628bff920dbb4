// Sinkhorn's iteration, with a row in each vector. A step on rows is one on the transpose's
// columns.
#include "drivers/cpu/ops.h"

enum { SIZE = RIG_MAX_SINKHORN_SIZE };
typedef float floats __attribute__((vector_size(SIZE * sizeof(float))));
_Static_assert(SIZE == 4, "a matrix is four vectors");

// The padding of a smaller matrix is zeros, and stays so because its sums start at 1.
static void iterate(floats rows[SIZE], floats least_sums, int n_steps) {
    floats a = rows[0], b = rows[1], c = rows[2], d = rows[3];
    for (int step = 0; step < n_steps + n_steps % 2; step++) {
        floats factors = step < n_steps ? 1 / (least_sums + a + b + c + d) : (floats){1, 1, 1, 1};
        floats w = a * factors, x = b * factors, y = c * factors, z = d * factors;
        a = (floats){w[0], x[0], y[0], z[0]};
        b = (floats){w[1], x[1], y[1], z[1]};
        c = (floats){w[2], x[2], y[2], z[2]};
        d = (floats){w[3], x[3], y[3], z[3]};
    }
    rows[0] = a, rows[1] = b, rows[2] = c, rows[3] = d;
}

static void sinkhorn_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    floats rows[SIZE] = {{0}}, least_sums = {1, 1, 1, 1};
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
