// Every case that `outrigger check` has for a device, by name.
#ifndef RIG_DIAGNOSTICS_CONFORMANCE_CATALOGUE_H
#define RIG_DIAGNOSTICS_CONFORMANCE_CATALOGUE_H

#include "diagnostics/conformance/sketch.h"
#include "diagnostics/conformance/suite.h"

// Starts zeroed but for the callback, and is freed with its arena, which says if memory ran out.
typedef struct rig_catalogue {
    rig_arena arena;
    rig_test_case *cases;
    int count;
    // Whether the device takes every node of a graph. Cases are generated round what it takes.
    bool (*accepts)(void *data, const char *text);
    void *data;
} rig_catalogue;

// Op by op, each one's generated cases and then its fixed ones; and last, random graphs.
void rig_fill_catalogue(rig_catalogue *catalogue);

// Copies the case and its strings.
void rig_add_case(rig_catalogue *catalogue, rig_test_case fresh);

// Adds the sketch alone, and then with one property changed at a time. An op's first form also
// meets every function and weight type.
void rig_cross(rig_catalogue *catalogue, const rig_sketch *sketch, const char *form, bool is_first);

#endif
