// Im2col. Away from the borders every window has its taps at the same offsets, which are listed
// once.
#include "drivers/cpu/window.h"

typedef struct unfolding {
    const int32_t *offsets; // in floats; NULL if x is not floats, or is too spread out for them
    rig_span rows;          // of taps, for this row of outputs
    int64_t top;
} unfolding;

// A tap at a time, for all the channels.
static void unfold_by_taps(rig_job *job, const rig_node *node, const unfolding *u, rig_row row,
                           float *out) {
    const rig_window *window = &node->params.window;
    const rig_tensor *x = node->src[0];
    rig_span columns = rig_taps_inside(x, window, 0, row.i);
    int64_t n_taps = (int64_t)window->size[0] * window->size[1];
    rig_fill(out, 0, n_taps * x->shape[2]);
    for (int64_t ky = u->rows.first; ky < u->rows.end && columns.first < columns.end; ky++) {
        int64_t left = rig_window_start(window, 0, row.i) + columns.first * window->dilation[0];
        rig_tensor taps = {
            .type = x->type,
            .shape = {columns.end - columns.first, x->shape[2], 1, 1},
            .stride = {window->dilation[0] * x->stride[0], x->stride[2]},
            .host = rig_row_start(x, (rig_row){u->top + ky * window->dilation[1], 0, row.k}) +
                    left * x->stride[0]};
        rig_job_read_tile(job, &taps, (rig_tile){.n_rows = x->shape[2], .width = taps.shape[0]},
                          out + ky * window->size[0] + columns.first, n_taps);
    }
}

static void unfold_row(rig_job *job, const rig_node *node, rig_row row, float *out, void *data) {
    const unfolding *u = data;
    const rig_window *window = &node->params.window;
    const rig_tensor *x = node->src[0];
    int64_t left = rig_window_start(window, 0, row.i);
    if (!u->offsets || u->rows.end - u->rows.first < window->size[1] || left < 0 ||
        left + (int64_t)(window->size[0] - 1) * window->dilation[0] >= x->shape[0]) {
        unfold_by_taps(job, node, u, row, out);
        return;
    }
    const char *corner = rig_row_start(x, (rig_row){u->top, 0, row.k}) + left * x->stride[0];
    job->isa->pick((const float *)corner, u->offsets, NULL, 1, out, node->result->shape[0]);
}

static bool has_offsets(const rig_tensor *x) {
    return x->type == RIG_TYPE_F32 && rig_extent(x) / sizeof(float) <= INT32_MAX;
}

static void unfold_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    const rig_window *window = &node->params.window;
    const rig_tensor *x = node->src[0];
    unfolding u = {has_offsets(x) ? (const int32_t *)job->shared : NULL,
                   rig_taps_inside(x, window, 1, tile.row.j),
                   rig_window_start(window, 1, tile.row.j)};
    rig_job_by_rows(job, node, tile, unfold_row, &u, rig_job_scratch(job, thread), thread);
}

bool rig_run_unfold(rig_job *job, const rig_node *node) {
    const rig_window *window = &node->params.window;
    const rig_tensor *x = node->src[0];
    int64_t width = node->result->shape[0];
    if (!rig_job_reserve(job, width * sizeof(int32_t), width * sizeof(float)))
        return false;
    // Taps that no window has inside x are never read, so they are clamped to it.
    int32_t *offset = (int32_t *)job->shared;
    for (int64_t c = 0; c < x->shape[2] && has_offsets(x); c++)
        for (int64_t ky = 0; ky < window->size[1]; ky++)
            for (int64_t kx = 0; kx < window->size[0]; kx++)
                *offset++ =
                    (int32_t)((c * x->stride[2] +
                               rig_min(ky * window->dilation[1], x->shape[1]) * x->stride[1] +
                               rig_min(kx * window->dilation[0], x->shape[0]) * x->stride[0]) /
                              (int64_t)sizeof(float));
    rig_job_for_tiles(job, node, width, 1, unfold_tile);
    return true;
}
