// Unfolding, pooling and depthwise convolution, which take a window's taps a run at a time.
#include "drivers/cpu/window.h"

#include <float.h>

enum { TILE_WIDTH = RIG_REGISTER_LENGTH };

// Which of `count` steps land inside an axis.
typedef struct span {
    int64_t first, end;
} span;

static span span_inside(int64_t start, int64_t step, int64_t count, int64_t length) {
    span inside = {0, count};
    if (start < 0)
        inside.first = rig_min(count, step == 1 ? -start : rig_divide_up(-start, step));
    if (start + (count - 1) * step >= length)
        inside.end =
            rig_max(inside.first, step == 1 ? length - start : rig_divide_up(length - start, step));
    return inside;
}

void rig_read_padded(const rig_job *job, const rig_tensor *x, rig_row row, int64_t column,
                     int64_t step, int64_t count, float padding, float *out) {
    span inside = {0, 0};
    if (row.i >= 0 && row.i < x->shape[1])
        inside = span_inside(column, step, count, x->shape[0]);
    rig_fill(out, padding, inside.first);
    rig_fill(out + inside.end, padding, count - inside.end);
    if (inside.first == inside.end)
        return;
    const char *first = rig_row_start(x, row) + (column + inside.first * step) * x->stride[0];
    if (x->type == RIG_TYPE_F32) {
        job->isa->take_every((const float *)first, step * (x->stride[0] >> 2), out + inside.first,
                             inside.end - inside.first);
        return;
    }
    rig_tensor run = {.type = x->type,
                      .shape = {inside.end - inside.first},
                      .stride = {step * x->stride[0]},
                      .host = (char *)first};
    rig_job_read(job, &run, (rig_row){0, 0, 0}, 0, run.shape[0], out + inside.first);
}

static void unfold_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    const rig_window *window = &node->params.window;
    const rig_tensor *x = node->src[0];
    float *values = rig_job_scratch(job, thread);
    int64_t top = tile.row.j * window->stride[1] - window->pad[1];
    for (rig_row row = tile.row; row.i < tile.row.i + tile.n_rows; row.i++) {
        float *out = values;
        for (int64_t c = 0; c < x->shape[2]; c++)
            for (int64_t ky = 0; ky < window->size[1]; ky++, out += window->size[0])
                rig_read_padded(job, x, (rig_row){top + ky * window->dilation[1], c, row.k},
                                row.i * window->stride[0] - window->pad[0], window->dilation[0],
                                window->size[0], 0, out);
        rig_job_epilogue(job, node, (rig_tile){row, 1, 0, tile.width}, (rig_rows){values, 0},
                         thread);
    }
}

bool rig_run_unfold(rig_job *job, const rig_node *node) {
    int64_t width = node->result->shape[0];
    if (!rig_job_reserve(job, 0, width * sizeof(float)))
        return false;
    rig_job_for_tiles(job, node, width, 1, unfold_tile);
    return true;
}

static int64_t taps_inside(const rig_tensor *x, const rig_window *window, int axis, int64_t at) {
    span inside = span_inside(at * window->stride[axis] - window->pad[axis], window->dilation[axis],
                              window->size[axis], x->shape[axis]);
    return rig_max(1, inside.end - inside.first);
}

static void pool_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    const rig_window *window = &node->params.pool.window;
    const rig_tensor *x = node->src[0];
    rig_pool_kind kind = node->params.pool.kind;
    float *values = rig_job_scratch(job, thread), *tap = values + TILE_WIDTH;
    float nothing = kind == RIG_POOL_MAX ? -FLT_MAX : 0;
    rig_rows so_far = {values, 0}, next = {tap, 0};
    for (rig_row row = tile.row; row.i < tile.row.i + tile.n_rows; row.i++) {
        rig_fill(values, nothing, tile.width);
        for (int ky = 0; ky < window->size[1]; ky++) {
            for (int kx = 0; kx < window->size[0]; kx++) {
                rig_read_tap(job, x, window, kx, ky, row, tile.column, tile.width, nothing, tap);
                job->isa->apply(kind == RIG_POOL_MAX ? RIG_FN_MAX : RIG_FN_ADD, next, so_far,
                                values, 0, 1, tile.width);
            }
        }
        if (kind == RIG_POOL_MEAN)
            rig_fill(tap, (float)window->size[0] * (float)window->size[1], tile.width);
        for (int64_t i = 0; kind == RIG_POOL_MEAN_INSIDE && i < tile.width; i++)
            tap[i] = (float)(taps_inside(x, window, 0, tile.column + i) *
                             taps_inside(x, window, 1, row.i));
        if (kind != RIG_POOL_MAX)
            job->isa->apply(RIG_FN_DIV, so_far, next, values, 0, 1, tile.width);
        rig_job_epilogue(job, node, (rig_tile){row, 1, tile.column, tile.width}, so_far, thread);
    }
}

static void depthwise_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    const rig_tensor *w = node->src[0], *x = node->src[1];
    float *values = rig_job_scratch(job, thread), *tap = values + TILE_WIDTH;
    int64_t channel = tile.row.j / (w->shape[3] / x->shape[2]);
    for (rig_row row = tile.row; row.i < tile.row.i + tile.n_rows; row.i++) {
        rig_fill(values, 0, tile.width);
        for (int64_t ky = 0; ky < w->shape[1]; ky++) {
            const float *weights = rig_job_row(job, w, (rig_row){ky, 0, row.j}, tap + TILE_WIDTH);
            for (int64_t kx = 0; kx < w->shape[0]; kx++) {
                rig_read_tap(job, x, &node->params.window, kx, ky, (rig_row){row.i, channel, row.k},
                             tile.column, tile.width, 0, tap);
                job->isa->bias(tap, weights[kx], values, 1, values, tile.width);
            }
        }
        rig_job_epilogue(job, node, (rig_tile){row, 1, tile.column, tile.width},
                         (rig_rows){values, 0}, thread);
    }
}

static bool run_taps(rig_job *job, const rig_node *node, const rig_window *window,
                     rig_tile_fn *compute) {
    if (!rig_job_reserve(job, 0, (2 * TILE_WIDTH + window->size[0]) * sizeof(float)))
        return false;
    rig_job_for_tiles(job, node, TILE_WIDTH, (int64_t)window->size[0] * window->size[1], compute);
    return true;
}

bool rig_run_pool(rig_job *job, const rig_node *node) {
    return run_taps(job, node, &node->params.pool.window, pool_tile);
}

bool rig_run_depthwise(rig_job *job, const rig_node *node) {
    return run_taps(job, node, &node->params.window, depthwise_tile);
}
