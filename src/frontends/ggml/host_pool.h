// Runs a plan that hands nodes back as a few long graphs of the host's, in which each of our steps
// is a node. Starting the host's threads for every step instead would cost more than stock spends
// on all that lies between its matmuls.
#ifndef RIG_FRONTENDS_GGML_HOST_POOL_H
#define RIG_FRONTENDS_GGML_HOST_POOL_H

#include "frontends/ggml/host_fallback.h"
#include "runtime/session.h"

// False where the host's threads would spin while another device works, or a step is watched.
bool rig_host_pool_suits(const rig_plan *plan, const rig_session *session);

// In place of rig_plan_execute(). The engines must have been started.
rig_status rig_host_pool_execute(rig_host_fallback *fallback, rig_plan *plan, rig_session *session,
                                 rig_why *why);

#endif
