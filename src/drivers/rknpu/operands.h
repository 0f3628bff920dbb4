// Writes rows of floats into an A or a B: padded, rotated, rounded and laid out.
#ifndef RIG_DRIVERS_RKNPU_OPERANDS_H
#define RIG_DRIVERS_RKNPU_OPERANDS_H

#include "cpu/job.h"
#include "drivers/rknpu/npu.h"
#include "drivers/rknpu/rotation.h"
#include "drivers/rknpu/split.h"

// Gives a row's `length` floats. `out` is the start of the thread's scratch.
typedef void rig_npu_read_fn(const void *source, int64_t row, float *out, int thread);

typedef struct rig_npu_operand {
    const rig_npu_split *split;
    const rig_npu_rotation *rotation; // may be NULL
    int m;                            // 0 for a B
    char *segments[RIG_NPU_MOST_SEGMENTS];
    float *scales;  // one is written for each row
    int64_t n_rows; // any beyond are zeros, and are not read
    rig_npu_read_fn *read;
    const void *source;
} rig_npu_operand;

// How many bytes rig_npu_write_rows() uses, from the start of a thread's scratch.
size_t rig_npu_writing_scratch(const rig_npu_split *split);

enum { RIG_NPU_ROW_STEP = 4 };
// `first` is a multiple of RIG_NPU_ROW_STEP.
void rig_npu_write_rows(const rig_npu *npu, const rig_job *job, const rig_npu_operand *operand,
                        int64_t first, int64_t end, int thread);

#endif
