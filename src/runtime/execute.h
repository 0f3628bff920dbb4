#ifndef RIG_RUNTIME_EXECUTE_H
#define RIG_RUNTIME_EXECUTE_H

#include "runtime/session.h"

// Runs a bound plan. After a failure, whatever the graph writes is undefined.
rig_status rig_plan_execute(rig_plan *plan, rig_session *session, rig_why *why);

// The parts of running a plan, for a caller that takes the steps by itself. A NULL `team` means our
// own threads.
void rig_plan_begin(rig_plan *plan, rig_session *session, const rig_team *team);
rig_status rig_step_run(const rig_plan *plan, rig_session *session, const rig_step *step,
                        rig_why *why);
// Counts a step in the report when it was run by other means than rig_step_run().
void rig_step_count(rig_session *session, const rig_step *step, rig_work given_back);
void rig_plan_end(rig_session *session);

#endif
