#ifndef RIG_IR_PRINT_H
#define RIG_IR_PRINT_H

#include "ir/graph.h"

// As rig_graph_print(). With `place_names`, indexed by rig_place, each node gets a comment saying
// where it runs and why.
char *rig_print_placed(const rig_graph *graph, const char *const *place_names);

#endif
