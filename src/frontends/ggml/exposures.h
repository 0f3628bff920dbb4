// Which results ggml leaves readable shifts a little with a graph's sizes, and each such set would
// need a plan. So a result that was exposed in a recent graph of the same form stays exposed.
#ifndef RIG_FRONTENDS_GGML_EXPOSURES_H
#define RIG_FRONTENDS_GGML_EXPOSURES_H

#include "frontends/ggml/escape.h"

// Start from a zeroed one.
typedef struct rig_exposures {
    struct rig_form {
        uint64_t hash;
        int n_nodes;
        bool *was_exposed; // by node
    } forms[16];
    unsigned n_met;
} rig_exposures;

// Adds to those that `escapes` has exposed, and remembers them if there is memory.
void rig_exposures_merge(rig_exposures *exposures, rig_escape_analysis *escapes,
                         const ggml_graph *graph);
void rig_exposures_free(rig_exposures *exposures);

#endif
