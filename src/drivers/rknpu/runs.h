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

// Lanes are made before any run, so that a lack of memory is not taken for a faulty core.
rig_status rig_npu_make_lanes(rig_npu *npu, rig_why *why);
void rig_npu_stop_lanes(rig_npu *npu);

// The runs are in one domain and on different cores, and their A and B have been synced. On success
// the processor can read each C. One element of each is checked, because the NPU has been known to
// succeed and write zeros.
rig_status rig_npu_run_all(rig_npu *npu, const rig_npu_run *runs, int n_runs, rig_why *why);
// After a single run: true if it was submitted and did not finish, as against being wrong.
bool rig_npu_last_run_failed(const rig_npu *npu);

#endif
