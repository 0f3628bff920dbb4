// Whether work can change its order.
//
// Counting uses is not enough. ggml gives a dead tensor's bytes to a later one, and attention reads
// a view of the cache rather than the node that filled it, so dependencies are between byte ranges.
// Those change with each binding; a `true` from here has recorded what it assumed about them.
#ifndef RIG_PASSES_HAZARDS_H
#define RIG_PASSES_HAZARDS_H

#include "ir/graph.h"

// Passes look no further than this many nodes, which keeps compiling linear.
#define RIG_MOTION_LIMIT 64

// True if `writer` stores to nothing that `reader` reads, apart from the value `except`. If they
// are one node, it may update its state in place, but its results must be apart from one another.
bool rig_leaves_reads_alone(rig_graph *graph, const rig_node *writer, const rig_node *reader,
                            const rig_value *except, rig_why *why);

// True if the two give the same results in either order, or at once. `except` is as above.
bool rig_are_independent(rig_graph *graph, const rig_node *a, const rig_node *b,
                         const rig_value *except, rig_why *why);

// True if `node` is independent of every node at positions [first, end). Those may be NULL.
bool rig_can_pass(rig_graph *graph, const rig_node *node, int first, int end, rig_why *why);

// Predicates for rig_assume().
rig_predicate rig_is_same_view;   // the same elements in the same places
rig_predicate rig_is_same_stream; // the same elements in the same order, whatever the shapes
rig_predicate rig_has_same_shape;

#endif
