#include "api/evaluate.h"

#include "ir/signature.h"
#include "passes/passes.h"
#include "runtime/bind.h"

rig_status rig_plan_for(rig_session *session, const rig_graph *graph, uint64_t uid,
                        rig_plan **out_plan, rig_why *why) {
    uint64_t signature = rig_graph_signature(graph);
    rig_plan *plan = rig_session_matching_plan(session, graph, signature);
    if (!plan) {
        RIG_TRY(rig_compile(graph, &session->target, &plan, why));
        rig_counter_add(rig_counter_named(RIG_COUNT_TOTALS, "compiles"), 1);
        plan->signature = signature;
        rig_session_adopt(session, plan);
    }
    *out_plan = plan;
    return rig_plan_bind(plan, session, uid, why);
}
