// Forward substitution. Columns are independent, so a task takes a strip of them down one matrix.
#include "drivers/cpu/ops.h"

#include <string.h>

typedef float floats __attribute__((vector_size(16)));
enum { STRIP_VECTORS = 8, STRIP = 4 * STRIP_VECTORS };

typedef struct solving {
    rig_job *job;
    const rig_node *node;
    int64_t n_strips;
} solving;

// Strip number `i` holds the right-hand side, and becomes the solution.
static void substitute(const float *coefficients, int64_t i, floats (*strips)[STRIP_VECTORS]) {
    floats sums[STRIP_VECTORS] = {{0}};
    for (int64_t earlier = 0; earlier < i; earlier++)
        _Pragma("GCC unroll 8") for (int v = 0; v < STRIP_VECTORS; v++) sums[v] +=
            coefficients[earlier] * strips[earlier][v];
    _Pragma("GCC unroll 8") for (int v = 0; v < STRIP_VECTORS; v++) strips[i][v] =
        (strips[i][v] - sums[v]) / coefficients[i];
}

static void solve_strip(void *data, int64_t task, int thread) {
    const solving *s = data;
    const rig_tensor *a = s->node->src[0], *b = s->node->src[1];
    int64_t n = b->shape[1], column = task % s->n_strips * STRIP;
    rig_tile tile = {rig_row_numbered(b, task / s->n_strips * n), n, column,
                     rig_min(STRIP, b->shape[0] - column)};
    float *strips = rig_job_scratch(s->job, thread), *spare = strips + n * STRIP;
    memset(strips, 0, n * STRIP * sizeof(float));
    for (rig_row row = tile.row; row.i < n; row.i++) {
        rig_job_read(s->job, b, row, column, tile.width, strips + row.i * STRIP);
        substitute(rig_job_row(s->job, a, row, spare), row.i, (void *)strips);
    }
    rig_job_store(s->job, s->node, tile, (rig_rows){strips, STRIP});
}

bool rig_run_solve_tri(rig_job *job, const rig_node *node) {
    const int64_t *shape = node->result->shape;
    solving s = {job, node, rig_divide_up(shape[0], STRIP)};
    if (!rig_job_reserve(job, 0, shape[1] * (STRIP + 1) * sizeof(float)))
        return false;
    job->context->parallel(job->context, s.n_strips * shape[2] * shape[3], solve_strip, &s);
    return true;
}
