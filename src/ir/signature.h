#ifndef RIG_IR_SIGNATURE_H
#define RIG_IR_SIGNATURE_H

#include "ir/graph.h"

// A hash of a graph's topology and size class: everything but names, sizes, addresses and scalars.
// Graphs with one signature number their values and tensors alike, so one plan can be bound to any.
uint64_t rig_graph_signature(const rig_graph *graph);

#endif
