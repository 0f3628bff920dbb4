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

// vf_min() and vf_max() pass on only a NaN in their second operand.
INLINE vf or_nan_of(vf a, vf result) {
    return (vf)((vi)result | (a != a)); // NOLINT(misc-redundant-expression)
}

INLINE vf round_half_away(vf a) {
    vf whole = vf_trunc(a);
    return whole + vf_with_sign(one_if(vf_abs(a - whole) >= 0.5F), a);
}

// Each function, in terms of the vectors a and b. GELU's tanh is written as a sigmoid.
#define EACH_FUNCTION(DEFINE)                                                                      \
    DEFINE(ADD, a + b)                                                                             \
    DEFINE(SUB, a - b)                                                                             \
    DEFINE(MUL, (a) * (b))                                                                         \
    DEFINE(DIV, a / b)                                                                             \
    DEFINE(MIN, or_nan_of(a, vf_min(a, b)))                                                        \
    DEFINE(MAX, or_nan_of(a, vf_max(a, b)))                                                        \
    DEFINE(NEG, -a)                                                                                \
    DEFINE(ABS, vf_abs(a))                                                                         \
    DEFINE(SIGN, one_if(a > 0.F) - one_if(a < 0.F))                                                \
    DEFINE(STEP, one_if(a > 0.F))                                                                  \
    DEFINE(SQRT, vf_sqrt(a))                                                                       \
    DEFINE(EXP, vf_exp(a))                                                                         \
    DEFINE(EXPM1, vf_expm1(a))                                                                     \
    DEFINE(LOG, vf_log(a))                                                                         \
    DEFINE(SIN, vf_sin_or_cos(a, false))                                                           \
    DEFINE(COS, vf_sin_or_cos(a, true))                                                            \
    DEFINE(TANH, vf_tanh(a))                                                                       \
    DEFINE(SIGMOID, vf_sigmoid(a))                                                                 \
    DEFINE(RELU, vf_max(a, vf_all(0)))                                                             \
    DEFINE(ELU, vf_select(a > 0.F, a, vf_expm1(a)))                                                \
    DEFINE(SILU, gated(vf_sigmoid(a), a))                                                          \
    DEFINE(GELU, gated(vf_sigmoid((0.0713548163F * a * a + 1.5957691216F) * a), a))                \
    DEFINE(GELU_ERF, gated(vf_normal_cdf(a), a))                                                   \
    DEFINE(GELU_QUICK, gated(vf_sigmoid(1.702F * a), a))                                           \
    DEFINE(SOFTPLUS, vf_softplus(a))                                                               \
    DEFINE(HARDSIGMOID, hard_sigmoid(a))                                                           \
    DEFINE(HARDSWISH, gated(hard_sigmoid(a), a))                                                   \
    DEFINE(FLOOR, vf_trunc(a) - one_if(vf_trunc(a) > a))                                           \
    DEFINE(CEIL, vf_trunc(a) + one_if(vf_trunc(a) < a))                                            \
    DEFINE(ROUND, round_half_away(a))                                                              \
    DEFINE(TRUNC, vf_trunc(a))                                                                     \
    DEFINE(WHERE, (vf)((vi)a & (b > 0.F)))

// Covers a whole number of vectors in each row.
typedef void vector_loop(rig_rows a, rig_rows b, float *out, int64_t pitch, int64_t n_rows,
                         int64_t width);

#define DEFINE_LOOP(NAME, formula)                                                                 \
    static void loop_##NAME(rig_rows first, rig_rows second, float *out, int64_t pitch,            \
                            int64_t n_rows, int64_t width) {                                       \
        for (int64_t r = 0; r < n_rows; r++) {                                                     \
            for (int64_t i = 0; i < width; i += LANES) {                                           \
                vf a = vf_load(first.first + r * first.pitch + i);                                 \
                vf b = vf_load(second.first + r * second.pitch + i);                               \
                (void)b;                                                                           \
                vf_store(out + r * pitch + i, formula);                                            \
            }                                                                                      \
        }                                                                                          \
    }
EACH_FUNCTION(DEFINE_LOOP)

#define LIST_LOOP(NAME, formula) [RIG_FN_##NAME] = loop_##NAME,
static vector_loop *const loops[RIG_FN_COUNT] = {EACH_FUNCTION(LIST_LOOP)};

void BASE(apply)(rig_fn fn, rig_rows a, rig_rows b, float *out, int64_t pitch, int64_t n_rows,
                 int64_t width) {
    if (a.pitch == width && b.pitch == width && pitch == width) {
        width *= n_rows;
        n_rows = 1;
    }
    int64_t left_over = width % LANES, whole = width - left_over;
    loops[fn](a, b, out, pitch, n_rows, whole);
    for (int64_t r = 0; r < n_rows && left_over > 0; r++) {
        float last_a[LANES], last_b[LANES];
        vf_store(last_a, vf_load_some(a.first + r * a.pitch + whole, left_over, 1));
        vf_store(last_b, vf_load_some(b.first + r * b.pitch + whole, left_over, 1));
        loops[fn]((rig_rows){last_a, 0}, (rig_rows){last_b, 0}, last_a, 0, 1, LANES);
        memcpy(out + r * pitch + whole, last_a, left_over * sizeof(float));
    }
}
