// Which nodes the NPU takes, through which pipeline, and why.
#ifndef RIG_DRIVERS_RKNPU_OFFERS_H
#define RIG_DRIVERS_RKNPU_OFFERS_H

#include "drivers/rknpu/npu.h"

bool rig_npu_accept(const rig_npu *npu, const rig_node *node, rig_offer *offer, rig_why *why);
const rig_npu_pipeline *rig_npu_pipeline_for_layout(uint32_t layout);
void rig_npu_describe(const rig_npu *npu, const rig_node *node, rig_choices *choices);

#endif
