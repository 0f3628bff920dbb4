// What a driver would gain from each thing that it lacks. This runs in the plugin, and compiles the
// host's graph again for a device that is supposed to have more.
#ifndef RIG_DIAGNOSTICS_EXPLAIN_FORECAST_H
#define RIG_DIAGNOSTICS_EXPLAIN_FORECAST_H

#include "diagnostics/explain/record.h"
#include "runtime/plan.h"

// By the number of a rig_origin.
typedef struct rig_hosts_nodes {
    const rig_seen_tensor *const *tensors;
    rig_seen_cover *covers;
    int count;
} rig_hosts_nodes;

// `changes` is the list of --what-if, or NULL. Also sets each cover's `would_be_on_device`. The
// forecast arrives zeroed, and is not marked as made if memory runs out.
void rig_make_forecast(const rig_graph *graph, const rig_target *target, const char *changes,
                       rig_hosts_nodes nodes, rig_forecast *out_forecast);

#endif
