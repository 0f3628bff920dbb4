// Computes one element of a run on the processor, from the very bytes that the NPU reads.
#ifndef RIG_DRIVERS_RKNPU_SPOT_CHECK_H
#define RIG_DRIVERS_RKNPU_SPOT_CHECK_H

#include "drivers/rknpu/runs.h"

typedef struct rig_npu_spot_check {
    int row, column;
    double expected, slack;
} rig_npu_spot_check;

void rig_npu_predict(const rig_npu *npu, const rig_npu_run *run, rig_npu_spot_check *spot_check);
rig_status rig_npu_compare(const rig_npu *npu, const rig_npu_run *run,
                           const rig_npu_spot_check *spot_check, rig_why *why);

#endif
