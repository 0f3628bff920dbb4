// What a plan would cost, without running it.
#ifndef RIG_DIAGNOSTICS_EXPLAIN_ESTIMATE_H
#define RIG_DIAGNOSTICS_EXPLAIN_ESTIMATE_H

#include "diagnostics/explain/record.h"
#include "runtime/plan.h"

#include <math.h>

// A driver may quote any number at all.
static inline double rig_sane_seconds(double seconds) {
    return seconds > 0 ? fmin(seconds, 1e3) : 0;
}

// Where the node is placed: the device's quote, or without one what the CPU would take.
double rig_modelled_seconds(const rig_target *target, const rig_node *node, bool *out_is_quoted);

// False if memory ran out.
bool rig_estimate_plan(const rig_plan *plan, const rig_target *target, rig_estimate *out_estimate);

#endif
