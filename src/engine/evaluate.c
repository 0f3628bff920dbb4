#include "engine/evaluate.h"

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

// Again for as long as binding makes the device take back its word on some node.
static rig_status settle(rig_session *session, const rig_graph *graph, uint64_t uid,
                         rig_plan **out_plan, rig_why *why) {
    rig_status status;
    do {
        *out_plan = NULL;
        status = find_and_bind(session, graph, uid, out_plan, why);
    } while (status == RIG_UNSUPPORTED && *out_plan &&
             !rig_plan_resize(*out_plan, &session->target, graph));
    return status;
}

rig_status rig_plan_for(rig_session *session, const rig_graph *graph, uint64_t uid,
                        rig_plan **out_plan, rig_why *why) {
    rig_plan *plan, *again = NULL;
    rig_status status = settle(session, graph, uid, &plan, why);
    if (status == RIG_NO_MEMORY && !(plan && rig_plan_needs_refused_arena(plan, session))) {
        rig_session_trim(session);
        status = settle(session, graph, uid, &again, why);
    }
    if (plan || again)
        *out_plan = again ? again : plan;
    return status;
}
