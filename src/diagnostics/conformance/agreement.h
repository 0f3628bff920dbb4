// Whether two results are the same but for rounding.
#ifndef RIG_DIAGNOSTICS_CONFORMANCE_AGREEMENT_H
#define RIG_DIAGNOSTICS_CONFORMANCE_AGREEMENT_H

#include "ir/cases.h"
#include "ir/graph.h"
#include "runtime/device.h"

// The sum of the squared errors that the device states for a graph's nodes; 0 if it states none.
// Raises *largest, unless that is NULL, to the largest of the errors themselves.
double rig_stated_error(const rig_device *device, const rig_graph *graph, double *largest);
// The tolerance that such an error gives a result. Small ones vary more by chance.
double rig_tolerance_for(double stated, const rig_tensor *result);

// Copies of one of a graph's values.
typedef struct rig_results {
    const void *found, *expected;
    // What legitimate rounding gives for this very data, or NULL. Four times its errors are allowed
    // on top of the tolerance, or more by the factor `coarser` if that is over 1.
    const void *rounded;
    double coarser; // the device's stated error over that of 8 bits; 0 if it states none
    // From error_bounds.h, or NULL. An element that is between its two has no error at all.
    const void *lower, *upper;
} rig_results;

// They also disagree if one element is far worse than the tolerance allows on average. The reason
// names the op, the shape and the first wrong element.
bool rig_agree(const rig_graph *graph, const rig_value *value, rig_results results,
               double tolerance, rig_why *why);

#endif
