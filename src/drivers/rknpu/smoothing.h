// Divides each column of weights by a gain that evens out their sizes, and multiplies its
// activations by the same.
//
// Rounding a rotated row errs in proportion to its length, which one outlier can set. Once the
// columns are of like sizes, a channel adds to that length about what it adds to the result.
#ifndef RIG_DRIVERS_RKNPU_SMOOTHING_H
#define RIG_DRIVERS_RKNPU_SMOOTHING_H

#include "cpu/job.h"

// One for each column of each matrix. It is 0 for a column of zeros.
void rig_npu_find_gains(const rig_job *job, const rig_tensor *w, float *out_gains);
void rig_npu_smooth(const float *restrict gains, bool is_weight, float *restrict values,
                    int64_t count);

#endif
