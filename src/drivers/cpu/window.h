// Reading an image through a sliding window.
#ifndef RIG_DRIVERS_CPU_WINDOW_H
#define RIG_DRIVERS_CPU_WINDOW_H

#include "drivers/cpu/ops.h"

// Reads `count` elements of a row, `step` apart from `column` on. Those outside x are `padding`.
void rig_read_padded(const rig_job *job, const rig_tensor *x, rig_row row, int64_t column,
                     int64_t step, int64_t count, float padding, float *out);

// Tap (kx, ky) for `count` outputs from column `ox` on. `row` has the output's row, and x's
// channel and batch.
static inline void rig_read_tap(const rig_job *job, const rig_tensor *x, const rig_window *window,
                                int64_t kx, int64_t ky, rig_row row, int64_t ox, int64_t count,
                                float padding, float *out) {
    row.i = row.i * window->stride[1] - window->pad[1] + ky * window->dilation[1];
    rig_read_padded(job, x, row, ox * window->stride[0] - window->pad[0] + kx * window->dilation[0],
                    window->stride[0], count, padding, out);
}

// A convolution with one input channel to a group, which is too thin for a matrix product.
rig_kernel_fn rig_run_depthwise;

#endif
