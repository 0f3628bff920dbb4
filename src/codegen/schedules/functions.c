#include "codegen/schedules/functions.h"

#include "base/util.h"

// Coefficients start with the highest power's.
static val polynomial(rig_kernel *k, val x, const double *coefficients, size_t count) {
    val sum = real(k, (float)coefficients[0]);
    for (size_t i = 1; i < count; i++)
        sum = mad(k, sum, x, real(k, (float)coefficients[i]));
    return sum;
}

#define POLYNOMIAL(k, x, ...)                                                                      \
    polynomial(k, x, (double[]){__VA_ARGS__}, RIG_COUNT_OF(((double[]){__VA_ARGS__})))

static val with_sign_of(rig_kernel *k, val size, val a) {
    return as_float(k, either(k, as_word(k, size), both_n(k, as_word(k, a), 0x80000000)));
}

// A device's own sine may be out by 2^-11, and is undefined beyond half a turn.
static val sine_within_quarter(rig_kernel *k, val turns) {
    val x = mul_n(k, turns, 2 * RIG_PI);
    return mul(k, x,
               POLYNOMIAL(k, mul(k, x, x), -1.0 / 39916800, 1.0 / 362880, -1.0 / 5040, 1.0 / 120,
                          -1.0 / 6, 1));
}

val rig_sine_of_turns(rig_kernel *k, val turns) {
    val near = sub(k, turns, round_even(k, turns)), size = magnitude(k, near);
    return sine_within_quarter(k,
                               with_sign_of(k, least(k, size, sub(k, real(k, 0.5F), size)), near));
}

val rig_cosine_of_turns(rig_kernel *k, val turns) {
    val size = magnitude(k, sub(k, turns, round_even(k, turns)));
    return sine_within_quarter(k, sub(k, real(k, 0.25F), size));
}

// Whole turns come off in two steps, of which the first is exact.
static val in_turns(rig_kernel *k, val radians) {
    val whole = round_even(k, mul_n(k, radians, 1 / (2 * RIG_PI)));
    val rest = mad_n(k, whole, 6.28125 - 2 * RIG_PI, mad_n(k, whole, -6.28125, radians));
    return mul_n(k, rest, 1 / (2 * RIG_PI));
}

static val exp_minus_one(rig_kernel *k, val a) {
    val series = mul(k, a, POLYNOMIAL(k, a, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1));
    return choose(k, less_n(k, magnitude(k, a), 0.125), series, sub_n(k, exponential(k, a), 1));
}

static val hyperbolic_tangent(rig_kernel *k, val a) {
    val fall = exp_minus_one(k, mul_n(k, magnitude(k, a), -2));
    return with_sign_of(k, magnitude(k, divide(k, fall, add_n(k, fall, 2))), a);
}

// Division is undefined for a divisor near the largest float.
static val sigmoid(rig_kernel *k, val a) {
    val exponent = negative(k, a);
    return reciprocal(
        k, add_n(k, exponential(k, choose(k, less_n(k, a, -80), real(k, 80), exponent)), 1));
}

// Abramowitz and Stegun's formula 7.1.26 for erfc, good to 1.5e-7.
static val normal_distribution(rig_kernel *k, val a) {
    val x = mul_n(k, magnitude(k, a), sqrt(0.5));
    val t = reciprocal(k, mad_n(k, x, 0.3275911, real(k, 1)));
    val tail =
        POLYNOMIAL(k, t, 1.061405429, -1.453152027, 1.421413741, -0.284496736, 0.254829592, 0);
    tail = mul_n(k, mul(k, tail, exponential(k, negative(k, mul(k, x, x)))), 0.5);
    return choose(k, less_n(k, a, 0), tail, sub(k, real(k, 1), tail));
}

static val gelu(rig_kernel *k, val a) {
    double scale = 2 * sqrt(2 / RIG_PI);
    return mul(k, a, sigmoid(k, mul(k, a, POLYNOMIAL(k, mul(k, a, a), 0.044715 * scale, scale))));
}

static val softplus(rig_kernel *k, val a) {
    val small = exponential(k, negative(k, magnitude(k, a)));
    val rest = choose(k, less_n(k, small, 0.01), POLYNOMIAL(k, small, 1.0 / 3, -0.5, 1, 0),
                      logarithm(k, add_n(k, small, 1)));
    return add(k, most_n(k, a, 0), rest);
}

static val hard_sigmoid(rig_kernel *k, val a) {
    return clamp_n(k, mul_n(k, add_n(k, a, 3), 1.0 / 6), 0, 1);
}

static val step(rig_kernel *k, val a) {
    return or_zero(k, less(k, real(k, 0), a), real(k, 1));
}

static val round_outward(rig_kernel *k, val a) {
    val whole = round_inward(k, a);
    return add(k, whole, round_inward(k, mul_n(k, sub(k, a, whole), 2)));
}

val rig_call(rig_kernel *k, rig_fn fn, val a, val b) {
    // clang-format off
    switch (fn) {
    case RIG_FN_ADD:         return add(k, a, b);
    case RIG_FN_SUB:         return sub(k, a, b);
    case RIG_FN_MUL:         return mul(k, a, b);
    case RIG_FN_DIV:         return divide(k, a, b);
    case RIG_FN_MIN:         return least(k, a, b);
    case RIG_FN_MAX:         return most(k, a, b);
    case RIG_FN_NEG:         return negative(k, a);
    case RIG_FN_ABS:         return magnitude(k, a);
    case RIG_FN_SIGN:        return sub(k, step(k, a), step(k, negative(k, a)));
    case RIG_FN_STEP:        return step(k, a);
    case RIG_FN_SQRT:        return root(k, a);
    case RIG_FN_EXP:         return exponential(k, a);
    case RIG_FN_EXPM1:       return exp_minus_one(k, a);
    case RIG_FN_LOG:         return logarithm(k, a);
    case RIG_FN_SIN:         return rig_sine_of_turns(k, in_turns(k, a));
    case RIG_FN_COS:         return rig_cosine_of_turns(k, in_turns(k, a));
    case RIG_FN_TANH:        return hyperbolic_tangent(k, a);
    case RIG_FN_SIGMOID:     return sigmoid(k, a);
    case RIG_FN_RELU:        return most_n(k, a, 0);
    case RIG_FN_ELU:         return choose(k, less_n(k, a, 0), exp_minus_one(k, a), a);
    case RIG_FN_SILU:        return mul(k, a, sigmoid(k, a));
    case RIG_FN_GELU:        return gelu(k, a);
    case RIG_FN_GELU_ERF:    return mul(k, a, normal_distribution(k, a));
    case RIG_FN_GELU_QUICK:  return mul(k, a, sigmoid(k, mul_n(k, a, 1.702)));
    case RIG_FN_SOFTPLUS:    return softplus(k, a);
    case RIG_FN_HARDSIGMOID: return hard_sigmoid(k, a);
    case RIG_FN_HARDSWISH:   return mul(k, a, hard_sigmoid(k, a));
    case RIG_FN_FLOOR:       return round_down(k, a);
    case RIG_FN_CEIL:        return negative(k, round_down(k, negative(k, a)));
    case RIG_FN_ROUND:       return round_outward(k, a);
    case RIG_FN_TRUNC:       return round_inward(k, a);
    case RIG_FN_COUNT:       break;
    }
    // clang-format on
    return real(k, NAN);
}
