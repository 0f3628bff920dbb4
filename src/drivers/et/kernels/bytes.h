// Single bytes, and the F8 floats that they may hold.
#ifndef ET_KERNELS_BYTES_H
#define ET_KERNELS_BYTES_H

#include "drivers/et/kernels/vector.h"

extern const float f8_values[256];

// Leaves each byte at the bottom of its lane, under other bits. All lanes must be in the mask.
INLINE void gather_bytes(level cache, vreg d, vreg offsets, uint64_t base, vreg spare) {
    v_set_bits(spare, base & 1);
    v_add_int(spare, spare, offsets);
    v_shift_right(d, spare, 1);
    v_add_int(d, d, d);
    v_gather(cache, 2, d, d, base & -(uint64_t)2);
    v_shift_left(spare, spare, 31);
    where_nonzero(spare);
    v_shift_right(d, d, 8);
    everywhere();
}

// Looks up a field of each lane in a table of floats. `mask` is four times the largest field.
INLINE void look_up(vreg d, vreg word, int first_bit, vreg mask, const void *table) {
    if (first_bit > 2)
        v_shift_right(d, word, first_bit - 2);
    else if (first_bit < 2)
        v_shift_left(d, word, 2 - first_bit);
    v_and(d, first_bit == 2 ? word : d, mask);
    v_gather(VIA_L1, 4, d, d, (uint64_t)table);
}

INLINE void prepare_to_look_up(vreg mask, int n_bits) {
    v_set_bits(mask, ((1 << n_bits) - 1) * sizeof(float));
}

#endif
