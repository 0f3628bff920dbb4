// Matmul of quantised weights on x86.
//
// A group is eight vectors, in one of two orders. By block, each vector is a block. By step, vector
// s is elements 4s to 4s + 3 of every block, so that eight steps leave each block's product in a
// lane of its own, ready for its scale. Weights are unpacked in whichever order costs their type
// less.
//
// The instructions multiply unsigned bytes by signed ones. So weights are held plus a constant, and
// a lane starts from minus that constant times the sum of its activations.
//
// Without VNNI the sums are 16 bits wide, since widening them costs as much as making them. Half a
// lane gets 16 of a block's products, which fit with weights of -16..15, and 8 of half a block's,
// which fit with -32..31. A sum may wrap on the way, but ends exact. Wider weights use i16.h.
#ifndef RIG_CPU_UKERNELS_X86_I8_H
#define RIG_CPU_UKERNELS_X86_I8_H

#include "cpu/ukernels/generic/quantised.h"
#include "cpu/ukernels/x86/products.h"

enum { STEPS = BLOCK / 4, HALF_ZERO = 32, MOST_GEMV_ROWS = 32 };
#if defined(RIG_WITH_VNNI)
enum { BLOCK_ZERO = 128 };
#else
enum { BLOCK_ZERO = 16 };
#endif

// Activations rounded to -127..127, with a scale for each block as in Q8_0. Blocks beyond the end
// of a row are all zero.
typedef struct i8_group {
    vi blocks[GROUP_BLOCKS];
    vf scale;
    vf sum;             // of the rounded values, for the weights' offsets to multiply
    vi start;           // for weights held plus BLOCK_ZERO
    vf first_sum;       // of each block's first half
    vi halves_start[2]; // for weights held plus HALF_ZERO
    vi steps[STEPS];    // only in RIG_FORM_I8_BY_STEP
} i8_group;

enum { I8_GROUP_SIZE = offsetof(i8_group, steps) };

// Weights that are read as they are stored meet activations by step, whose starts are always
// AVX2's.
rig_round_fn BASE(quantise_by_step);
rig_gemv_fn NARROW(gemv_i8);
#if defined(RIG_WITH_VNNI)
rig_gemv_fn BASE(gemv_i8);
#endif

// Scales sums of products, as they would be had each code been larger by `shift`, a power of two.
// They are rounded as the activations' `sum` was, so that weights of zero give exactly zero.
INLINE vf recentred(vf products, vf scale, int shift, vf sum) {
    products *= scale;
    if (shift == 0)
        return products;
    __asm__("" : "+x"(products));
    return products + (float)shift * sum;
}

#endif
