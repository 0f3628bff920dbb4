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

// ---- lent.c: memory that the application reads and writes between graphs without telling us -----

// Drops what was packed, uploaded or folded from any of the plan's constants that has been
// rewritten, which advances the device's epoch. Sets plan->uses_lent_memory.
void rig_plan_check_lent(rig_plan *plan);

// After a run: brings its results to the host, and stops trusting the device's mirror.
rig_status rig_plan_return_lent(const rig_plan *plan, rig_why *why);

// ---- textures.c: one for each slot of RIG_TEXTURE_SPACE, large enough for all its values --------

// False if the plan's present sizes need a texture that the device cannot make.
bool rig_textures_still_fit(const rig_plan *plan, const rig_target *target);

// Makes the textures that are missing, and replaces those that are now too small.
rig_status rig_reserve_textures(rig_plan *plan, const rig_target *target, rig_why *why);
void *rig_texture_of(const rig_plan *plan, const rig_value *value);
void rig_free_textures(rig_plan *plan, const rig_target *target);

// ---- folded.c: the constants that plans compute from weights ------------------------------------

// Gives every folded value its memory, and says whether rig_plan_fold() must fill any.
rig_status rig_plan_house_folded(rig_plan *plan, rig_session *session, bool *out_must_fold,
                                 rig_why *why);
// Runs the plan's first step, which must be bound.
rig_status rig_plan_fold(rig_plan *plan, rig_session *session, rig_why *why);

// Frees those that no other plan uses. The plan must then be bound again.
void rig_plan_forget_folded(rig_plan *plan, rig_session *session);

#endif
