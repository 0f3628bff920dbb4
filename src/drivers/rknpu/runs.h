// Matmuls on the NPU, which the lanes bind, run and check.
#ifndef RIG_DRIVERS_RKNPU_RUNS_H
#define RIG_DRIVERS_RKNPU_RUNS_H

#include "drivers/rknpu/npu.h"

typedef struct rig_npu_run {
    rig_npu_task task; // first, so that a pointer to it is one to the whole
    rig_npu *npu;
    uint64_t number;

    rig_npu_shape shape;
    int place;                // consecutive places take turns among the cores
    rig_npu_context *context; // NULL for a shared one
    const rig_npu_memory *operands[RKNN_OPERANDS];
    int n_rows, n_columns; // of C that mean anything
} rig_npu_run;

static inline int rig_npu_core_at(const rig_npu *npu, int place) {
    return npu->cores[place % npu->n_cores];
}

static inline int rig_npu_lane_at(const rig_npu *npu, int place) {
    return place % (RIG_NPU_LANES_PER_CORE * npu->n_cores);
}

// A and B have been sent. The run and its operands must be left alone until it has been awaited, or
// the lanes drained.
rig_status rig_npu_submit(rig_npu *npu, rig_npu_run *run, rig_why *why);
// On success the processor can read each C. One element of each has been checked, because the NPU
// has been known to succeed and write zeros. If any run has failed, the lanes are drained.
rig_status rig_npu_await(rig_npu *npu, const rig_npu_run *runs, int n_runs, rig_why *why);
// On failure the lanes are drained.
rig_status rig_npu_submit_all(rig_npu *npu, rig_npu_run *runs, int n_runs, rig_why *why);

// spot_check.c
typedef struct rig_npu_spot_check {
    int row, column;
    double expected, slack;
} rig_npu_spot_check;

void rig_npu_predict(const rig_npu *npu, const rig_npu_run *run, rig_npu_spot_check *spot_check);
rig_status rig_npu_compare(const rig_npu *npu, const rig_npu_run *run,
                           const rig_npu_spot_check *spot_check, rig_why *why);

// trials.c. Readies a run in the home domain, for which it takes three buffers.
rig_status rig_npu_make_trial(rig_npu *npu, rig_npu_shape shape, int place, rig_npu_run *out_run,
                              rig_why *why);

// Tries every type on every core that the user allows, and drops with a warning what fails.
rig_status rig_npu_test_cores(rig_npu *npu, rig_why *why);

#endif
