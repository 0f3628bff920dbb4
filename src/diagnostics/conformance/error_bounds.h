// How far rounding alone may move each element of a graph's results.
//
// A tolerance that is a share of the result fails a right result whose terms cancel. These bounds
// follow the size of the terms instead: through an op's sum, and then through its expression.
#ifndef RIG_DIAGNOSTICS_CONFORMANCE_ERROR_BOUNDS_H
#define RIG_DIAGNOSTICS_CONFORMANCE_ERROR_BOUNDS_H

#include "ir/graph.h"

typedef enum rig_bound { RIG_LOWER_BOUND, RIG_UPPER_BOUND } rig_bound;

// Rewrites `graph` so that each node stores that bound in place of its result. `stated` is the
// device's own squared error, or 0. Any input that this adds is for the caller to fill with noise,
// spread evenly from -1 to 1. A failure is left in the graph's status, or in its arena.
void rig_store_error_bounds(rig_graph *graph, rig_bound bound, double stated);

#endif
