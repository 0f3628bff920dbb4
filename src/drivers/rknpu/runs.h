// Runs one matmul on each of several cores at once.
#ifndef RIG_DRIVERS_RKNPU_RUNS_H
#define RIG_DRIVERS_RKNPU_RUNS_H

#include "drivers/rknpu/npu.h"

typedef struct rig_npu_run {
    rig_npu_shape shape;
    int core;
    const rig_npu_memory *operands[RKNN_OPERANDS];
    int n_rows, n_columns; // of C that mean anything
} rig_npu_run;

// The runs are in one domain and on different cores, and their A and B have been synced. On success
// the processor can read each C. One element of each is checked, because the NPU has been known to
// succeed and write zeros.
rig_status rig_npu_run_all(rig_npu *npu, const rig_npu_run *runs, int n_runs, rig_why *why);

// spot_check.c
typedef struct rig_npu_spot_check {
    int row, column;
    double expected, slack;
} rig_npu_spot_check;

void rig_npu_predict(const rig_npu *npu, const rig_npu_run *run, rig_npu_spot_check *spot_check);
rig_status rig_npu_compare(const rig_npu *npu, const rig_npu_run *run,
                           const rig_npu_spot_check *spot_check, rig_why *why);

// trials.c. Readies a run on `core`, in the home domain. Runs that are wanted together have
// different lanes.
rig_status rig_npu_make_trial(rig_npu *npu, rig_npu_shape shape, int core, int lane,
                              rig_npu_run *out_run, rig_why *why);

// Tries every type on every core that the user allows, and drops with a warning what fails.
rig_status rig_npu_test_cores(rig_npu *npu, rig_why *why);

#endif
