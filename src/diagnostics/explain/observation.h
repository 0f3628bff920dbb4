// Everything that was seen of a host, with each graph's placement replayed.
#ifndef RIG_DIAGNOSTICS_EXPLAIN_OBSERVATION_H
#define RIG_DIAGNOSTICS_EXPLAIN_OBSERVATION_H

#include "diagnostics/explain/scheduler.h"

// All times and sizes are for one run of the graph. Times are means, and a device's copies are
// those of the last run, since the first also brings it the state.

typedef struct rig_kernel_view {
    rig_seen_kernel seen;
    int node; // the last that it covers, or RIG_NONE
    int n_nodes;
    double seconds, copy_seconds, n_copies, bytes_copied;
    bool is_timed_alone; // otherwise it shares the time of several, by their operations
} rig_kernel_view;

typedef struct rig_node_view {
    char label[64]; // its name, safe for a terminal
    int layer;      // or RIG_NONE
    int kernel;     // or RIG_NONE
    double seconds; // its share of its kernel's time, or else of its split's
    // If it has a kernel:
    char why_placed[RIG_REASON_SIZE];
    bool is_accepted, would_be_on_device;
} rig_node_view;

typedef struct rig_split_view {
    double seconds;
    int first_kernel, n_kernels; // none unless Outrigger ran it
    const rig_seen_plan *plan;   // NULL unless it did
} rig_split_view;

typedef struct rig_graph_view {
    uint64_t key;
    int number; // from 1, in the order first seen
    rig_scene scene;
    rig_placement schedule;
    int n_unknown;

    int n_runs, n_timed_runs; // a very long record keeps only the totals of later runs
    double total_seconds;     // of all runs
    double seconds, between_splits_seconds, prepare_seconds;
    rig_node_view *nodes; // by tensor
    rig_split_view *splits;
    rig_kernel_view *kernels;
    int n_kernels;
    bool is_modelled; // it ran on a simulator, so Outrigger's times are the cost model's
} rig_graph_view;

typedef struct rig_run_view {
    const rig_chunk *chunk;
    const rig_graph_view *graph;
    const rig_event *events;
    int n_events;
} rig_run_view;

typedef struct rig_observation {
    rig_arena arena;
    rig_graph_view **graphs; // those that ran, costliest first
    rig_run_view *runs;
    int n_graphs, n_runs;
    bool is_damaged; // so that only the start of the record was read
} rig_observation;

// `observation` starts zeroed, borrows `record` and is freed with its arena. A record may end
// part-way through a chunk. False if memory ran out.
bool rig_observation_read(rig_observation *observation, const char *record, size_t size);

static inline bool rig_computes(const rig_seen_tensor *node) {
    return !node->is_view && !node->is_skipped;
}

// Of the splits that Outrigger ran on a backend, or with RIG_NONE on any, the plan that covers most
// nodes; or NULL.
const rig_seen_plan *rig_main_plan(const rig_graph_view *graph, int backend);

int rig_count_our_backends(const rig_graph_view *graph);

// The copies and launches that were counted on a backend's device, or with RIG_NONE on all.
rig_estimate rig_measured_on(const rig_graph_view *graph, int backend);

// An event's first kernel, or NULL.
rig_kernel_view *rig_kernel_of(const rig_graph_view *graph, const rig_event *event);

// The layer in a name such as "blk.3.attn_q.weight", "Qcur-3" or "cache_k_l3", or RIG_NONE.
int rig_layer_in(const char *name);

#endif
