#include "base/formulas.h"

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
