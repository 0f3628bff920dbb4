// The steps from raw scores to weights that softmax and attention have in common.
#ifndef RIG_CPU_SCORES_H
#define RIG_CPU_SCORES_H

#include "cpu/job.h"

#include <math.h>

// What to multiply raw scores by before rig_cap_scores().
static inline float rig_inner_scale(const rig_score_params *params) {
    return params->softcap != 0 ? params->scale / params->softcap : params->scale;
}

static inline void rig_cap_scores(const rig_cpu_isa *isa, const rig_score_params *params,
                                  float *scores, int64_t count) {
    if (params->softcap == 0)
        return;
    isa->apply(RIG_FN_TANH, scores, scores, scores, count);
    isa->bias(scores, params->softcap, NULL, 0, scores, count);
}

static inline float rig_sink_of(const rig_tensor *sinks, int64_t head) {
    return sinks ? *(const float *)(sinks->host + head * sinks->stride[0]) : -INFINITY;
}

// Subtracting the largest score must not give NaN when every score is masked.
static inline float rig_finite_or_zero(float largest) {
    return largest == -INFINITY ? 0 : largest;
}

#endif
