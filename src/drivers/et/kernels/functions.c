// The elementwise functions. The chip has 2^x, log2 and a reciprocal; its division, square root
// and sine trap.
#include "drivers/et/kernels/folds.h"

enum { X, Y, T, U, ZERO, ONE, LOWEST, C0, C1, C2, C3, C4, C5, C6, C7, C8 };

#define LN_2 0.693147181F

typedef struct run {
    float *out, *end;
    lines a, b;
} run;

// The body finds its operand in X, and leaves its result there.
// clang-format off
#define FOR_EACH_VECTOR(r)                                                                         \
    _Pragma("GCC unroll 2")                                                                        \
    for (; r.out != r.end; r.out += ET_LINE_FLOATS, r.a.at += r.a.step, r.b.at += r.b.step)        \
        UNROLLED for (int lane = 0; lane < ET_LINE_FLOATS; lane += LANES)                          \
            for (bool once = (v_load(X, r.a.at + lane), true); once;                               \
                 v_store(X, r.out + lane), once = false)
// clang-format on

// X becomes U, a better estimate, except where a zero or an infinity has made that NaN.
INLINE void take_refinement(void) {
    where_equal(U, U);
    v_move(X, U);
    everywhere();
}

INLINE void prepare_to_divide(void) {
    v_set(C0, 0x1p125F);
    v_set(C1, 0.25F);
}

// The reciprocal of a divisor above 2^126 would be subnormal, so both operands shrink first.
INLINE void divide(void) {
    v_abs(T, Y);
    where_less(C0, T);
    v_mul(X, X, C1);
    v_mul(Y, Y, C1);
    everywhere();
    v_reciprocal(T, Y);
    v_move(U, X);
    v_mul(X, X, T);
    v_sub_from(U, X, Y, U);
    v_mul_add(U, U, T, X);
    take_refinement();
}

// The chip's minimum and maximum drop a NaN, and its sum keeps one.
INLINE void extreme(bool is_largest) {
    v_move(T, X);
    v_add(X, X, Y);
    where_equal(T, T);
    where_equal(Y, Y);
    if (is_largest)
        v_max(X, T, Y);
    else
        v_min(X, T, Y);
    everywhere();
}

INLINE void keep_where_positive(void) {
    v_move(T, X);
    v_zero(X);
    where_less(X, Y);
    v_move(X, T);
    everywhere();
}

INLINE void binary(run r, uint64_t a_step, rig_fn fn) {
    r.a.step = a_step;
    if (fn == RIG_FN_DIV)
        prepare_to_divide();
    FOR_EACH_VECTOR(r) {
        v_load(Y, r.b.at + lane);
        if (fn == RIG_FN_ADD)
            v_add(X, X, Y);
        else if (fn == RIG_FN_SUB)
            v_sub(X, X, Y);
        else if (fn == RIG_FN_MUL)
            v_mul(X, X, Y);
        else if (fn == RIG_FN_DIV)
            divide();
        else if (fn == RIG_FN_WHERE)
            keep_where_positive();
        else
            extreme(fn == RIG_FN_MAX);
    }
}

INLINE void by_sign(run r, rig_fn fn) {
    v_zero(ZERO);
    FOR_EACH_VECTOR(r) {
        if (fn == RIG_FN_NEG)
            v_negate(X, X);
        else if (fn == RIG_FN_ABS)
            v_abs(X, X);
        else
            v_max(X, X, ZERO);
    }
}

INLINE void step(run r, bool is_signed) {
    v_zero(ZERO);
    v_set(ONE, 1);
    FOR_EACH_VECTOR(r) {
        v_copy_sign(T, ONE, X);
        if (is_signed)
            v_abs(U, X);
        v_move(Y, is_signed ? U : X);
        v_zero(X);
        where_less(ZERO, Y);
        v_move(X, T);
        everywhere();
    }
}

INLINE void rounded(run r, rounding mode) {
    FOR_EACH_VECTOR(r) {
        v_round(X, X, mode);
    }
}

// The chip takes a subnormal for zero, though its root and its logarithm are ordinary numbers. This
// makes one 2^149 times as large, and leaves Y nonzero in its lane. C8 is the smallest normal.
INLINE void make_normal(void) {
    v_below_unsigned(Y, X, C8);
    where_nonzero(Y);
    v_from_int(X, X);
    everywhere();
}

INLINE void square_root(run r) {
    v_set(C0, 0.5F);
    v_set(C1, 0x1.6a09e6p-75F);
    v_set(C8, 0x1p-126F);
    FOR_EACH_VECTOR(r) {
        make_normal();
        v_move(U, X);
        v_log2(X, X);
        v_mul(X, X, C0);
        v_exp2(X, X);
        v_reciprocal(T, X);
        v_mul(T, T, C0);
        v_sub_from(U, X, X, U);
        v_mul_add(U, U, T, X);
        take_refinement();
        where_nonzero(Y);
        v_mul(X, X, C1);
        everywhere();
    }
}

// ---- Exponentials -----------------------------------------------------------------------------

INLINE void exponential(run r) {
    v_set(C0, LOG2_E);
    FOR_EACH_VECTOR(r) {
        v_mul(X, X, C0);
        v_exp2(X, X);
    }
}

INLINE void logarithm(run r) {
    v_set(C0, LN_2);
    v_set(C1, 149);
    v_set(C8, 0x1p-126F);
    FOR_EACH_VECTOR(r) {
        make_normal();
        v_log2(X, X);
        v_and(Y, Y, C1);
        v_sub(X, X, Y);
        v_mul(X, X, C0);
    }
}

INLINE void prepare_exp_minus_one(void) {
    v_set(ONE, 1);
    v_set(C0, LOG2_E);
    v_set(C1, 1.0F / 24);
    v_set(C2, 1.0F / 6);
    v_set(C3, 0.5F);
    v_set(C4, 0.0625F);
}

// T = e^X - 1. Near zero the subtraction would leave few digits, so Taylor's series takes over.
INLINE void exp_minus_one(void) {
    v_mul(T, X, C0);
    v_exp2(T, T);
    v_sub(T, T, ONE);
    v_abs(U, X);
    where_less(U, C4);
    v_mul_add(T, X, C1, C2);
    v_mul_add(T, T, X, C3);
    v_mul_add(T, T, X, ONE);
    v_mul(T, T, X);
    everywhere();
}

INLINE void expm1_or_elu(run r, bool is_elu) {
    prepare_exp_minus_one();
    v_zero(ZERO);
    FOR_EACH_VECTOR(r) {
        exp_minus_one();
        if (is_elu)
            where_less(X, ZERO);
        v_move(X, T);
        everywhere();
    }
}

// tanh |x| = -m / (m + 2), where m = e^(-2|x|) - 1.
INLINE void hyperbolic_tangent(run r) {
    prepare_exp_minus_one();
    v_set(C5, -2);
    FOR_EACH_VECTOR(r) {
        v_move(Y, X);
        v_abs(X, X);
        v_mul(X, X, C5);
        exp_minus_one();
        v_sub(U, T, C5);
        v_reciprocal(U, U);
        v_mul(T, T, U);
        v_copy_sign(X, T, Y);
    }
}

// T = 1 / (1 + 2^T).
INLINE void logistic(void) {
    v_exp2(T, T);
    v_add(T, T, ONE);
    v_reciprocal(T, T);
}

INLINE void prepare_gate(void) {
    v_set(ONE, 1);
    v_set(LOWEST, -__FLT_MAX__);
}

// X becomes the gate T, or X times it. A gate that is shut gives zero, even of minus infinity.
INLINE void take_gate(bool is_product) {
    if (is_product)
        v_max(X, X, LOWEST);
    v_mul(X, is_product ? X : ONE, T);
}

INLINE void sigmoid(run r, float slope, bool is_gate) {
    prepare_gate();
    v_set(C0, -slope * LOG2_E);
    FOR_EACH_VECTOR(r) {
        v_mul(T, X, C0);
        logistic();
        take_gate(is_gate);
    }
}

// (1 + tanh u) / 2 is the sigmoid of 2u.
INLINE void gelu_of_vector(void) {
    v_mul(T, X, X);
    v_mul_add(T, T, C1, C0);
    v_mul(T, T, X);
    logistic();
    take_gate(true);
}

// Vision encoders spend enough here that it is worth taking eight lines at a time.
INLINE void gelu(run r) {
    enum { STRIDE = 8 * ET_LINE_FLOATS };
    prepare_gate();
    v_set(C0, -2 * 0.797884561F * LOG2_E);
    v_set(C1, -2 * 0.797884561F * LOG2_E * 0.044715F);
    for (; r.end - r.out >= STRIDE; r.out += STRIDE, r.a.at += STRIDE) {
        UNROLLED for (int at = 0; at < STRIDE; at += LANES) {
            v_load(X, r.a.at + at);
            gelu_of_vector();
            v_store(X, r.out + at);
        }
    }
    FOR_EACH_VECTOR(r) {
        gelu_of_vector();
    }
}

// max(x, 0) - |x| * erfc(|x| / sqrt 2) / 2. The polynomial is a minimax fit, which leaves the tail
// a relative error of 5e-6 however far out.
INLINE void gelu_erf(run r) {
    v_zero(ZERO);
    v_set(ONE, 1);
    v_set(C0, 0.309375F);
    v_set(C1, -0.0744162201F);
    v_set(C2, 0.183332836F);
    v_set(C3, 0.0131079685F);
    v_set(C4, 0.134383513F);
    v_set(C5, 0.11996055F);
    v_set(C6, -LOG2_E / 2);
    v_set(C7, 0.123629184F);
    v_set(C8, 16); // the tail is zero from here on, and infinity times that would be a NaN
    FOR_EACH_VECTOR(r) {
        v_abs(Y, X);
        v_min(Y, Y, C8);
        v_mul_add(U, Y, C0, ONE);
        v_reciprocal(U, U);
        v_mul_add(T, U, C1, C2);
        v_mul_add(T, T, U, C3);
        v_mul_add(T, T, U, C4);
        v_mul_add(T, T, U, C5);
        v_mul_add(T, T, U, C7);
        v_mul(T, T, U);
        v_mul(U, X, X);
        v_mul(U, U, C6);
        v_exp2(U, U);
        v_mul(T, T, U);
        v_max(X, X, ZERO);
        v_sub_from(X, Y, T, X);
    }
}

// max(x, 0) + log(1 + e), where e = e^-|x|. For a small e the logarithm is e - e^2 / 2.
INLINE void softplus(run r) {
    v_zero(ZERO);
    v_set(ONE, 1);
    v_set(C0, -LOG2_E);
    v_set(C1, LN_2);
    v_set(C2, 0x1p-8F);
    v_set(C3, 0.5F);
    FOR_EACH_VECTOR(r) {
        v_abs(U, X);
        v_mul(U, U, C0);
        v_exp2(U, U);
        v_add(T, U, ONE);
        v_log2(T, T);
        v_mul(T, T, C1);
        where_less(U, C2);
        v_sub_from(T, U, C3, ONE);
        v_mul(T, T, U);
        everywhere();
        v_max(X, X, ZERO);
        v_add(X, X, T);
    }
}

INLINE void hard_sigmoid(run r, bool is_gate) {
    v_zero(ZERO);
    prepare_gate();
    v_set(C0, 3);
    v_set(C1, 1.0F / 6);
    FOR_EACH_VECTOR(r) {
        v_add(T, X, C0);
        v_mul(T, T, C1);
        where_equal(T, T);
        v_max(T, T, ZERO);
        v_min(T, T, ONE);
        everywhere();
        take_gate(is_gate);
    }
}

// ---- Sine and cosine --------------------------------------------------------------------------

#define LARGE_ANGLE 0x1p18F

typedef uint32_t __attribute__((may_alias)) float_bits;

// Payne and Hanek's reduction. The angle's 24 bits are multiplied by just the 64 bits of 1 / (2 pi)
// that, at its exponent, give no whole turns.
INLINE uint32_t within_half_a_turn(uint32_t angle) {
    static const uint64_t digits[] = {0x28be60db, 0x9391054a7f09d5f4, 0x7d4d377036d8a566,
                                      0x4f10e41000000000};
    uint64_t first = (angle >> 23 & 255) - (150 - 32), shift = first % 64;
    uint64_t window = digits[first / 64] << shift | digits[first / 64 + 1] >> 1 >> (63 - shift);
    v_set_bits(X, ((angle & 0x7fffff) | 0x800000) * window >> 32);
    v_from_int(X, X);
    v_set(T, 6.28318531F * 0x1p-32F);
    v_mul(X, X, T);
    return v_lane(X, 0) ^ (angle & 0x80000000);
}

// Gives the angles where they are, or if any is large, in `out` with its whole turns taken off.
static const float *reduce_angles(const float *angles, uint64_t count, float *out) {
    v_zero(U);
    FOR_EACH_OFFSET(at, count) {
        v_load(X, angles + at);
        v_abs(X, X);
        v_max(U, U, X);
    }
    if (fold_lanes(FOLD_MAX, U, T) < bits_of(LARGE_ANGLE))
        return angles;
    __asm__ volatile("" ::: "memory"); // the compiler does not see all that a vector store writes
    for (uint64_t i = 0; i < ET_PADDED(count); i++) {
        uint32_t angle = ((const float_bits *)angles)[i], size = angle & INT32_MAX;
        bool is_large = size >= bits_of(LARGE_ANGLE) && size < PLUS_INFINITY;
        ((float_bits *)out)[i] = is_large ? within_half_a_turn(angle) : angle;
    }
    __asm__ volatile("" ::: "memory");
    return out;
}

// Takes off the nearest multiple of pi, or for a cosine the nearest odd multiple of pi / 2, with pi
// in two parts so that a large angle keeps its digits. Taylor's series does the rest.
INLINE void sine(run r, bool is_cosine) {
    r.a.at = reduce_angles(r.a.at, r.end - r.out, r.out);
    v_set(C0, 0.318309886F);
    v_set(C1, 3.14159274F);
    v_set(C2, -8.74227766e-8F);
    v_set(C3, is_cosine ? 0.5F : 0);
    v_set(C4, -1.0F / 39916800);
    v_set(C5, 1.0F / 362880);
    v_set(C6, -1.0F / 5040);
    v_set(C7, 1.0F / 120);
    v_set(C8, -1.0F / 6);
    FOR_EACH_VECTOR(r) {
        v_mul_add(T, X, C0, C3);
        v_round(T, T, TO_NEAREST);
        v_to_int(Y, T, TO_NEAREST);
        v_shift_left(Y, Y, 31); // each half turn flips the sign
        v_sub(T, T, C3);
        v_sub_from(X, T, C1, X);
        v_sub_from(X, T, C2, X);
        v_mul(U, X, X);
        v_mul_add(T, U, C4, C5);
        v_mul_add(T, T, U, C6);
        v_mul_add(T, T, U, C7);
        v_mul_add(T, T, U, C8);
        v_mul(T, T, U);
        v_mul_add(X, T, X, X);
        v_xor(X, X, Y);
    }
}

void apply(rig_fn fn, float *out, uint64_t count, const lines *a, const lines *b) {
    run r = {out, out + ET_PADDED(count), lines_at(a->at), *b};
    // clang-format off
    switch (fn) {
    case RIG_FN_ADD:         binary(r, a->step, RIG_FN_ADD); break;
    case RIG_FN_SUB:         binary(r, a->step, RIG_FN_SUB); break;
    case RIG_FN_MUL:         binary(r, a->step, RIG_FN_MUL); break;
    case RIG_FN_DIV:         binary(r, a->step, RIG_FN_DIV); break;
    case RIG_FN_MIN:         binary(r, a->step, RIG_FN_MIN); break;
    case RIG_FN_MAX:         binary(r, a->step, RIG_FN_MAX); break;
    case RIG_FN_NEG:         by_sign(r, RIG_FN_NEG); break;
    case RIG_FN_ABS:         by_sign(r, RIG_FN_ABS); break;
    case RIG_FN_RELU:        by_sign(r, RIG_FN_RELU); break;
    case RIG_FN_SIGN:        step(r, true); break;
    case RIG_FN_STEP:        step(r, false); break;
    case RIG_FN_SQRT:        square_root(r); break;
    case RIG_FN_EXP:         exponential(r); break;
    case RIG_FN_EXPM1:       expm1_or_elu(r, false); break;
    case RIG_FN_ELU:         expm1_or_elu(r, true); break;
    case RIG_FN_LOG:         logarithm(r); break;
    case RIG_FN_SIN:         sine(r, false); break;
    case RIG_FN_COS:         sine(r, true); break;
    case RIG_FN_TANH:        hyperbolic_tangent(r); break;
    case RIG_FN_SIGMOID:     sigmoid(r, 1, false); break;
    case RIG_FN_SILU:        sigmoid(r, 1, true); break;
    case RIG_FN_GELU_QUICK:  sigmoid(r, 1.702F, true); break;
    case RIG_FN_GELU:        gelu(r); break;
    case RIG_FN_GELU_ERF:    gelu_erf(r); break;
    case RIG_FN_SOFTPLUS:    softplus(r); break;
    case RIG_FN_HARDSIGMOID: hard_sigmoid(r, false); break;
    case RIG_FN_HARDSWISH:   hard_sigmoid(r, true); break;
    case RIG_FN_FLOOR:       rounded(r, DOWNWARD); break;
    case RIG_FN_CEIL:        rounded(r, UPWARD); break;
    case RIG_FN_ROUND:       rounded(r, HALVES_AWAY); break;
    case RIG_FN_TRUNC:       rounded(r, TO_ZERO); break;
    case RIG_FN_WHERE:       binary(r, a->step, RIG_FN_WHERE); break;
    case RIG_FN_COUNT:       break;
    }
    // clang-format on
}
