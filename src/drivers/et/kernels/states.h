// What the kernels that keep state share.
#ifndef ET_KERNELS_STATES_H
#define ET_KERNELS_STATES_H

#include "drivers/et/kernels/kernels.h"

// Straight to L3, since a hart's part of a state need not be whole lines.
INLINE void store_state(uint64_t to, int64_t stride, const float *from, uint64_t count) {
    enum { VALUES, OFFSETS, VECTOR = LANES * sizeof(float) };
    if (stride == sizeof(float) && to % VECTOR == 0) {
        for (; count >= LANES; count -= LANES, from += LANES, to += VECTOR) {
            v_load(VALUES, from);
            v_store_via(VIA_L3, VALUES, to);
        }
    }
    v_lane_numbers(OFFSETS);
    v_set_bits(VALUES, stride);
    v_mul_int(OFFSETS, OFFSETS, VALUES);
    for (uint64_t done = 0; done < count; done += LANES, to += LANES * stride) {
        in_lanes((1 << smaller(count - done, LANES)) - 1);
        v_load(VALUES, from + done);
        v_scatter(VIA_L3, 4, VALUES, OFFSETS, to);
    }
    everywhere();
}

#endif
