// Pointing a compiled plan at new sizes and addresses.
#ifndef RIG_RUNTIME_BIND_H
#define RIG_RUNTIME_BIND_H

#include "runtime/session.h"

// Gives the plan the sizes, places and scalars of `graph`, which has the plan's signature. Returns
// whether the plan is right for them. Either way it may no longer be bound.
bool rig_plan_resize(rig_plan *plan, const rig_target *target, const rig_graph *graph);

// Finds memory for every tensor and readies the drivers. `uid` names the graph as it now stands,
// for rig_session_bound_plan(); 0 if it has no such name.
rig_status rig_plan_bind(rig_plan *plan, rig_session *session, uint64_t uid, rig_why *why);

// Gives back what the drivers prepared.
void rig_plan_release(rig_plan *plan, const rig_target *target);

// The arena that the plan needed when it was last bound, even if that binding failed.
static inline size_t rig_arena_size(const rig_plan *plan, rig_space space) {
    return plan->slots[space].offsets[plan->slots[space].count];
}

static inline bool rig_plan_needs_refused_arena(const rig_plan *plan, const rig_session *session) {
    return session->refused_arena_size > 0 &&
           rig_arena_size(plan, RIG_DEVICE_SPACE) >= session->refused_arena_size;
}

// Where a private value is in each space, once bound.
static inline size_t rig_slot_offset(const rig_plan *plan, rig_space space,
                                     const rig_value *value) {
    return plan->slots[space].offsets[plan->slots[space].of_value[value->id]];
}

#endif
