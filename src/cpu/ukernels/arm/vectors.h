// Vectors of bytes, and sums of their products without the dot product instructions.
#ifndef RIG_CPU_UKERNELS_ARM_VECTORS_H
#define RIG_CPU_UKERNELS_ARM_VECTORS_H

#include "cpu/ukernels/arm/kernels.h"

typedef int8x16_t vb;
typedef uint8x16_t vub;
typedef int16x8_t vs;

// Weights are taken four rows at a time, so that each row's sum has a lane.
enum { QUAD = 4 };

// Usually the codes of one block.
typedef struct vb_pair {
    vb half[2];
} vb_pair;

INLINE vub load_bytes(const void *from) {
    return vld1q_u8(from);
}

// The same address, but the compiler keeps nothing that it loaded from there before. Loading that
// again is cheaper than spilling something else.
INLINE const void *afresh(const void *address) {
    __asm__("" : "+r"(address));
    return address;
}

// An instruction that adds to `sums`. Through its intrinsic, GCC moves long chains of sums from one
// register to another as it goes.
#define ACCUMULATE(instruction, sums, a, b) __asm__(instruction : "+w"(sums) : "w"(a), "w"(b))

// The same, kept in its place among the other instructions that are.
#define ORDERED(instruction, sums, a, b) __asm__ volatile(instruction : "+w"(sums) : "w"(a), "w"(b))

INLINE vf add_product(vf sums, vf a, vf b) {
    ACCUMULATE("fmla %0.4s, %1.4s, %2.4s", sums, a, b);
    return sums;
}

// The sum of each vector's lanes.
INLINE vi totals(const vi lanes[QUAD]) {
    return vpaddq_s32(vpaddq_s32(lanes[0], lanes[1]), vpaddq_s32(lanes[2], lanes[3]));
}

// How many products of a block's codes fit in 16 bits, given that no activation is -128.
typedef enum code_range {
    NARROW,      // up to 16 in size: sixteen
    HALVED,      // up to 32: eight. Each half has its own scale, so they are summed apart
    WIDE,        // any byte: two
    WIDE_HALVES, // likewise, summed apart. With the dot product instructions it is just HALVED
} code_range;

INLINE code_range range_of(rig_type type) {
#if !defined(RIG_WITH_DOT)
    if (is_halved(type) && largest_level(type) > 32)
        return WIDE_HALVES;
#endif
    if (is_halved(type))
        return HALVED;
    // Readers take 16 from five-bit codes that have an offset.
    return largest_level(type) > (has_offsets(type) ? 31 : 16) ? WIDE : NARROW;
}

INLINE bool is_by_halves(code_range range) {
    return range == HALVED || range == WIDE_HALVES;
}

INLINE vs two_products(vb weights, vb x) {
    return vmlal_high_s8(vmull_s8(vget_low_s8(weights), vget_low_s8(x)), weights, x);
}

// Each row's product with `x`: that of the given half if they are summed apart, or else of both.
// Sums stay in 16 bits for as long as they can, where an instruction does twice the work.
INLINE vi widening_products(code_range range, const vb_pair rows[QUAD], vb_pair x, int half) {
    if (range == WIDE || range == WIDE_HALVES) {
        vi lanes[QUAD];
        UNROLLED for (int r = 0; r < QUAD; r++) lanes[r] =
            vpaddlq_s16(two_products(rows[r].half[half], x.half[half]));
        UNROLLED for (int r = 0; r < QUAD && range == WIDE; r++) lanes[r] =
            vpadalq_s16(lanes[r], two_products(rows[r].half[1], x.half[1]));
        return totals(lanes);
    }
    vs sums[QUAD];
    UNROLLED for (int r = 0; r < QUAD; r++) sums[r] =
        two_products(rows[r].half[half], x.half[half]);
    UNROLLED for (int r = 0; r < QUAD && range == NARROW; r++) {
        sums[r] = vmlal_s8(sums[r], vget_low_s8(rows[r].half[1]), vget_low_s8(x.half[1]));
        sums[r] = vmlal_high_s8(sums[r], rows[r].half[1], x.half[1]);
    }
    return vpaddlq_s16(vpaddq_s16(vpaddq_s16(sums[0], sums[1]), vpaddq_s16(sums[2], sums[3])));
}

#endif
