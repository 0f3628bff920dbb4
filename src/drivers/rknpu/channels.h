// What is done about a matrix's unusual channels, or columns.
//
// Rounding a rotated row errs in proportion to its length, which one outlier can set. So:
// - a mean row that is large is taken out of the weights, and its product added afterwards;
// - each column is divided by a gain that evens out their sizes, and its activations multiplied;
// - the few largest columns are also kept in F16. An activation that stands out in one of them goes
//   round the NPU. In real models the massive ones meet the largest weights.
#ifndef RIG_DRIVERS_RKNPU_CHANNELS_H
#define RIG_DRIVERS_RKNPU_CHANNELS_H

#include "cpu/job.h"
#include "drivers/rknpu/split.h"

enum { RIG_NPU_MOST_EXACT = 16 };

typedef struct rig_npu_channels {
    float *gains, *means; // as long as a padded row; a gain is 0 for a column that is all its mean
    bool is_centred;
    int n_exact, exact[RIG_NPU_MOST_EXACT];
    float peaks[RIG_NPU_MOST_EXACT]; // what each exact column is divided by
    uint16_t *columns;               // [n_exact][padded_width]
} rig_npu_channels;

// choosing_channels.c. One for each matrix of `w`, with the columns still to be filled. For free();
// NULL if memory ran out.
rig_npu_channels *rig_npu_choose_channels(const rig_job *job, const rig_tensor *w,
                                          const rig_npu_split *split);

// The part of a row of activations that the processor multiplies.
typedef struct rig_npu_outliers {
    float with_means, values[RIG_NPU_MOST_EXACT];
} rig_npu_outliers;

// Both take a padded row.
void rig_npu_even_out_weights(const rig_npu_channels *channels, const rig_npu_split *split,
                              int64_t row, float *restrict values);
void rig_npu_even_out_activations(const rig_npu_channels *channels, const rig_npu_split *split,
                                  float *restrict values, rig_npu_outliers *out_outliers);

// Adds the outliers' products to a block of sums, which is at most RIG_REGISTER_LENGTH wide.
void rig_npu_add_outliers(const rig_cpu_isa *isa, const rig_npu_channels *channels,
                          const rig_npu_split *split, const rig_npu_outliers *outliers,
                          rig_tile block, float *sums, int64_t pitch);

#endif
