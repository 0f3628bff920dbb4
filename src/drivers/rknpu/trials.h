// Matmuls of made-up operands, for the start-up tests and for timing.
#ifndef RIG_DRIVERS_RKNPU_TRIALS_H
#define RIG_DRIVERS_RKNPU_TRIALS_H

#include "drivers/rknpu/runs.h"

// Readies a run on `core`, in the home domain. Runs that are wanted together have different lanes.
rig_status rig_npu_make_trial(rig_npu *npu, rig_npu_shape shape, int core, int lane,
                              rig_npu_run *out_run, rig_why *why);

// Tries every type on every core that the user allows, and drops with a warning what fails.
rig_status rig_npu_test_cores(rig_npu *npu, rig_why *why);

#endif
