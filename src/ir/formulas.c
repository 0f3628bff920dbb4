#include "ir/formulas.h"

#include "util/util.h"

#include <math.h>

// The slopes fall geometrically over the largest power of two of the heads. Any further heads
// take the values half way between those.
float rig_head_slope(const rig_score_params *params, int64_t head, int64_t n_heads) {
    if (params->max_bias <= 0)
        return 1;
    int64_t series = 1;
    while (2 * series <= n_heads)
        series *= 2;
    double steps = head < series ? (double)(head + 1) : (double)(head - series) + 0.5;
    return (float)exp2(-params->max_bias * steps / (double)series);
}

rig_rope_pair rig_rope_pair_at(const rig_rope_params *params, int pair) {
    if (params->kind < RIG_ROPE_SECTIONS)
        return (rig_rope_pair){0, pair};

    const int32_t *sections = params->sections;
    int place = pair % (sections[0] + sections[1] + sections[2] + sections[3]);
    if (params->kind == RIG_ROPE_INTERLEAVED)
        return (rig_rope_pair){place / 3 < sections[place % 3] ? place % 3 : 3, pair};

    int position = 0;
    for (; place >= sections[position]; position++)
        place -= sections[position];
    return (rig_rope_pair){position, params->kind == RIG_ROPE_RESTARTING ? place : pair};
}

double rig_rope_stretch_at(const rig_rope_params *params, int pair) {
    if (params->yarn == 0)
        return params->stretch;
    double along = ((double)pair - params->ramp_start) /
                   fmax(1e-3, (double)params->ramp_end - params->ramp_start);
    double ramp = 1 - fmin(1, fmax(0, along));
    return params->stretch + (1.0 - params->stretch) * params->yarn * ramp;
}

// Positions are worked out in F32, because hosts' results depend on where that rounds.
static float magnification(const rig_resampling *axis) {
    int64_t ends = axis->params.align_corners && axis->n_in > 1 && axis->n_out > 1;
    return (float)(axis->n_out - ends) / (float)(axis->n_in - ends);
}

// How far either side of an output the inputs count.
static float reach(const rig_resampling *axis) {
    if (axis->params.kind == RIG_RESIZE_ANTIALIASED)
        return fmaxf(1, 1 / magnification(axis));
    return axis->params.kind == RIG_RESIZE_CUBIC ? 2 : 1;
}

int rig_tap_count(const rig_resampling *axis) {
    return axis->params.kind == RIG_RESIZE_NEAREST
               ? 1
               : (int)fmin(2 * ceil((double)reach(axis)), (double)axis->n_in + 4);
}

static float cubic(float distance) {
    const float a = -0.75F;
    if (distance > 1)
        return a * (distance - 1) * (distance - 2) * (distance - 2);
    return (distance - 1) * ((a + 2) * distance * distance - distance - 1);
}

int64_t rig_nearest_input(int64_t i, int64_t n_in, int64_t n_out) {
    return rig_min((int64_t)((float)i / ((float)n_out / (float)n_in)), n_in - 1);
}

void rig_find_taps(const rig_resampling *axis, int64_t i, int32_t *at, float *weights) {
    if (axis->params.kind == RIG_RESIZE_NEAREST) {
        *at = (int32_t)rig_min((int64_t)((float)i / magnification(axis)), axis->n_in - 1);
        *weights = 1;
        return;
    }
    // Beyond an edge the last element repeats, except that antialiasing leaves those taps out.
    bool is_clipped = axis->params.kind == RIG_RESIZE_ANTIALIASED;
    float half = axis->params.align_corners ? 0 : 0.5F, radius = reach(axis), total = 0;
    float centre = ((float)i + half) / magnification(axis) - half;
    int64_t first = (int64_t)floorf(centre - radius) + 1, end = axis->n_in;
    if (is_clipped) {
        first = rig_max(first, 0);
        end = rig_min(end, (int64_t)(centre + radius + 2 * half));
    }
    int count = rig_tap_count(axis);
    for (int t = 0; t < count; t++) {
        float distance = fabsf((float)(first + t) - centre);
        at[t] = (int32_t)rig_max(0, rig_min(first + t, axis->n_in - 1));
        weights[t] = axis->params.kind == RIG_RESIZE_CUBIC ? cubic(distance)
                                                           : fmaxf(0, 1 - distance / radius);
        if (is_clipped && first + t >= end)
            weights[t] = 0;
        total += weights[t];
    }
    for (int t = 0; t < count && is_clipped && total > 0; t++)
        weights[t] /= total;
}
