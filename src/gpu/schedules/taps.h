// Where the taps of a sliding window fall.
#ifndef RIG_GPU_SCHEDULES_TAPS_H
#define RIG_GPU_SCHEDULES_TAPS_H

#include "gpu/lower.h"
#include "gpu/schedules/operands.h"

// A rig_window, and then how many filters each group of channels has.
enum { SIZE = RIG_OWN_NUMBERS, STRIDE = SIZE + 2, PAD = STRIDE + 2, DILATION = PAD + 2 };
enum { N_FILTERS = DILATION + 2 };

static inline void draft_window(rig_draft *draft, const rig_window *window) {
    memcpy(&draft->numbers[SIZE], window, sizeof *window);
}

// Before the image, it wraps round to a large number.
static inline val corner(rig_kernel *k, int axis, val output) {
    return sub(k, mul(k, output, number(k, STRIDE + axis)), number(k, PAD + axis));
}

static inline val tap_position(rig_kernel *k, int axis, val output, val tap) {
    return mad(k, tap, number(k, DILATION + axis), corner(k, axis, output));
}

static inline val is_inside(rig_kernel *k, rig_operand_id image, rig_point point) {
    return bit_and(k, less(k, point.at[0], length_of(k, image, 0)),
                   less(k, point.at[1], length_of(k, image, 1)));
}

#endif
