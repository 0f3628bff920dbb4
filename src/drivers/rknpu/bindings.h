// Contexts that belong to one piece of a weight, which then stays bound. Binding takes about as
// long as reading the piece twice. Each serves either full tiles or single rows; other heights, and
// experts, share the cache's contexts.
#ifndef RIG_DRIVERS_RKNPU_BINDINGS_H
#define RIG_DRIVERS_RKNPU_BINDINGS_H

#include "drivers/rknpu/runs.h"
#include "drivers/rknpu/weights.h"

// Whether runs of `m` rows on such a matrix can come to have them.
bool rig_npu_can_stay_bound(const rig_npu *npu, const rig_npu_split *split, int m);

// For free(). NULL if the weight is to have none.
struct rig_npu_binding *rig_npu_new_bindings(const rig_npu_weight *weight);
// The context for a run of that piece, which is made once it would pay. NULL for a shared one.
rig_npu_context *rig_npu_own_context(const rig_npu_weight *weight, int piece,
                                     const rig_npu_run *run);

void rig_npu_unbind(const rig_npu_weight *weight);
// Frees them all for good, for the room that they take. False if there were none.
bool rig_npu_unbind_all(rig_npu *npu);

#endif
