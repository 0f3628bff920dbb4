// Sums and maxima of rows.
#ifndef ET_KERNELS_FOLDS_H
#define ET_KERNELS_FOLDS_H

#include "drivers/et/kernels/kernels.h"

// `at` goes over each vector of a whole number of lines.
#define FOR_EACH_OFFSET(at, count)                                                                 \
    for (uint64_t line = 0, end = ET_PADDED(count); line != end; line += ET_LINE_FLOATS)           \
    UNROLLED for (uint64_t half = 0, at = line; half < 2; half++, at += LANES)

typedef enum fold { FOLD_SUM, FOLD_MAX } fold;

INLINE void fold_into(fold kind, vreg total, vreg a) {
    if (kind == FOLD_SUM)
        v_add(total, total, a);
    else
        v_max(total, total, a);
}

// Folds the lanes of `total` together, and gives the bits of the result.
INLINE uint32_t fold_lanes(fold kind, vreg total, vreg spare) {
    v_swizzle(spare, total, 0xb1);
    fold_into(kind, total, spare);
    v_swizzle(spare, total, 0x4e);
    fold_into(kind, total, spare);
    v_set_bits(spare, v_lane(total, 4));
    fold_into(kind, total, spare);
    return v_lane(total, 0);
}

// Fills the rest of the last line. A row that ends part way through one is always in `buffer`.
INLINE void pad(float *buffer, uint64_t count, uint32_t bits) {
    if (count % ET_LINE_FLOATS != 0)
        fill(buffer + count, 1, bits);
}

// How many elements of a row to take at `column`.
INLINE uint64_t span_at(const et_operand *x, uint64_t column) {
    return smaller(ET_SPAN, x->shape[0] - column);
}

#endif
