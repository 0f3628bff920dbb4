#include "runtime/cost_model.h"

#include "ir/ops.h"

#include <math.h>

// A modest CPU, unless the driver knows better. Fixed, so that a graph is always placed alike.
static const double usual_operations_per_second = 1e11, usual_bytes_per_second = 2e10;

double rig_seconds_on_cpu(const rig_device *device, const rig_node *node) {
    if (node->op == RIG_OP_REORDER && node->dst->value == node->src[0]->value)
        return 0; // the rows are nearly always in their places already
    double operations = device->shared_cpu.cpu_operations_per_second;
    double bytes = device->shared_cpu.cpu_bytes_per_second;
    return fmax(rig_node_operations(node) /
                    (operations > 0 ? operations : usual_operations_per_second),
                rig_node_traffic(node) / (bytes > 0 ? bytes : usual_bytes_per_second));
}

double rig_speed_up(const rig_target *target, const rig_node *node, const rig_offer *offer) {
    const rig_device *device = target->devices[RIG_ON_DEVICE];
    if (target->options.place_all || device->info.own_memory || offer->seconds <= 0)
        return 0;
    return rig_seconds_on_cpu(device, node) / offer->seconds;
}
