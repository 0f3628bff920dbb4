// The constants that plans compute from weights. A session keeps each once, however many of its
// plans use it, and computes it again when one of those weights is rewritten.
#ifndef RIG_RUNTIME_FOLDED_H
#define RIG_RUNTIME_FOLDED_H

#include "runtime/session.h"

// Gives every folded value its memory, and says whether rig_plan_fold() must fill any.
rig_status rig_plan_house_folded(rig_plan *plan, rig_session *session, bool *out_must_fold,
                                 rig_why *why);
// Runs the plan's first step, which must be bound.
rig_status rig_plan_fold(rig_plan *plan, rig_session *session, rig_why *why);

// Frees those that no other plan uses. The plan must then be bound again.
void rig_plan_forget_folded(rig_plan *plan, rig_session *session);

#endif
