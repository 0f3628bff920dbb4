// Short names for writing kernels; kernel.h says what each op does. Those that end in _n take a
// number as their last operand.
#ifndef RIG_GPU_KIR_BUILD_H
#define RIG_GPU_KIR_BUILD_H

#include "gpu/kir/kernel.h"
#include "util/half.h"

typedef rig_val val;

static inline val instruction(rig_kernel *k, rig_k_op op, rig_k_type type, val a, val b,
                              uint32_t literal) {
    return rig_kernel_add(k, (rig_instruction){op, type, {a, b}, literal});
}

static inline rig_k_type type_of(const rig_kernel *k, val a) {
    return rig_kernel_at(k, a)->type;
}

static inline val word(rig_kernel *k, uint32_t n) {
    return instruction(k, RIG_K_CONSTANT, RIG_K_WORD, 0, 0, n);
}

static inline val real(rig_kernel *k, float n) {
    return instruction(k, RIG_K_CONSTANT, RIG_K_FLOAT, 0, 0, rig_float_bits(n));
}

static inline val leaf(rig_kernel *k, rig_k_op op) {
    return instruction(k, op, RIG_K_WORD, 0, 0, 0);
}

// A number of the same type as `like`, which is a word or a float.
static inline val number_like(rig_kernel *k, val like, double n) {
    return type_of(k, like) == RIG_K_FLOAT ? real(k, (float)n) : word(k, (uint32_t)(int64_t)n);
}

#define RIG_UNARY(name, op, type)                                                                  \
    static inline val name(rig_kernel *k, val a) {                                                 \
        return instruction(k, op, type, a, 0, 0);                                                  \
    }
#define RIG_BINARY(name, op, type)                                                                 \
    static inline val name(rig_kernel *k, val a, val b) {                                          \
        return instruction(k, op, type, a, b, 0);                                                  \
    }                                                                                              \
    static inline val name##_n(rig_kernel *k, val a, double b) {                                   \
        return name(k, a, number_like(k, a, b));                                                   \
    }

RIG_BINARY(add, RIG_K_ADD, type_of(k, a))
RIG_BINARY(sub, RIG_K_SUB, type_of(k, a))
RIG_BINARY(mul, RIG_K_MUL, type_of(k, a))
RIG_BINARY(rounded_add, RIG_K_ROUNDED_ADD, RIG_K_FLOAT)
RIG_BINARY(rounded_sub, RIG_K_ROUNDED_SUB, RIG_K_FLOAT)
RIG_BINARY(rounded_mul, RIG_K_ROUNDED_MUL, RIG_K_FLOAT)
RIG_BINARY(divide, RIG_K_DIV, type_of(k, a))
RIG_BINARY(least, RIG_K_MIN, type_of(k, a))
RIG_BINARY(most, RIG_K_MAX, type_of(k, a))
RIG_BINARY(less, RIG_K_LESS, RIG_K_BOOL)
RIG_BINARY(equal, RIG_K_EQUAL, RIG_K_BOOL)
RIG_BINARY(bit_and, RIG_K_AND, type_of(k, a))
RIG_BINARY(bit_or, RIG_K_OR, type_of(k, a))
RIG_BINARY(bit_xor, RIG_K_XOR, RIG_K_WORD)
RIG_BINARY(shl, RIG_K_SHIFT_LEFT, RIG_K_WORD)
RIG_BINARY(shr, RIG_K_SHIFT_RIGHT, RIG_K_WORD)
RIG_BINARY(mul_high, RIG_K_MUL_HIGH, RIG_K_WORD)
RIG_BINARY(signed_byte, RIG_K_SIGNED_BYTE, RIG_K_WORD)
RIG_BINARY(dot_bytes, RIG_K_DOT, RIG_K_WORD)
RIG_BINARY(dot_mixed_bytes, RIG_K_MIXED_DOT, RIG_K_WORD)
RIG_BINARY(pack_halves, RIG_K_PACK_HALVES, RIG_K_WORD)
RIG_UNARY(is_not, RIG_K_NOT, RIG_K_BOOL)
RIG_UNARY(magnitude, RIG_K_ABS, RIG_K_FLOAT)
RIG_UNARY(root, RIG_K_SQRT, RIG_K_FLOAT)
RIG_UNARY(exponential, RIG_K_EXP, RIG_K_FLOAT)
RIG_UNARY(logarithm, RIG_K_LOG, RIG_K_FLOAT)
RIG_UNARY(round_down, RIG_K_FLOOR, RIG_K_FLOAT)
RIG_UNARY(round_inward, RIG_K_TRUNC, RIG_K_FLOAT)
RIG_UNARY(round_even, RIG_K_ROUND_EVEN, RIG_K_FLOAT)
RIG_UNARY(as_word, RIG_K_BITCAST, RIG_K_WORD)
RIG_UNARY(as_float, RIG_K_BITCAST, RIG_K_FLOAT)
RIG_UNARY(as_halves, RIG_K_BITCAST, RIG_K_HALVES)
RIG_UNARY(as_quad, RIG_K_BITCAST, RIG_K_QUAD)
RIG_UNARY(as_floats, RIG_K_BITCAST, RIG_K_FLOATS)
RIG_UNARY(to_float, RIG_K_TO_FLOAT, RIG_K_FLOAT)
RIG_UNARY(to_word, RIG_K_TO_WORD, RIG_K_WORD)
RIG_UNARY(get, RIG_K_GET, type_of(k, a))

#undef RIG_UNARY
#undef RIG_BINARY

static inline val choose(rig_kernel *k, val condition, val a, val b) {
    return rig_kernel_add(k, (rig_instruction){RIG_K_SELECT, type_of(k, a), {condition, a, b}, 0});
}

static inline val or_zero(rig_kernel *k, val condition, val a) {
    return choose(k, condition, a, number_like(k, a, 0));
}

// a * b + c, or with no c just the product.
static inline val mad(rig_kernel *k, val a, val b, val c) {
    if (!c || type_of(k, a) == RIG_K_WORD)
        return c ? add(k, mul(k, a, b), c) : mul(k, a, b);
    return rig_kernel_add(k, (rig_instruction){RIG_K_FMA, type_of(k, a), {a, b, c}, 0});
}

static inline val mad_n(rig_kernel *k, val a, double b, val c) {
    return mad(k, a, number_like(k, a, b), c);
}

static inline val negative(rig_kernel *k, val a) {
    return mul_n(k, a, -1);
}

static inline val reciprocal(rig_kernel *k, val a) {
    return divide(k, real(k, 1), a);
}

// These three look at the bits, because a compiler may assume that floats are finite.
static inline val magnitude_bits(rig_kernel *k, val a) {
    return bit_and_n(k, as_word(k, a), INT32_MAX);
}

static inline val is_finite(rig_kernel *k, val a) {
    return less_n(k, magnitude_bits(k, a), 0x7f800000);
}

static inline val is_nan(rig_kernel *k, val a) {
    return less(k, word(k, 0x7f800000), magnitude_bits(k, a));
}

static inline val clamp_n(rig_kernel *k, val a, double low, double high) {
    return least_n(k, most_n(k, a, low), high);
}

// The nearest index to `a` that is below `end`.
static inline val within(rig_kernel *k, val a, val end) {
    return least(k, a, sub_n(k, end, 1));
}

// `mask` selects from the bits of `a` at `shift` and above.
static inline val field(rig_kernel *k, val a, val shift, uint32_t mask) {
    return bit_and_n(k, shr(k, a, shift), mask);
}

static inline val make_quad(rig_kernel *k, const val parts[4]) {
    rig_instruction quad = {RIG_K_MAKE_QUAD, RIG_K_QUAD, {0}, 0};
    for (int i = 0; i < 4; i++)
        quad.in[i] = type_of(k, parts[i]) == RIG_K_WORD ? parts[i] : as_word(k, parts[i]);
    return rig_kernel_add(k, quad);
}

static inline val part(rig_kernel *k, val a, uint32_t n) {
    return instruction(k, RIG_K_PART, type_of(k, a) == RIG_K_QUAD ? RIG_K_WORD : RIG_K_FLOAT, a, 0,
                       n);
}

static inline val float_part(rig_kernel *k, val quad, uint32_t n) {
    return as_float(k, part(k, quad, n));
}

static inline val make_floats(rig_kernel *k, const val parts[4]) {
    return as_floats(k, make_quad(k, parts));
}

static inline val four_of(rig_kernel *k, val a) {
    return make_floats(k, (val[]){a, a, a, a});
}

static inline void set(rig_kernel *k, val variable, val a) {
    instruction(k, RIG_K_SET, RIG_K_NOTHING, variable, a, 0);
}

static inline val variable(rig_kernel *k, val first) {
    val made = instruction(k, RIG_K_VARIABLE, type_of(k, first), 0, 0, 0);
    set(k, made, first);
    return made;
}

static inline void add_to(rig_kernel *k, val sum, val a) {
    set(k, sum, add(k, get(k, sum), a));
}

static inline val load_shared(rig_kernel *k, uint32_t array, val at) {
    return instruction(k, RIG_K_LOAD_SHARED, k->shared[array].type, at, 0, array);
}

static inline void store_shared(rig_kernel *k, uint32_t array, val at, val a) {
    instruction(k, RIG_K_STORE_SHARED, RIG_K_NOTHING, at, a, array);
}

typedef enum rig_matrix_order { RIG_BY_ROWS, RIG_BY_COLUMNS } rig_matrix_order;

static inline val zero_matrix(rig_kernel *k) {
    return instruction(k, RIG_K_CONSTANT, RIG_K_MATRIX_C, 0, 0, 0);
}

static inline val load_shared_matrix(rig_kernel *k, rig_k_type type, uint32_t array, val at,
                                     uint32_t stride, rig_matrix_order order) {
    rig_instruction load = {
        RIG_K_LOAD_SHARED_MATRIX, type, {at, word(k, stride), word(k, order)}, array};
    return rig_kernel_add(k, load);
}

static inline void store_shared_matrix(rig_kernel *k, uint32_t array, val at, uint32_t stride,
                                       val c) {
    rig_instruction store = {RIG_K_STORE_SHARED_MATRIX,
                             RIG_K_NOTHING,
                             {at, word(k, stride), word(k, RIG_BY_ROWS), c},
                             array};
    rig_kernel_add(k, store);
}

static inline val matrix_mad(rig_kernel *k, val a, val b, val c) {
    return rig_kernel_add(k, (rig_instruction){RIG_K_MATRIX_MAD, RIG_K_MATRIX_C, {a, b, c}, 0});
}

static inline void barrier(rig_kernel *k) {
    instruction(k, RIG_K_BARRIER, RIG_K_NOTHING, 0, 0, 0);
}

static inline val begin_if(rig_kernel *k, val condition) {
    return instruction(k, RIG_K_IF, RIG_K_NOTHING, condition, 0, 0);
}

static inline val begin_loop(rig_kernel *k, val first, val end, val step) {
    return rig_kernel_add(k, (rig_instruction){RIG_K_LOOP, RIG_K_WORD, {first, end, step}, 0});
}

// Closes what one of the two above began, and gives no value.
static inline val finish_block(rig_kernel *k, val begun) {
    instruction(k, RIG_K_END, RIG_K_NOTHING, begun, 0, 0);
    return 0;
}

// The block after each of these runs once in C, and is the body of the kernel's branch or loop.
#define RIG_BLOCK(k, name, begun) for (val name = (begun); (name); (name) = finish_block(k, name))
#define RIG_NUMBERED(line) branch_##line
#define RIG_NAMED_FOR(line) RIG_NUMBERED(line)
#define IF(k, condition) RIG_BLOCK(k, RIG_NAMED_FOR(__LINE__), begin_if(k, condition))
#define FOR(k, index, first, end, step) RIG_BLOCK(k, index, begin_loop(k, first, end, step))
#define EACH(k, index, end) FOR(k, index, word(k, 0), end, word(k, 1))

#endif
