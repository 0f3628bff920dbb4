// Seeded graphs that are hard on a compiler: views, stores in place, shared inputs, repeated and
// dead nodes, subgraphs of weights, and the chains that raise looks for.
#ifndef RIG_TESTS_RANDOM_GRAPH_H
#define RIG_TESTS_RANDOM_GRAPH_H

#include <stdint.h>

// The text form, for free(). One seed gives one topology, whatever `n_rows` is. Above 24, a scatter
// would store twice to one row, and no order is promised for that.
char *random_graph_text(uint64_t seed, int n_rows);

#endif
