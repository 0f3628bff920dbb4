// From a graph to a plan that is ready to run: the step that both the plugin and programs take.
#ifndef RIG_ENGINE_EVALUATE_H
#define RIG_ENGINE_EVALUATE_H

#include "runtime/session.h"

// Binds a cached plan to `graph`, compiling one first if none fits. The session owns the plan.
// `uid` is as for rig_plan_bind(). If memory runs out, the session is trimmed and it tries again.
// After a failure *out_plan is the plan that could not be bound, or is left alone if there is none.
rig_status rig_plan_for(rig_session *session, const rig_graph *graph, uint64_t uid,
                        rig_plan **out_plan, rig_why *why);

#endif
