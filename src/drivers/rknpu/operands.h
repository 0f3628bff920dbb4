// Writes rows of floats into an A or a B: padded, evened out, rotated, rounded and laid out.
#ifndef RIG_DRIVERS_RKNPU_OPERANDS_H
#define RIG_DRIVERS_RKNPU_OPERANDS_H

#include "drivers/rknpu/channels.h"
#include "drivers/rknpu/npu.h"
#include "drivers/rknpu/rotation.h"

typedef struct rig_npu_rounding {
    const rig_cpu_isa *isa;
    const rig_npu_pipeline *pipeline;
    bool is_weight;
    int length;         // a multiple of 32
    int segment_length; // how much of it one run sums
} rig_npu_rounding;

static inline int rig_npu_bits_of(const rig_npu_rounding *how) {
    const rig_npu_type_info *type = &rig_npu_types[how->pipeline->type];
    return how->is_weight ? type->b_bits : type->a_bits;
}

// Returns what the codes must be multiplied by, and may overwrite `values`. Activations in two
// parts give two rows of codes, one after the other. A row that is not finite gives zeros and NaN.
float rig_npu_round(const rig_npu_rounding *how, float *values, char *out_codes);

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
    const rig_npu_channels *channels; // may be NULL
    rig_npu_outliers *outliers;       // with `channels`, one is written for each row of an A
} rig_npu_operand;

// How many bytes rig_npu_write_rows() uses, from the start of a thread's scratch.
size_t rig_npu_writing_scratch(const rig_npu_split *split);

enum { RIG_NPU_ROW_STEP = 4 };
// `first` is a multiple of RIG_NPU_ROW_STEP.
void rig_npu_write_rows(const rig_npu *npu, const rig_job *job, const rig_npu_operand *operand,
                        int64_t first, int64_t end, int thread);

#endif
