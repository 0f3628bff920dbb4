// Rounds a row of floats to the NPU's codes, with one scale for the row.
#ifndef RIG_DRIVERS_RKNPU_ROUNDING_H
#define RIG_DRIVERS_RKNPU_ROUNDING_H

#include "cpu/isa.h"
#include "drivers/rknpu/pipelines.h"

// An int4 matmul sums in 16 bits. Over this many elements an ordinary row of weights just fits,
// whatever the activations.
enum { RIG_NPU_LONGEST_INT4_SUM = 2048 };

typedef struct rig_npu_rounding {
    const rig_cpu_isa *isa;
    const rig_npu_pipeline *pipeline;
    bool is_weight;
    int length;         // a multiple of 32
    int segment_length; // how much of it one run sums
} rig_npu_rounding;

// Returns what the codes must be multiplied by, and may overwrite `values`. Activations in two
// parts give two rows of codes, one after the other. A row that is not finite gives zeros and NaN.
float rig_npu_round(const rig_npu_rounding *how, float *values, char *out_codes);

#endif
