// Runs a plan that hands nodes back as a few long graphs of the host's, in which each of our steps
// is a node. Starting the host's threads for every step instead would cost more than stock spends
// on all that lies between its matmuls.
#ifndef RIG_GGML_RELAY_H
#define RIG_GGML_RELAY_H

#include "ggml/handback.h"
#include "runtime/session.h"

// False where the host's threads would spin while another device works, or a step is watched.
bool rig_relay_suits(const rig_plan *plan, const rig_session *session);

// In place of rig_plan_execute(). The engines must have been started.
rig_status rig_relay_execute(rig_handback *handback, rig_plan *plan, rig_session *session,
                             rig_why *why);

#endif
