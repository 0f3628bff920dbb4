// Rearranges a node's axes, so that its tiles are large.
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

// A node that does the same, which is either `node` or is kept in `s`.
const rig_node *rig_simplify_axes(const rig_node *node, rig_simplified *s);

// The node's epilogue and store with axes 1 and 2 exchanged, for tiles whose rows lie along axis 2.
// NULL if its dst has another shape than its result.
const rig_node *rig_epilogue_along_axis_2(const rig_node *node, rig_simplified *s);

#endif
