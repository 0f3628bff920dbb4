// The `host` device, which hands opaque nodes back to the host's own backends.
#ifndef RIG_GGML_HANDBACK_H
#define RIG_GGML_HANDBACK_H

#include "ggml/engines.h"
#include "runtime/device.h"

typedef struct rig_handback {
    rig_engines engines;
    // The graph being bound or run, whose nodes the opaque ones stand for.
    const ggml_graph *graph;
} rig_handback;

// The device borrows `handback`, which starts zeroed.
rig_status rig_handback_open(rig_handback *handback, rig_device **out_device, rig_why *why);

// What the host is given in place of a bound opaque node.
void rig_handback_stand_in(const rig_handback *self, const rig_node *node, rig_stand_in *out);

#endif
