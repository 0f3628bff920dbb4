// Formulas from the definitions of attention, rope and resize that every driver needs on the host.
#ifndef RIG_IR_FORMULAS_H
#define RIG_IR_FORMULAS_H

#include "outrigger/core.h"

// What a head's mask is multiplied by.
float rig_head_slope(const rig_score_params *params, int64_t head, int64_t n_heads);

// Which of a token's four positions turns a pair, and what power of `ratio` its frequency is.
typedef struct rig_rope_pair {
    int position;
    int power;
} rig_rope_pair;

rig_rope_pair rig_rope_pair_at(const rig_rope_params *params, int pair);

// The factor by which `stretch` and YaRN change a pair's frequency.
double rig_rope_stretch_at(const rig_rope_params *params, int pair);

// One axis of a resize, from `n_in` elements to `n_out`.
typedef struct rig_resampling {
    rig_resize_params params;
    int64_t n_in, n_out;
} rig_resampling;

int rig_tap_count(const rig_resampling *axis);
// Output i is the sum of weights[t] times input at[t], which is always in range.
void rig_find_taps(const rig_resampling *axis, int64_t i, int32_t *at, float *weights);
// The input that serves output i on an axis that is never interpolated.
int64_t rig_nearest_input(int64_t i, int64_t n_in, int64_t n_out);

#endif
