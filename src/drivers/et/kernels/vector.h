// The vector unit's instructions, for a compiler that does not know them.
//
// A stock compiler takes the f registers for 32 bits wide, and destroys a vector whenever it moves
// or spills one. So the kernels are built with no floating point at all, and name the registers
// themselves, by number. The compiler then never touches one, and arithmetic on a C float fails to
// link rather than becoming an instruction that traps.
//
// No register survives a call unless the callee says so. A value that must is kept as its bits.
#ifndef ET_KERNELS_VECTOR_H
#define ET_KERNELS_VECTOR_H

#include <stdbool.h>
#include <stdint.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 32")

// A register's number, which has to be a constant once everything is inlined.
typedef int vreg;

enum { LANES = 8 };

typedef enum rounding { TO_NEAREST, TO_ZERO, DOWNWARD, UPWARD, HALVES_AWAY } rounding;

// The assembler sees only the numbers in an instruction, so x5 serves for f5.
#define VECTOR_OP(funct7, funct3, d, a, b)                                                         \
    __asm__ volatile(".insn r 0x7b, %0, %1, x%2, x%3, x%4" ::"i"(funct3), "i"(funct7), "i"(d),     \
                     "i"(a), "i"(b))
#define BINARY(name, funct7, funct3)                                                               \
    INLINE void name(vreg d, vreg a, vreg b) {                                                     \
        VECTOR_OP(funct7, funct3, d, a, b);                                                        \
    }
#define UNARY(name, funct7, funct3, selector)                                                      \
    INLINE void name(vreg d, vreg a) {                                                             \
        VECTOR_OP(funct7, funct3, d, a, selector);                                                 \
    }
#define FUSED(name, funct2)                                                                        \
    INLINE void name(vreg d, vreg a, vreg b, vreg c) {                                             \
        __asm__ volatile(".insn r 0x5b, 0, %0, x%1, x%2, x%3" ::"i"(c << 2 | funct2), "i"(d),      \
                         "i"(a), "i"(b));                                                          \
    }

// ---- Floats. Subnormals become zero, going in and coming out. ---------------------------------

BINARY(v_add, 0x00, TO_NEAREST)
BINARY(v_sub, 0x04, TO_NEAREST)
BINARY(v_mul, 0x08, TO_NEAREST)
BINARY(v_min, 0x14, 0)
BINARY(v_max, 0x14, 1)
BINARY(v_copy_sign, 0x10, 0) // a with the sign of b
BINARY(v_opposite_sign, 0x10, 1)
BINARY(v_multiply_signs, 0x10, 2)
FUSED(v_mul_add, 0)  // a * b + c
FUSED(v_mul_sub, 1)  // a * b - c
FUSED(v_sub_from, 2) // c - a * b
UNARY(v_log2, 0x2c, 0, 3)
UNARY(v_exp2, 0x2c, 0, 4)
UNARY(v_reciprocal, 0x2c, 0, 7)
UNARY(v_from_int, 0x68, TO_NEAREST, 0)
UNARY(v_from_half, 0x68, 0, 10) // the low 16 bits of each lane
UNARY(v_to_half, 0x6c, 0, 9)

INLINE void v_round(vreg d, vreg a, rounding mode) {
    VECTOR_OP(0x2c, mode, d, a, 1);
}

INLINE void v_to_int(vreg d, vreg a, rounding mode) {
    VECTOR_OP(0x60, mode, d, a, 0);
}

INLINE void v_abs(vreg d, vreg a) {
    v_multiply_signs(d, a, a);
}

INLINE void v_negate(vreg d, vreg a) {
    v_opposite_sign(d, a, a);
}

// ---- Integers. A shift's last operand is a count, not a register. -----------------------------

BINARY(v_add_int, 0x03, 0)
BINARY(v_xor, 0x03, 4)
BINARY(v_or, 0x03, 6)
BINARY(v_and, 0x03, 7)
BINARY(v_mul_int, 0x0b, 0)
BINARY(v_min_int, 0x17, 0)
BINARY(v_max_unsigned, 0x17, 3)
BINARY(v_below_unsigned, 0x53, 3) // all ones or zero
BINARY(v_shift_left, 0x27, 1)
BINARY(v_shift_right, 0x27, 5)
BINARY(v_shift_right_signed, 0x27, 7)
UNARY(v_pack_halves, 0x13, 1, 0) // the eight low halves into each group of four lanes

INLINE void v_move(vreg d, vreg a) {
    v_or(d, a, a);
}

INLINE void v_zero(vreg d) {
    v_xor(d, d, d);
}

// Lane i of each group of four takes the lane that bits 2i and 2i + 1 of `order` name.
INLINE void v_swizzle(vreg d, vreg a, int order) {
    VECTOR_OP(0x73, order & 7, d, a, order >> 3);
}

// ---- The mask. Instructions leave other lanes alone, and a test narrows it further. -----------

INLINE void where_less(vreg a, vreg b) {
    VECTOR_OP(0x50, 5, 0, a, b);
}

INLINE void where_equal(vreg a, vreg b) {
    VECTOR_OP(0x50, 6, 0, a, b);
}

INLINE void where_nonzero(vreg a) {
    VECTOR_OP(0x53, 4, 0, a, 0);
}

INLINE void in_lanes(uint64_t mask) {
    __asm__ volatile(".insn r 0x7b, 0, 0x2b, x0, %0, x0" ::"r"(mask));
}

INLINE void everywhere(void) {
    VECTOR_OP(0x2b, 7, 0, 0, 31);
}

// ---- To and from integer registers ------------------------------------------------------------

INLINE void v_set_bits(vreg d, uint32_t bits) {
    __asm__ volatile(".insn i 0x0b, 3, x%0, %1, 0" ::"i"(d), "r"((int32_t)bits));
}

// For constants only.
INLINE uint32_t bits_of(float value) {
    return ((union {
               float value;
               uint32_t bits;
           }){value})
        .bits;
}

INLINE void v_set(vreg d, float value) {
    v_set_bits(d, bits_of(value));
}

INLINE int64_t v_lane(vreg a, int lane) {
    int64_t value;
    __asm__ volatile(".insn r 0x7b, 2, 0x70, %0, x%1, x%2" : "=r"(value) : "i"(a), "i"(lane));
    return value;
}

// ---- Memory -----------------------------------------------------------------------------------

// The nearest cache that an access goes through.
typedef enum level { VIA_L1, VIA_L2, VIA_L3 } level;

INLINE void v_load(vreg d, const void *from) {
    __asm__ volatile(".insn i 0x0b, 2, x%0, %1" ::"i"(d), "m"(*(const char *)from));
}

INLINE void v_store(vreg a, void *to) {
    __asm__ volatile(".insn s 0x0b, 6, x%1, %0" : "=m"(*(char *)to) : "i"(a));
}

INLINE void v_broadcast(vreg d, const void *from) {
    __asm__ volatile(".insn i 0x0b, 0, x%0, %1" ::"i"(d), "m"(*(const char *)from));
}

// These two go past L1, and need 32-byte alignment. The store ignores the mask.
INLINE void v_load_via(level cache, vreg d, uint64_t from) {
    __asm__ volatile(".insn r 0x0b, 7, %0, x%1, %2, x0" ::"i"(0x08 + (cache == VIA_L3)), "i"(d),
                     "r"(from));
}

INLINE void v_store_via(level cache, vreg a, uint64_t to) {
    __asm__ volatile(".insn r 0x0b, 7, %0, x%1, %2, x0" ::"i"(0x28 + (cache == VIA_L3)), "i"(a),
                     "r"(to));
}

// `size` is 2 or 4 bytes an element, and `offsets` holds bytes. Halves are sign-extended.
INLINE void v_gather(level cache, int size, vreg d, vreg offsets, uint64_t base) {
    int funct7 = cache == VIA_L1 ? 0x20 + 4 * size : 0x40 + 2 * size + (cache == VIA_L3);
    __asm__ volatile(".insn r 0x0b, %0, %1, x%2, x%3, %4" ::"i"(cache == VIA_L1 ? 1 : 7),
                     "i"(funct7), "i"(d), "i"(offsets), "r"(base));
}

INLINE void v_scatter(level cache, int size, vreg a, vreg offsets, uint64_t base) {
    int funct7 = cache == VIA_L1 ? 0x60 + 4 * size : 0x60 + 2 * size + (cache == VIA_L3);
    __asm__ volatile(".insn r 0x0b, %0, %1, x%2, x%3, %4" ::"i"(cache == VIA_L1 ? 1 : 7),
                     "i"(funct7), "i"(a), "i"(offsets), "r"(base));
}

// 0 to 7.
INLINE void v_lane_numbers(vreg d) {
    _Alignas(32) static const int32_t numbers[LANES] = {0, 1, 2, 3, 4, 5, 6, 7};
    const int32_t *address = numbers;
    __asm__("" : "+r"(address)); // `.insn` cannot take a symbol
    v_load(d, address);
}

#endif
