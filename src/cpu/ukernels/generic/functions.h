// Each elementwise function, in terms of the vectors a and b.
#ifndef RIG_CPU_UKERNELS_GENERIC_FUNCTIONS_H
#define RIG_CPU_UKERNELS_GENERIC_FUNCTIONS_H

#include "cpu/ukernels/generic/vmath.h"

#include <float.h>

INLINE vf one_if(vi condition) {
    return (vf)(condition & (vi)vf_all(1));
}

INLINE vf hard_sigmoid(vf a) {
    return vf_min(vf_all(1), vf_max(vf_all(0), (a + 3.F) * (1.F / 6)));
}

// A gate that is 0 at minus infinity makes the product 0 there, not NaN.
INLINE vf gated(vf gate, vf a) {
    return gate * vf_max(vf_all(-FLT_MAX), a);
}

// a times the sigmoid of z.
INLINE vf sigmoid_gated(vf z, vf a) {
    return vf_max(vf_all(-FLT_MAX), a) / vf_over_sigmoid(z);
}

INLINE vf round_half_away(vf a) {
    vf whole = vf_trunc(a);
    return whole + vf_with_sign(one_if(vf_abs(a - whole) >= 0.5F), a);
}

#define EACH_QUICK_FUNCTION(DEFINE)                                                                \
    DEFINE(ADD, a + b)                                                                             \
    DEFINE(SUB, a - b)                                                                             \
    DEFINE(MUL, (a) * (b))                                                                         \
    DEFINE(DIV, a / b)                                                                             \
    DEFINE(MIN, vf_or_nan_of(b, vf_min(b, a)))                                                     \
    DEFINE(MAX, vf_or_nan_of(b, vf_max(b, a)))                                                     \
    DEFINE(NEG, -a)                                                                                \
    DEFINE(ABS, vf_abs(a))                                                                         \
    DEFINE(SIGN, one_if(a > 0.F) - one_if(a < 0.F))                                                \
    DEFINE(STEP, one_if(a > 0.F))                                                                  \
    DEFINE(RELU, vf_max(a, vf_all(0)))                                                             \
    DEFINE(WHERE, (vf)((vi)a & (b > 0.F)))

// Those of feed-forward layers. GELU's tanh is written as a sigmoid.
#define EACH_GATE(DEFINE)                                                                          \
    DEFINE(SILU, sigmoid_gated(a, a))                                                              \
    DEFINE(GELU, sigmoid_gated((0.0713548163F * a * a + 1.5957691216F) * a, a))                    \
    DEFINE(GELU_QUICK, sigmoid_gated(1.702F * a, a))

// These all take one operand.
#define EACH_SLOW_FUNCTION(DEFINE)                                                                 \
    DEFINE(SQRT, vf_sqrt(a))                                                                       \
    DEFINE(EXP, vf_exp(a))                                                                         \
    DEFINE(EXPM1, vf_expm1(a))                                                                     \
    DEFINE(LOG, vf_log(a))                                                                         \
    DEFINE(SIN, vf_sin_or_cos(a, false))                                                           \
    DEFINE(COS, vf_sin_or_cos(a, true))                                                            \
    DEFINE(TANH, vf_tanh(a))                                                                       \
    DEFINE(SIGMOID, 1.F / vf_over_sigmoid(a))                                                      \
    DEFINE(ELU, vf_select(a > 0.F, a, vf_expm1(a)))                                                \
    DEFINE(GELU_ERF, gated(vf_normal_cdf(a), a))                                                   \
    DEFINE(SOFTPLUS, vf_softplus(a))                                                               \
    DEFINE(HARDSIGMOID, hard_sigmoid(a))                                                           \
    DEFINE(HARDSWISH, gated(hard_sigmoid(a), a))                                                   \
    DEFINE(FLOOR, vf_trunc(a) - one_if(vf_trunc(a) > a))                                           \
    DEFINE(CEIL, vf_trunc(a) + one_if(vf_trunc(a) < a))                                            \
    DEFINE(ROUND, round_half_away(a))                                                              \
    DEFINE(TRUNC, vf_trunc(a))

#endif
