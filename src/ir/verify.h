// The rules of the IR. Drivers rely on every one of them.
#ifndef RIG_IR_VERIFY_H
#define RIG_IR_VERIFY_H

#include "ir/graph.h"

// Limits that keep all index arithmetic well inside 64 bits.
#define RIG_MAX_LENGTH INT32_MAX
#define RIG_MAX_BYTES ((int64_t)1 << 44)

// Checks that an array of this type and shape can exist.
bool rig_verify_shape(rig_type type, const int64_t shape[RIG_RANK], rig_why *why);

// Checks that a tensor is aligned and lies within its value.
bool rig_verify_tensor(const rig_tensor *tensor, rig_why *why);

// Checks sources and parameters, and turns `shape` from what was asked for into the result's.
bool rig_infer_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why);

// Checks all three steps of one node, given that its tensors are valid.
bool rig_verify_node(const rig_node *node, rig_why *why);

// Checks every tensor and node, and that nothing is read before it is written.
rig_status rig_verify_graph(const rig_graph *graph, rig_why *why);

// Checks that a node does not store over what it reads, except as node.h allows. Views with gaps
// may interleave, and scatters depend on their data, so those pass.
bool rig_verify_overwrites(const rig_node *node, rig_why *why);

// True if rows of `result` are whole blocks of `dst`, so that each can be stored by itself.
bool rig_stores_whole_blocks(const rig_tensor *result, const rig_tensor *dst);

#endif
