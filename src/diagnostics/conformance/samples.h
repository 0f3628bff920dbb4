// Seeded contents for a graph's tensors.
#ifndef RIG_DIAGNOSTICS_CONFORMANCE_SAMPLES_H
#define RIG_DIAGNOSTICS_CONFORMANCE_SAMPLES_H

#include "ir/graph.h"

// From 0 to n - 1, and from -1 to 1.
int64_t rig_random_below(uint64_t *seed, int64_t n);
float rig_random_float(uint64_t *seed);

// Fills `bytes` with contents that suit how `graph` uses `value`: indices are in range, a scatter's
// are distinct, and a mask is causal with some holes. Other values spread evenly either side of 0,
// up to `magnitude`, unless their name starts with "positive" or "wide" (up to 30 times as far).
// With "flat", each row has one value throughout, or if it is quantised one byte, of those that
// give the largest codes. With "not_finite", some elements are infinities or NaN, and with
// "nan_rows", one in every third row is NaN.
void rig_fill_sample(const rig_graph *graph, const rig_value *value, float magnitude,
                     uint64_t *seed, void *bytes);

#endif
