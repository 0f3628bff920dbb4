#ifndef RIG_RUNTIME_EXECUTE_H
#define RIG_RUNTIME_EXECUTE_H

#include "runtime/session.h"

// Runs a bound plan. After a failure, whatever the graph writes is undefined.
rig_status rig_plan_execute(rig_plan *plan, rig_session *session, rig_why *why);

rig_status rig_step_run(const rig_plan *plan, rig_session *session, const rig_step *step,
                        rig_why *why);

#endif
