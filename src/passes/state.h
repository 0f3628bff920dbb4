// What the two halves of the state pass share.
#ifndef RIG_PASSES_STATE_H
#define RIG_PASSES_STATE_H

#include "passes/uses.h"

// One op with a state, as the pass works on it. Nodes that it takes out become NULL in the graph.
typedef struct rig_stateful {
    rig_compilation *unit;
    rig_graph *graph;
    const rig_uses *uses; // as they were before the pass
    int at;
} rig_stateful;

static inline bool rig_is_plain(const rig_node *node, rig_op op) {
    return node && node->op == op && node->n_terms == 0 && !node->rows &&
           node->src[0]->type == RIG_TYPE_F32 && node->dst->type == RIG_TYPE_F32;
}

// True if nobody outside the graph can read the value that `tensor` is in.
bool rig_is_unseen(const rig_stateful *s, const rig_tensor *tensor, rig_why *why);

// As rig_can_pass(), for any distance, and as if the nodes at the positions in `without`, which
// ends with -1, were gone.
bool rig_can_pass_others(const rig_stateful *s, const rig_node *node, int first, int end,
                         const int *without, rig_why *why);

// Takes those nodes out, and makes `heir` stand for them.
void rig_absorb_nodes(const rig_stateful *s, rig_node *heir, const int *positions);

// True unless the device would lose `old` by the change to `fresh`.
bool rig_device_keeps(const rig_stateful *s, const rig_node *old, const rig_node *fresh,
                      rig_why *why);

// For an op that stores its new state in a cache, and whose old one was gathered from there.
bool rig_drop_gather(rig_stateful *s, rig_why *why);

#endif
