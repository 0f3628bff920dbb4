// Seeded contents for a graph's tensors.
#ifndef RIG_DIAGNOSTICS_CONFORMANCE_SAMPLES_H
#define RIG_DIAGNOSTICS_CONFORMANCE_SAMPLES_H

#include "ir/graph.h"

// From 0 to n - 1, and from -1 to 1.
int64_t rig_random_below(uint64_t *seed, int64_t n);
float rig_random_float(uint64_t *seed);

// Fills `bytes` with contents that suit how `graph` uses `value`: indices are in range, a scatter's
// are distinct, and a mask is causal with some holes. Other values spread evenly either side of 0,
// up to `magnitude`, unless their name starts with one of these:
//
//     positive, negative   all have that sign
//     tiny, wide, large    up to a thousandth, 30 times or 1,000 times as far
//     shifted              either side of 200
//     outliers             a few columns are 100 times the rest
//     zeros                every third row is zero, and so is the first block of the others
//     flat                 each row has one value, or if it is quantised one byte, of those that
//                          give the largest codes
//     not_finite           some elements are infinities or NaN
//     nan_rows             one element in every third row is NaN
void rig_fill_sample(const rig_graph *graph, const rig_value *value, float magnitude,
                     uint64_t *seed, void *bytes);

#endif
