// The scheduler's decisions in words. None of these adds a full stop or a new line.
#ifndef RIG_DIAGNOSTICS_EXPLAIN_REASONS_H
#define RIG_DIAGNOSTICS_EXPLAIN_REASONS_H

#include "diagnostics/explain/observation.h"
#include "util/text.h"

// One word each, as in the JSON.
extern const char *const rig_rule_names[RIG_RULE_COUNT],
    *const rig_split_cause_names[RIG_SPLIT_UNKNOWN + 1];

// Why a tensor is on its backend.
void rig_add_rule(rig_text *text, const rig_graph_view *graph, int tensor);
// Why a node is not on another backend.
void rig_add_why_not(rig_text *text, const rig_graph_view *graph, int node, int backend);
// The rule, and why the node is on no backend of higher priority.
void rig_add_reason(rig_text *text, const rig_graph_view *graph, int node);
void rig_add_split_reason(rig_text *text, const rig_graph_view *graph, int split);

void rig_add_bytes(rig_text *text, double bytes);
void rig_add_seconds(rig_text *text, double seconds);

static inline const char *rig_backend_name(const rig_graph_view *graph, int backend) {
    return backend == RIG_NONE ? "no backend" : graph->scene.graph.backends[backend].name;
}

static inline const char *rig_plural(int count) {
    return count == 1 ? "" : "s";
}

#endif
