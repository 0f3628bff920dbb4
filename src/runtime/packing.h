// Has drivers pack the weights that they asked to.
#ifndef RIG_RUNTIME_PACKING_H
#define RIG_RUNTIME_PACKING_H

#include "runtime/session.h"

// Sets node->packed and its layout. Each binding zeroes size_to_pack, then calls this in order.
rig_status rig_pack_weight(const rig_plan *plan, rig_session *session, rig_device *device,
                           rig_node *node, rig_why *why);

#endif
