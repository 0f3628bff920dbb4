// Predicts a graph's placement if one backend were different.
#ifndef RIG_DIAGNOSTICS_EXPLAIN_WHAT_IF_H
#define RIG_DIAGNOSTICS_EXPLAIN_WHAT_IF_H

#include "diagnostics/explain/observation.h"

// Besides ops, a list of changes may hold these two.
#define RIG_HOST_BUFFERS "+host-buffers"
#define RIG_NO_PINS "-pins"

typedef struct rig_prediction {
    rig_scene scene; // the graph's own tensors keep their numbers
    rig_placement schedule;
    int n_weights_moved;
    uint64_t weight_bytes_moved;
} rig_prediction;

// Checks the form of a comma list such as "+MUL_MAT,-MUL".
rig_status rig_check_changes(const char *changes, rig_why *why);
// Checks that each op in the list is in one of the graphs, or is a feature of a device's.
rig_status rig_check_changed_ops(const char *changes, const rig_observation *observation,
                                 rig_why *why);
// Whether the list names a node's op; and whether it holds one of the two above.
bool rig_changes_name(const char *changes, const rig_seen_tensor *node);
bool rig_changes_scheduling(const char *changes);

// False if memory ran out, or `backend` is RIG_NONE.
bool rig_what_if(const rig_graph_view *graph, int backend, const char *changes, rig_arena *arena,
                 rig_prediction *out_prediction);

// How many computing nodes a schedule puts on a backend, of one op or with NULL of any. A backend
// of RIG_NONE counts them wherever they are.
int rig_count_on(const rig_graph_view *graph, const rig_placement *schedule, int backend,
                 const char *op);

#endif
