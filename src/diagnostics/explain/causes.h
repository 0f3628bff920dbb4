// Groups the nodes that are not where the user wants them by what keeps them away, and works out
// what would change that.
#ifndef RIG_DIAGNOSTICS_EXPLAIN_CAUSES_H
#define RIG_DIAGNOSTICS_EXPLAIN_CAUSES_H

#include "diagnostics/explain/observation.h"

enum { RIG_MAX_TALLIES = 128 };

// Things counted by a key. `detail` is NULL unless they all have the same.
typedef struct rig_tallies {
    struct rig_tally {
        const char *key, *detail;
        int count;
        double weight;
    } items[RIG_MAX_TALLIES];
    int count;
} rig_tallies;

void rig_count_in(rig_tallies *all, const char *key, const char *detail, double weight);
void rig_put_heaviest_first(rig_tallies *all);
// The computing nodes, by op.
rig_tallies rig_tally_ops(const rig_graph_view *graph);

typedef struct rig_cause {
    const char *what, *advice; // sentences
    const char *changes;       // for --what-if, to see the advice followed; may be NULL
    int n_nodes;
    double seconds;
} rig_cause;

typedef struct rig_causes {
    rig_cause *items; // costliest first
    int count;
} rig_causes;

// `backend` is the one that the user cares about. If memory runs out, the arena says so.
rig_causes rig_find_causes(const rig_graph_view *graph, int backend, rig_arena *arena);

#endif
