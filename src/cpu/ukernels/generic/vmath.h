// Elementary functions on vectors, good to a few units in the last place. Most polynomials are
// Taylor series over ranges short enough for that.
#ifndef RIG_CPU_UKERNELS_GENERIC_VMATH_H
#define RIG_CPU_UKERNELS_GENERIC_VMATH_H

#include "cpu/ukernels/generic/simd.h"
#include "util/util.h"

// Adding this leaves a small float rounded to an integer, which the low bits then hold.
#define ROUNDER 0x1.8p23F

// ln 2 in two parts, the first short enough that a multiple of it is exact.
#define LN2_HIGH 0x1.62ep-1F
#define LN2_LOW 0x1.0bfbe8p-15F

// exp(r) - 1 for r within ln 2 / 2 of 0.
INLINE vf expm1_near_zero(vf r) {
    vf series = (((r * (1.F / 720) + 1.F / 120) * r + 1.F / 24) * r + 1.F / 6) * r + 0.5F;
    return series * (r * r) + r;
}

// Gives r, and the n with x = n ln 2 + r.
INLINE vf reduce_by_ln2(vf x, vu *out_n) {
    vf shifted = x * 1.44269504F + ROUNDER, n = shifted - ROUNDER;
    *out_n = (vu)shifted - (vu)vf_all(ROUNDER);
    return (x - n * LN2_HIGH) - n * LN2_LOW;
}

INLINE vf power_of_two(vu n) {
    return (vf)((n + 127) << 23);
}

// For x up to 0. Gives exactly 0 below `cutoff`, which must be at least RIG_EXP_UNDERFLOW.
INLINE vf vf_exp_down_to(vf x, float cutoff) {
    vu n;
    vf r = reduce_by_ln2(x, &n), scale = power_of_two(n);
    return (vf)((vi)(scale * expm1_near_zero(r) + scale) & ~(x < cutoff));
}

INLINE vf vf_exp_negative(vf x) {
    return vf_exp_down_to(x, RIG_EXP_UNDERFLOW);
}

INLINE vf vf_attention_weight(vf x) {
    return vf_exp_down_to(x, RIG_NEGLIGIBLE_SCORE);
}

INLINE vf vf_exp(vf x) {
    vu n;
    vf r = reduce_by_ln2(vf_min(vf_all(89), vf_max(vf_all(-104), x)), &n);
    vu half = (vu)((vi)n >> 1); // 2^n itself may not be a normal float
    return (expm1_near_zero(r) + 1.F) * power_of_two(half) * power_of_two(n - half);
}

INLINE vf vf_expm1(vf x) {
    return vf_select(vf_abs(x) < 0.34F, expm1_near_zero(x), vf_exp(x) - 1.F);
}

// log((1 + s) / (1 - s)) for s within a third of 0.
INLINE vf log_of_ratio(vf s) {
    vf s2 = s * s;
    vf series =
        ((((s2 * (2.F / 13) + 2.F / 11) * s2 + 2.F / 9) * s2 + 2.F / 7) * s2 + 2.F / 5) * s2;
    return ((series + 2.F / 3) * s2 + 2.F) * s;
}

INLINE vf vf_log(vf x) {
    vi is_subnormal = x < 0x1p-126F;
    vu bits = (vu)vf_select(is_subnormal, x * 0x1p24F, x);
    vi n = (vi)(bits - (vu)vf_all(0.70710678F)) >> 23;
    vf m = (vf)(bits - ((vu)n << 23)), exponent = vf_from_ints(n - (is_subnormal & 24));
    vf value = (log_of_ratio((m - 1.F) / (m + 1.F)) + exponent * LN2_LOW) + exponent * LN2_HIGH;
    vf special = vf_select(x == 0.F, vf_all(-INFINITY), vf_select(x < 0.F, vf_all(NAN), x));
    return vf_select((x > 0.F) & (x < INFINITY), value, special);
}

// 1 + exp(-x), which is infinite once the sigmoid would be subnormal. The polynomial is a fit to
// exp(-r), good to two parts in ten million.
INLINE vf vf_over_sigmoid(vf x) {
    const float biased = ROUNDER + 127;
    x = vf_min(vf_all(80), vf_max(vf_all(-89), x));
    vf shifted = x * -1.44269504F + biased, n = shifted - biased;
    vf r = IS_TUNED ? x + n * 0.693147181F : (x + n * LN2_HIGH) + n * LN2_LOW; // if not fused
    vf series = ((r * -0.00829028357F + 0.0418980983F) * r - 0.166676376F) * r + 0.499991483F;
    return ((series * r - 0.999999707F) * r + 1.F) * (vf)((vu)shifted << 23) + 1.F;
}

INLINE vf vf_tanh(vf x) {
    vf doubled = -2.F * vf_abs(x);
    vf less_one =
        vf_select(doubled > -0.34F, expm1_near_zero(doubled), vf_exp_negative(doubled) - 1.F);
    return vf_with_sign(vf_abs(less_one / (less_one + 2.F)), x);
}

INLINE vf vf_softplus(vf x) {
    vf small = vf_exp_negative(-vf_abs(x));
    return vf_max(vf_all(0), x) + log_of_ratio(small / (small + 2.F));
}

// The share of a normal distribution that lies below x. The polynomial is a fit to
// erfc(z) exp(z^2) / 2, good to a millionth of its value.
INLINE vf vf_normal_cdf(vf x) {
    vf z = vf_abs(x) * 0.70710678F, t = 1.F / (z * 0.375F + 1.F);
    vf series = (((t * -0.0675675884F + 0.194036907F) * t - 0.0648918917F) * t + 0.141594944F) * t;
    series = (((series + 0.0833092242F) * t + 0.107848609F) * t + 0.105669468F) * t;
    vf tail = series * vf_exp_negative(-z * z);
    return vf_select(x < 0.F, tail, 1.F - tail);
}

// The sine and cosine of r plus some right angles, for r within an eighth of a turn of 0.
INLINE void sin_cos_reduced(vf r, vu right_angles, vf *out_sine, vf *out_cosine) {
    vf r2 = r * r;
    vf sine = (((r2 * (1.F / 362880) - 1.F / 5040) * r2 + 1.F / 120) * r2 - 1.F / 6) * r2 * r + r;
    vf cosine = (((r2 * (1.F / 40320) - 1.F / 720) * r2 + 1.F / 24) * r2 - 0.5F) * r2 + 1.F;
    vi is_odd = (right_angles & 1) != 0;
    *out_sine = (vf)((vu)vf_select(is_odd, cosine, sine) ^ (right_angles & 2) << 30);
    *out_cosine = (vf)((vu)vf_select(is_odd, sine, cosine) ^ ((right_angles + 1) & 2) << 30);
}

INLINE vf vf_sin_or_cos(vf x, bool wants_cosine) {
    vf shifted = x * (float)(2 / RIG_PI) + ROUNDER, n = shifted - ROUNDER, sine, cosine;
    vf r = ((x - n * 0x1.92p0F) - n * 0x1.fb4p-12F) - n * 0x1.4442d2p-24F;
    sin_cos_reduced(r, (vu)shifted, &sine, &cosine);
    vf result = wants_cosine ? cosine : sine;
    vi is_far = ~(vf_abs(x) < 4096.F); // beyond what three parts of pi / 2 can reduce
    for (int i = 0; i < LANES && vi_any(is_far); i++)
        if (is_far[i])
            result[i] = wants_cosine ? cosf(x[i]) : sinf(x[i]);
    return result;
}

INLINE vf vf_trunc(vf x) {
    vf size = vf_abs(x), nearest = (size + 0x1p23F) - 0x1p23F;
    vf below = nearest - vf_select(nearest > size, vf_all(1), vf_all(0));
    return vf_select(size < 0x1p23F, vf_with_sign(below, x), x);
}

#endif
