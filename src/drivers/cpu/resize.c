// Resizes one axis at a time: whole rows are blended first, and then the columns of that one row.
#include "drivers/cpu/ops.h"
#include "ir/formulas.h"

// Tap t of every output comes before tap t + 1 of any.
typedef struct axis_taps {
    int count;
    int32_t *at;
    float *weights;
} axis_taps;

typedef struct resizer {
    axis_taps across, down; // shared
    float *spare, *blend, *values;
    rig_row from;
} resizer;

static rig_resampling resampling(const rig_node *node, int axis) {
    return (rig_resampling){node->params.resize, node->src[0]->shape[axis],
                            node->result->shape[axis]};
}

static axis_taps carve_taps(rig_resampling axis, rig_carver *shared) {
    axis_taps taps = {.count = rig_tap_count(&axis)};
    // There is room for one more output, where each is found first.
    taps.at = rig_carve(shared, taps.count * (axis.n_out + 1) * sizeof(int32_t));
    taps.weights = rig_carve(shared, taps.count * (axis.n_out + 1) * sizeof(float));
    return taps;
}

static resizer carve(const rig_node *node, rig_carver *shared, rig_carver *own) {
    resizer r = {.across = carve_taps(resampling(node, 0), shared)};
    r.down = carve_taps(resampling(node, 1), shared);
    r.spare = rig_carve(own, node->src[0]->shape[0] * sizeof(float));
    r.blend = rig_carve(own, node->src[0]->shape[0] * sizeof(float));
    r.values = rig_carve(own, node->result->shape[0] * sizeof(float));
    return r;
}

static resizer for_thread(const rig_job *job, const rig_node *node, int thread) {
    return carve(node, &(rig_carver){.base = job->shared},
                 &(rig_carver){.base = rig_job_scratch(job, thread)});
}

static void find_taps(rig_resampling axis, axis_taps taps) {
    int64_t spare = taps.count * axis.n_out;
    for (int64_t i = 0; i < axis.n_out; i++) {
        rig_find_taps(&axis, i, taps.at + spare, taps.weights + spare);
        for (int t = 0; t < taps.count; t++) {
            taps.at[t * axis.n_out + i] = taps.at[spare + t];
            taps.weights[t * axis.n_out + i] = taps.weights[spare + t];
        }
    }
}

static void resize_row(rig_job *job, const rig_node *node, rig_row row, float *out, void *data) {
    const resizer *r = data;
    const rig_tensor *x = node->src[0];
    const int64_t *shape = node->result->shape;
    bool is_nearest = node->params.resize.kind == RIG_RESIZE_NEAREST;
    const float *blend = r->blend;
    for (int64_t t = 0, tap = row.i; t < r->down.count; t++, tap += shape[1]) {
        const float *input =
            rig_job_row(job, x, (rig_row){r->down.at[tap], r->from.j, r->from.k}, r->spare);
        if (is_nearest)
            blend = input;
        else
            job->isa->bias(input, r->down.weights[tap], t ? blend : NULL, 1, r->blend, x->shape[0]);
    }
    job->isa->pick(blend, r->across.at, is_nearest ? NULL : r->across.weights, r->across.count, out,
                   shape[0]);
}

static void resize_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    const int64_t *in = node->src[0]->shape, *out = node->result->shape;
    resizer r = for_thread(job, node, thread);
    r.from = (rig_row){0, rig_nearest_input(tile.row.j, in[2], out[2]),
                       rig_nearest_input(tile.row.k, in[3], out[3])};
    rig_job_by_rows(job, node, tile, resize_row, &r, r.values, thread);
}

bool rig_run_resize(rig_job *job, const rig_node *node) {
    rig_carver shared = {0}, own = {0};
    carve(node, &shared, &own);
    if (!rig_job_reserve(job, shared.used, own.used))
        return false;
    resizer r = for_thread(job, node, 0);
    find_taps(resampling(node, 0), r.across);
    find_taps(resampling(node, 1), r.down);
    rig_job_for_tiles(job, node, node->result->shape[0], r.across.count + r.down.count,
                      resize_tile);
    return true;
}
