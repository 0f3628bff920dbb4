// Resizes one axis at a time: whole rows are blended first, and then the columns of that one row.
#include "drivers/cpu/ops.h"
#include "ir/formulas.h"

typedef struct resizer {
    rig_resampling across, down;
    int n_across, n_down;
    // Shared. Tap t of every column comes before tap t + 1 of any.
    int32_t *columns;
    float *column_weights;
    // Each thread's own.
    float *spare, *blend, *values, *weights;
    int32_t *at;
} resizer;

static resizer carve(const rig_node *node, rig_carver *shared, rig_carver *own) {
    const int64_t *in = node->src[0]->shape, *out = node->result->shape;
    resizer r = {.across = {node->params.resize, in[0], out[0]},
                 .down = {node->params.resize, in[1], out[1]}};
    r.n_across = rig_tap_count(&r.across);
    r.n_down = rig_tap_count(&r.down);
    r.columns = rig_carve(shared, r.n_across * out[0] * sizeof(int32_t));
    r.column_weights = rig_carve(shared, r.n_across * out[0] * sizeof(float));
    r.spare = rig_carve(own, in[0] * sizeof(float));
    r.blend = rig_carve(own, in[0] * sizeof(float));
    r.values = rig_carve(own, out[0] * sizeof(float));
    r.weights = rig_carve(own, rig_max(r.n_across, r.n_down) * sizeof(float));
    r.at = rig_carve(own, rig_max(r.n_across, r.n_down) * sizeof(int32_t));
    return r;
}

static resizer for_thread(const rig_job *job, const rig_node *node, int thread) {
    return carve(node, &(rig_carver){.base = job->shared},
                 &(rig_carver){.base = rig_job_scratch(job, thread)});
}

static void resize_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    const rig_tensor *x = node->src[0];
    const int64_t *shape = node->result->shape;
    resizer r = for_thread(job, node, thread);
    rig_row from = {0, rig_nearest_input(tile.row.j, x->shape[2], shape[2]),
                    rig_nearest_input(tile.row.k, x->shape[3], shape[3])};
    for (rig_row row = tile.row; row.i < tile.row.i + tile.n_rows; row.i++) {
        rig_find_taps(&r.down, row.i, r.at, r.weights);
        for (int t = 0; t < r.n_down; t++) {
            from.i = r.at[t];
            job->isa->bias(rig_job_row(job, x, from, r.spare), r.weights[t], t ? r.blend : NULL, 1,
                           r.blend, x->shape[0]);
        }
        rig_fill(r.values, 0, tile.width);
        for (int t = 0; t < r.n_across; t++)
            job->isa->add_picked(r.blend, r.columns + t * tile.width,
                                 r.column_weights + t * tile.width, r.values, tile.width);
        rig_job_epilogue(job, node, (rig_tile){row, 1, 0, tile.width}, (rig_rows){r.values, 0},
                         thread);
    }
}

bool rig_run_resize(rig_job *job, const rig_node *node) {
    rig_carver shared = {0}, own = {0};
    carve(node, &shared, &own);
    if (!rig_job_reserve(job, shared.used, own.used))
        return false;
    resizer r = for_thread(job, node, 0);
    int64_t width = node->result->shape[0];
    for (int64_t i = 0; i < width; i++) {
        rig_find_taps(&r.across, i, r.at, r.weights);
        for (int t = 0; t < r.n_across; t++) {
            r.columns[t * width + i] = r.at[t];
            r.column_weights[t * width + i] = r.weights[t];
        }
    }
    rig_job_for_tiles(job, node, width, r.n_across + r.n_down, resize_tile);
    return true;
}
