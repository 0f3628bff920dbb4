// Memory that the application has lent us, and reads and writes between graphs without telling us.
#ifndef RIG_RUNTIME_LENT_H
#define RIG_RUNTIME_LENT_H

#include "runtime/plan.h"

// Sets plan->uses_lent_memory. Call it before the two functions below.
void rig_plan_find_lent(rig_plan *plan);

// Drops what was packed, uploaded or folded from any of the plan's constants that has been
// rewritten, which advances the device's epoch.
void rig_plan_check_lent(const rig_plan *plan);

// After a run: brings its results to the host, and stops trusting the device's mirror.
rig_status rig_plan_return_lent(const rig_plan *plan, rig_why *why);

#endif
