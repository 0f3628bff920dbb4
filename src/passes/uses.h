// Who writes and who reads each value.
#ifndef RIG_PASSES_USES_H
#define RIG_PASSES_USES_H

#include "passes/passes.h"

typedef struct rig_uses {
    // A write to anything but a node's dst counts twice, so a sole writer's dst is this value.
    int n_writers;
    int writer;  // the position of the last
    int n_reads; // one for each operand of each node
} rig_uses;

// Indexed by value id, in the pass's scratch memory. NULL if that ran out.
rig_uses *rig_find_uses(rig_compilation *unit);

// Adds `change` to the count of each read that `node` makes.
void rig_count_reads(rig_uses *uses, const rig_node *node, int change);

#endif
