// Seeded graphs that are hard on a compiler: views, stores in place, shared inputs, repeated and
// dead nodes, subgraphs of weights, and the chains that raise looks for.
#ifndef RIG_DIAGNOSTICS_CONFORMANCE_RANDOM_GRAPH_H
#define RIG_DIAGNOSTICS_CONFORMANCE_RANDOM_GRAPH_H

#include <stdint.h>

// The text form, for free(). One seed gives one topology, whatever `n_rows` is. Above 24, a scatter
// would store twice to one row, and no order is promised for that.
char *rig_random_graph(uint64_t seed, int n_rows);

#endif
