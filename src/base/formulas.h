// Formulas from the definitions of attention and rope that every driver needs on the host.
#ifndef RIG_BASE_FORMULAS_H
#define RIG_BASE_FORMULAS_H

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

#endif
