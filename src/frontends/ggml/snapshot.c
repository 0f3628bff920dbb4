// Only checksums are kept, because the check runs just after a token has swept the caches, and
// costs about what it takes to read its bytes.
#include "frontends/ggml/import.h"
#include "util/checksum.h"

#include <stdlib.h>

enum { CHECKED_SIZE = offsetof(ggml_tensor, name), LINE_SIZE = 64, PREFETCH_DISTANCE = 32 };

// The graph's nodes come first. Each later tensor comes after one that points to it, so it is read
// only when that has shown it to be still in use.
struct rig_snapshot {
    int n_nodes, count;
    struct {
        const ggml_tensor *tensor;
        uint64_t checksum;
    } entries[];
};

static void add(rig_snapshot *snapshot, const ggml_tensor *tensor) {
    snapshot->entries[snapshot->count].tensor = tensor;
    snapshot->entries[snapshot->count++].checksum = rig_checksum(tensor, CHECKED_SIZE);
}

rig_snapshot *rig_snapshot_take(const rig_escape_analysis *escapes, const ggml_graph *graph) {
    size_t count = graph->n_nodes;
    for (const rig_facts *facts = escapes->first; facts; facts = facts->next)
        count += !facts->is_node;
    rig_snapshot *snapshot = malloc(sizeof *snapshot + count * sizeof snapshot->entries[0]);
    if (!snapshot)
        return NULL;
    snapshot->n_nodes = graph->n_nodes;
    snapshot->count = 0;
    for (int i = 0; i < graph->n_nodes; i++)
        add(snapshot, graph->nodes[i]);
    for (const rig_facts *facts = escapes->first; facts; facts = facts->next)
        if (!facts->is_node)
            add(snapshot, facts->key);
    return snapshot;
}

bool rig_snapshot_matches(const rig_snapshot *snapshot, const ggml_graph *graph) {
    if (!snapshot || snapshot->n_nodes != graph->n_nodes)
        return false;
    for (int i = 0; i < snapshot->count; i++) {
        if (i + PREFETCH_DISTANCE < snapshot->count)
            for (int at = 0; at <= CHECKED_SIZE; at += LINE_SIZE)
                __builtin_prefetch((const char *)snapshot->entries[i + PREFETCH_DISTANCE].tensor +
                                   at);
        const ggml_tensor *tensor = snapshot->entries[i].tensor;
        if ((i < graph->n_nodes && graph->nodes[i] != tensor) ||
            rig_checksum(tensor, CHECKED_SIZE) != snapshot->entries[i].checksum)
            return false;
    }
    return true;
}
