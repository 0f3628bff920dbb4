// F16 conversions that keep subnormals, which the chip's own turn into zero.
//
// A subnormal is its integer value times 2^-24, and for any larger F16 that product is too small.
// So the right answer is always the larger of the chip's and the integer's.
#ifndef ET_KERNELS_HALVES_H
#define ET_KERNELS_HALVES_H

#include "drivers/et/kernels/vector.h"

enum { HALF_SPARE = 27, HALF_OTHER_SPARE, HALF_MASK, HALF_UNIT, HALF_LIMIT };

INLINE void prepare_to_widen(void) {
    v_set_bits(HALF_MASK, 0x7fff);
    v_set(HALF_UNIT, 0x1p-24F);
}

// The high 16 bits of each lane do not matter.
INLINE void widen_half(vreg v) {
    v_and(HALF_SPARE, v, HALF_MASK);
    v_from_int(HALF_OTHER_SPARE, HALF_SPARE);
    v_mul(HALF_OTHER_SPARE, HALF_OTHER_SPARE, HALF_UNIT);
    v_from_half(HALF_SPARE, HALF_SPARE);
    v_max_unsigned(HALF_SPARE, HALF_SPARE, HALF_OTHER_SPARE);
    v_shift_left(v, v, 16);
    v_copy_sign(v, HALF_SPARE, v);
}

INLINE void prepare_to_narrow(void) {
    v_set_bits(HALF_MASK, 0x8000);
    v_set(HALF_UNIT, 0x1p24F);
    v_set(HALF_LIMIT, 1024);
}

INLINE void narrow_to_half(vreg v) {
    v_to_half(HALF_SPARE, v);
    v_abs(v, v);
    v_mul(v, v, HALF_UNIT);
    v_min(v, v, HALF_LIMIT);
    v_to_int(v, v, TO_NEAREST);
    v_and(HALF_OTHER_SPARE, HALF_SPARE, HALF_MASK);
    v_or(v, v, HALF_OTHER_SPARE);
    v_max_unsigned(v, v, HALF_SPARE);
}

#endif
