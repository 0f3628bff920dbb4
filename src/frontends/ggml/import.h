// From a ggml graph to ours.
#ifndef RIG_FRONTENDS_GGML_IMPORT_H
#define RIG_FRONTENDS_GGML_IMPORT_H

#include "frontends/ggml/exposures.h"
#include "frontends/ggml/foreign.h"

typedef struct rig_import {
    rig_graph *graph;            // borrows the ggml graph's names
    rig_escape_analysis escapes; // in the graph's arena
    rig_exposures exposures;
    rig_foreign foreign;
} rig_import;

// Replaces what `import` held. Graphs of one topology give one signature, whatever their sizes,
// so long as the same results are left readable.
rig_status rig_import_graph(rig_import *import, const rig_ggml_device *device,
                            const ggml_graph *graph, rig_privacy privacy, rig_why *why);

// True if the device itself would run all of `node`, whose tensors need no memory.
bool rig_device_runs(const rig_ggml_device *device, const ggml_tensor *node);

// Fills ggml's bytes for the hidden results with NaN, so that a test shows any read of them.
rig_status rig_import_poison(const rig_import *import, const rig_ggml_device *device, rig_why *why);

#endif
