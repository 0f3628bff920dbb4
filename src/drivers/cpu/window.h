// Reading an image through a sliding window.
#ifndef RIG_DRIVERS_CPU_WINDOW_H
#define RIG_DRIVERS_CPU_WINDOW_H

#include "drivers/cpu/ops.h"

typedef struct rig_span {
    int64_t first, end;
} rig_span;

// Which of `count` steps from `start` land inside an axis.
static inline rig_span rig_span_inside(int64_t start, int64_t step, int64_t count, int64_t length) {
    rig_span inside = {0, count};
    if (start < 0)
        inside.first = rig_min(count, step == 1 ? -start : rig_divide_up(-start, step));
    if (start + (count - 1) * step >= length)
        inside.end =
            rig_max(inside.first, step == 1 ? length - start : rig_divide_up(length - start, step));
    return inside;
}

// Where the window of output `at` starts along an axis, which may be in the padding.
static inline int64_t rig_window_start(const rig_window *window, int axis, int64_t at) {
    return at * window->stride[axis] - window->pad[axis];
}

// Which of that window's taps are inside x.
static inline rig_span rig_taps_inside(const rig_tensor *x, const rig_window *window, int axis,
                                       int64_t at) {
    return rig_span_inside(rig_window_start(window, axis, at), window->dilation[axis],
                           window->size[axis], x->shape[axis]);
}

// A convolution with one input channel to a group, which is too thin for a matrix product.
rig_kernel_fn rig_run_depthwise;

#endif
