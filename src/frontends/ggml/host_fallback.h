// The `host` device, which hands opaque nodes back to the host's own backends.
#ifndef RIG_FRONTENDS_GGML_HOST_FALLBACK_H
#define RIG_FRONTENDS_GGML_HOST_FALLBACK_H

#include "frontends/ggml/engines.h"
#include "runtime/session.h"

typedef struct rig_host_fallback {
    rig_engines engines;
    // The graph being bound or run, whose nodes the opaque ones stand for.
    const ggml_graph *graph;
} rig_host_fallback;

// The device borrows `fallback`, which starts zeroed.
rig_status rig_host_fallback_open(rig_host_fallback *fallback, rig_device **out_device,
                                  rig_why *why);

// What the host is given in place of a bound opaque node.
void rig_host_fallback_stand_in(const rig_host_fallback *self, const rig_node *node,
                                rig_stand_in *out);

// ---- host_pool.c --------------------------------------------------------------------------------

// False where the host's threads would spin while another device works, or a step is watched.
bool rig_host_pool_suits(const rig_plan *plan, const rig_session *session);

// In place of rig_plan_execute(). The engines must have been started.
rig_status rig_host_pool_execute(rig_host_fallback *fallback, rig_plan *plan, rig_session *session,
                                 rig_why *why);

#endif
