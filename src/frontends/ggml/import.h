// From a ggml graph to ours.
#ifndef RIG_FRONTENDS_GGML_IMPORT_H
#define RIG_FRONTENDS_GGML_IMPORT_H

#include "frontends/ggml/exposures.h"
#include "frontends/ggml/plugin.h"

// The foreign memory that one backend has met. Start from a zeroed one.
typedef struct rig_foreign {
    struct rig_wrapper *wrappers;
    uint64_t n_graphs;
} rig_foreign;

// Gives lent memory that holds `tensor`, or NULL if the host cannot address that.
rig_status rig_foreign_wrap(rig_foreign *foreign, rig_device *device, const ggml_tensor *tensor,
                            rig_memory **out_memory, rig_why *why);

// Call before each graph is imported. Nobody says when such memory is freed, so what has gone
// unused for long is forgotten.
void rig_foreign_age(rig_foreign *foreign);
void rig_foreign_free(rig_foreign *foreign);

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

// A record of a ggml graph as it was imported. A graph keeps its uid when a program patches its
// tensors or adds nodes, so the uid alone cannot say that a bound plan is still right.
typedef struct rig_snapshot rig_snapshot;

// `escapes` is of `graph`, once it has been imported. The result is for free(); NULL if memory ran
// out.
rig_snapshot *rig_snapshot_take(const rig_escape_analysis *escapes, const ggml_graph *graph);

// True if `graph` has the same nodes, and neither they nor the tensors that they use have changed
// in anything but their names.
bool rig_snapshot_matches(const rig_snapshot *snapshot, const ggml_graph *graph);

#endif
