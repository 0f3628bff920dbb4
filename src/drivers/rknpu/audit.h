// Computes one element of a run on the processor, from the very bytes that the NPU reads.
#ifndef RIG_DRIVERS_RKNPU_AUDIT_H
#define RIG_DRIVERS_RKNPU_AUDIT_H

#include "drivers/rknpu/runs.h"

typedef struct rig_npu_audit {
    int row, column;
    double expected, slack;
} rig_npu_audit;

void rig_npu_predict(const rig_npu *npu, const rig_npu_run *run, rig_npu_audit *audit);
rig_status rig_npu_compare(const rig_npu *npu, const rig_npu_run *run, const rig_npu_audit *audit,
                           rig_why *why);

#endif
