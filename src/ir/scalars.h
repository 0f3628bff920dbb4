// Scalars: the numbers in a graph's expressions, and its floating-point parameters. A plan is given
// new ones at each binding, as it is given sizes.
//
// While the passes run, each carries a tag that says which scalar of the original graph it is: a
// number in its term's `a` and `b`, and parameters in their last word. Moving a term or a node's
// parameters therefore needs no care. A scalar that loses its tag, as one does that a pass has
// calculated with, is fixed, and the plan then suits only graphs that have the same value.
#ifndef RIG_IR_SCALARS_H
#define RIG_IR_SCALARS_H

#include "ir/graph.h"

// A bit for each word of an op's parameters that is a float.
uint32_t rig_float_params(rig_op op);

// Before the first pass, and after the last. Memory that runs out shows in the graph's arena.
void rig_tag_scalars(rig_graph *graph);
void rig_locate_scalars(rig_graph *graph);

// For whatever may depend on the values of a node's scalars.
void rig_fix_scalars(rig_graph *graph, const rig_node *node);

// True if the nodes have the same op, parameters and terms, tags aside.
bool rig_same_operation(const rig_node *a, const rig_node *b);
// Makes it a condition of every later binding that two such nodes stay the same.
void rig_tie_scalars(rig_graph *graph, const rig_node *kept, const rig_node *dropped);

// `source` has the signature that `compiled` began with. The second says whether any has changed.
bool rig_scalars_suit(const rig_graph *compiled, const rig_graph *source);
bool rig_bind_scalars(rig_graph *compiled, const rig_graph *source);

#endif
