// A cell of a cache that is not in use may hold anything, and another sequence's may have
// overflowed.
#ifndef RIG_TESTS_HIDDEN_CELLS_H
#define RIG_TESTS_HIDDEN_CELLS_H

#include "support/testing.h"

// Runs attention on the device with infinities and NaNs in the cache. A query that sees one must
// not come out finite, and any other must not change. Returns how many runs that took.
int expect_hidden_cells_to_be_ignored(rig_device *device, int n_queries, rig_type cache_type,
                                      const char *attributes);

#endif
