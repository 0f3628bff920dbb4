// What work costs on the CPU, for comparing with a device's offers.
#ifndef RIG_RUNTIME_COST_MODEL_H
#define RIG_RUNTIME_COST_MODEL_H

#include "runtime/plan.h"

double rig_seconds_on_cpu(const rig_device *device, const rig_node *node);

// How many times faster than the CPU the device offers to be; 0 if that alone does not place the
// node, as where changing sides costs copies.
double rig_speed_up(const rig_target *target, const rig_node *node, const rig_offer *offer);

#endif
