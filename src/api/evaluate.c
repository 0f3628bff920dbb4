#include "api/evaluate.h"

#include "ir/signature.h"
#include "passes/passes.h"
#include "runtime/bind.h"

static rig_status find_and_bind(rig_session *session, const rig_graph *graph, uint64_t uid,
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

rig_status rig_plan_for(rig_session *session, const rig_graph *graph, uint64_t uid,
                        rig_plan **out_plan, rig_why *why) {
    rig_status status;
    rig_plan *plan;
    do { // again for as long as binding makes the device take back its word on some node
        plan = NULL;
        status = find_and_bind(session, graph, uid, &plan, why);
    } while (status == RIG_UNSUPPORTED && plan && !rig_plan_resize(plan, &session->target, graph));
    if (plan)
        *out_plan = plan;
    return status;
}
