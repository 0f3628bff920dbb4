#include "gpu/schedules/functions.h"

#include "util/util.h"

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
    return as_float(k, bit_or(k, as_word(k, size), bit_and_n(k, as_word(k, a), 0x80000000)));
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

// Payne and Hanek's reduction, for an angle of at least 2^-9. Its 24 bits are multiplied by just
// the 64 bits of 1 / (2 pi) that, at its exponent, give neither whole turns nor less than 2^-32.
static val large_angle_in_turns(rig_kernel *k, val radians) {
    static const uint32_t digits[] = {0,          0x28be60db, 0x9391054a, 0x7f09d5f4,
                                      0x7d4d3770, 0x36d8a566, 0x4f10e410};
    val bits = magnitude_bits(k, radians), first = sub_n(k, shr_n(k, bits, 23), 150 - 32);
    val words[3], window[2], shift = bit_and_n(k, first, 31);
    for (int i = 0; i < 3; i++) {
        words[i] = word(k, digits[i + 4]);
        for (int n = 3; n >= 0; n--)
            words[i] = choose(k, less_n(k, first, 32 * n + 32), word(k, digits[i + n]), words[i]);
    }
    for (int i = 0; i < 2; i++) // in two steps, since a shift by 32 is undefined
        window[i] = bit_or(k, shl(k, words[i], shift),
                           shr(k, shr_n(k, words[i + 1], 1), bit_xor_n(k, shift, 31)));
    val mantissa = bit_or_n(k, bit_and_n(k, bits, 0x7fffff), 0x800000);
    val fraction = mad(k, mantissa, window[0], mul_high(k, mantissa, window[1]));
    return mul(k, to_float(k, fraction), with_sign_of(k, real(k, 0x1p-32F), radians));
}

static val in_turns(rig_kernel *k, val radians) {
    val turns = choose(k, less_n(k, magnitude(k, radians), 2), mul_n(k, radians, 1 / (2 * RIG_PI)),
                       large_angle_in_turns(k, radians));
    return choose(k, is_finite(k, radians), turns, real(k, NAN));
}

// Division is undefined for a divisor above 2^126.
static val quotient(rig_kernel *k, val a, val b) {
    val gain = choose(k, less_n(k, magnitude(k, b), 0x1p126), real(k, 1), real(k, 0.25F));
    return divide(k, mul(k, a, gain), mul(k, b, gain));
}

// A device may take a subnormal for zero, though its root and its logarithm are ordinary numbers.
// Its bits, as an integer, are 2^149 times its value.
static val is_subnormal(rig_kernel *k, val a) {
    return less_n(k, sub_n(k, as_word(k, a), 1), 0x7fffff);
}

static val made_normal(rig_kernel *k, val a) {
    return choose(k, is_subnormal(k, a), to_float(k, as_word(k, a)), a);
}

static val square_root(rig_kernel *k, val a) {
    return mul(k, root(k, made_normal(k, a)),
               choose(k, is_subnormal(k, a), real(k, (float)pow(2, -74.5)), real(k, 1)));
}

// Near 1, a device's own logarithm is good only to 2^-21, which may be all that there is.
static val natural_logarithm(rig_kernel *k, val a) {
    val near = sub_n(k, a, 1), series = POLYNOMIAL(k, near, 1.0 / 5, -1.0 / 4, 1.0 / 3, -0.5, 1);
    val far = sub(k, logarithm(k, made_normal(k, a)),
                  or_zero(k, is_subnormal(k, a), real(k, (float)(149 * log(2)))));
    return choose(k, less_n(k, magnitude(k, near), 0.0625), mul(k, near, series), far);
}

static val keeping_nan(rig_kernel *k, val a, val result) {
    return choose(k, is_nan(k, a), a, result);
}

static val exp_minus_one(rig_kernel *k, val a) {
    val series = mul(k, a, POLYNOMIAL(k, a, 1.0 / 120, 1.0 / 24, 1.0 / 6, 0.5, 1));
    return choose(k, less_n(k, magnitude(k, a), 0.125), series, sub_n(k, exponential(k, a), 1));
}

static val hyperbolic_tangent(rig_kernel *k, val a) {
    val fall = exp_minus_one(k, mul_n(k, magnitude(k, a), -2));
    return with_sign_of(k, magnitude(k, divide(k, fall, add_n(k, fall, 2))), a);
}

// The exponential is never above 1, so neither tail overflows.
static val sigmoid(rig_kernel *k, val a) {
    val small = exponential(k, negative(k, magnitude(k, a)));
    return divide(k, choose(k, less_n(k, a, 0), small, real(k, 1)), add_n(k, small, 1));
}

// A gate that is shut gives zero, even of minus infinity.
static val gated(rig_kernel *k, val gate, val a) {
    return choose(k, equal_n(k, as_word(k, a), rig_float_bits(-INFINITY)), real(k, 0),
                  mul(k, gate, a));
}

// The polynomial is a minimax fit, which leaves the tail a relative error of 5e-6 however far out.
static val normal_distribution(rig_kernel *k, val a) {
    val t = reciprocal(k, mad_n(k, magnitude(k, a), 0.309375, real(k, 1)));
    val tail = mul(k, t,
                   POLYNOMIAL(k, t, -0.0744162201, 0.183332836, 0.0131079685, 0.134383513,
                              0.11996055, 0.123629184));
    tail = mul(k, tail, exponential(k, mul_n(k, mul(k, a, a), -0.5)));
    return choose(k, less_n(k, a, 0), tail, sub(k, real(k, 1), tail));
}

static val gelu(rig_kernel *k, val a) {
    double scale = 2 * sqrt(2 / RIG_PI);
    return gated(k, sigmoid(k, mul(k, a, POLYNOMIAL(k, mul(k, a, a), 0.044715 * scale, scale))), a);
}

static val softplus(rig_kernel *k, val a) {
    val small = exponential(k, negative(k, magnitude(k, a)));
    val rest = choose(k, less_n(k, small, 0.01), POLYNOMIAL(k, small, 1.0 / 3, -0.5, 1, 0),
                      logarithm(k, add_n(k, small, 1)));
    return add(k, most_n(k, a, 0), rest);
}

static val hard_sigmoid(rig_kernel *k, val a) {
    return keeping_nan(k, a, clamp_n(k, mul_n(k, add_n(k, a, 3), 1.0 / 6), 0, 1));
}

static val step(rig_kernel *k, val a) {
    return or_zero(k, less(k, real(k, 0), a), real(k, 1));
}

static val round_outward(rig_kernel *k, val a) {
    val whole = round_inward(k, a);
    return choose(k, is_finite(k, a), add(k, whole, round_inward(k, mul_n(k, sub(k, a, whole), 2))),
                  a);
}

val rig_call(rig_kernel *k, rig_fn fn, val a, val b) {
    // clang-format off
    switch (fn) {
    case RIG_FN_ADD:         return add(k, a, b);
    case RIG_FN_SUB:         return sub(k, a, b);
    case RIG_FN_MUL:         return mul(k, a, b);
    case RIG_FN_DIV:         return quotient(k, a, b);
    case RIG_FN_MIN:         return keeping_nan(k, a, keeping_nan(k, b, least(k, a, b)));
    case RIG_FN_MAX:         return keeping_nan(k, a, keeping_nan(k, b, most(k, a, b)));
    case RIG_FN_NEG:         return negative(k, a);
    case RIG_FN_ABS:         return magnitude(k, a);
    case RIG_FN_SIGN:        return sub(k, step(k, a), step(k, negative(k, a)));
    case RIG_FN_STEP:        return step(k, a);
    case RIG_FN_SQRT:        return square_root(k, a);
    case RIG_FN_EXP:         return exponential(k, a);
    case RIG_FN_EXPM1:       return exp_minus_one(k, a);
    case RIG_FN_LOG:         return natural_logarithm(k, a);
    case RIG_FN_SIN:         return rig_sine_of_turns(k, in_turns(k, a));
    case RIG_FN_COS:         return rig_cosine_of_turns(k, in_turns(k, a));
    case RIG_FN_TANH:        return hyperbolic_tangent(k, a);
    case RIG_FN_SIGMOID:     return sigmoid(k, a);
    case RIG_FN_RELU:        return or_zero(k, less(k, real(k, 0), a), a);
    case RIG_FN_ELU:         return choose(k, less_n(k, a, 0), exp_minus_one(k, a), a);
    case RIG_FN_SILU:        return gated(k, sigmoid(k, a), a);
    case RIG_FN_GELU:        return gelu(k, a);
    case RIG_FN_GELU_ERF:    return gated(k, normal_distribution(k, a), a);
    case RIG_FN_GELU_QUICK:  return gated(k, sigmoid(k, mul_n(k, a, 1.702)), a);
    case RIG_FN_SOFTPLUS:    return softplus(k, a);
    case RIG_FN_HARDSIGMOID: return hard_sigmoid(k, a);
    case RIG_FN_HARDSWISH:   return gated(k, hard_sigmoid(k, a), a);
    case RIG_FN_FLOOR:       return round_down(k, a);
    case RIG_FN_CEIL:        return negative(k, round_down(k, negative(k, a)));
    case RIG_FN_ROUND:       return round_outward(k, a);
    case RIG_FN_TRUNC:       return round_inward(k, a);
    case RIG_FN_WHERE:       return or_zero(k, less(k, real(k, 0), b), a);
    case RIG_FN_COUNT:       break;
    }
    // clang-format on
    return real(k, NAN);
}
