// Preloaded by `outrigger explain`. It records each graph that ggml's scheduler is given, with all
// that the scheduler could know about it, and then times its splits.
#ifndef RIG_FRONTENDS_GGML_OBSERVER_OBSERVER_H
#define RIG_FRONTENDS_GGML_OBSERVER_OBSERVER_H

#include "diagnostics/explain/record.h"
#include "frontends/ggml/host.h"
#include "util/arena.h"

// What the program made a scheduler with.
typedef struct rig_setup {
    void *scheduler;
    int n_backends;
    ggml_backend *backends[RIG_MAX_BACKENDS];
    ggml_buffer_type *buffer_types[RIG_MAX_BACKENDS];
    bool offloads;
} rig_setup;

// A graph as it was before the scheduler rewrote it. Starts zeroed.
typedef struct rig_snapshot {
    rig_arena arena;
    rig_seen_graph graph;
    rig_seen_tensor *tensors;
    uint64_t key; // as in rig_chunk; 0 until it is finished

    const ggml_tensor **originals;
    ggml_buffer_type *buffer_types[RIG_MAX_BUFFER_TYPES];
    int *slots; // a hash table of tensors' numbers plus 1
    size_t capacity;
} rig_snapshot;

// Finds the host's functions for the three below.
bool rig_snapshots_start(void);
// Just before the scheduler places the graph, and just after. The first is false if memory ran out.
bool rig_snapshot_take(rig_snapshot *snapshot, const rig_setup *setup, const ggml_graph *graph);
void rig_snapshot_finish(rig_snapshot *snapshot, const rig_setup *setup);
// RIG_NONE if the tensor was not in the graph.
int rig_snapshot_find(const rig_snapshot *snapshot, const ggml_tensor *tensor);

// Appends a chunk of two parts to the record, in one piece.
void rig_record(rig_chunk_kind kind, uint64_t graph, const void *head, size_t head_size,
                const void *rest, size_t rest_size);
// True once the record is so large that runs should be kept only as totals.
bool rig_record_is_long(void);
// True the first time that it is given each number.
bool rig_is_news(uint64_t number);

#endif
