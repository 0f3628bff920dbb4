// Gives a map or a copy the longest rows that it can have.
#ifndef RIG_DRIVERS_CPU_AXES_H
#define RIG_DRIVERS_CPU_AXES_H

#include "cpu/job.h"

typedef struct rig_simplified {
    rig_node node;
    rig_tensor tensors[RIG_MAX_ARGS + 2]; // dst first
    int n_tensors;
    // An operand's elements are next to one another along axis 1, so it is best read in narrow
    // tiles, in which each cache line serves many rows.
    bool is_transposed;
} rig_simplified;

// A node that does the same, which is either `node` or is kept in `room`.
const rig_node *rig_simplify_axes(const rig_node *node, rig_simplified *room);

#endif
