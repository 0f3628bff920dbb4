// Gives a map or a copy the longest rows that it can have.
#ifndef RIG_DRIVERS_CPU_AXES_H
#define RIG_DRIVERS_CPU_AXES_H

#include "cpu/job.h"

typedef struct rig_simplified {
    rig_node node;
    rig_tensor tensors[RIG_MAX_ARGS + 2]; // dst first
    int n_tensors;
    bool is_transposed; // an operand's elements are next to one another along axis 1
} rig_simplified;

// A node that does the same, which is either `node` or is kept in `room`.
const rig_node *rig_simplify_axes(const rig_node *node, rig_simplified *room);

// A transposed operand is read in narrow tiles, so that each cache line serves many rows.
static inline int64_t rig_tile_width_for(const rig_simplified *s) {
    return s->is_transposed ? RIG_CHUNK : 16 * RIG_REGISTER_LENGTH;
}

#endif
