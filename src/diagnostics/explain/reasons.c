#include "diagnostics/explain/reasons.h"

const char *const rig_rule_names[RIG_RULE_COUNT] = {
    "unknown", "pinned",      "stored",   "input", "weight", "offloaded",
    "spread",  "unsupported", "upgraded", "view",  "user",   "first"};
const char *const rig_split_cause_names[RIG_SPLIT_UNKNOWN + 1] = {"start", "backend", "weight",
                                                                  "inputs", "unknown"};

static const char *home_name(const rig_graph_view *g, int tensor) {
    return g->scene.graph.buffer_types[rig_home_of(&g->scene, &g->scene.tensors[tensor])].name;
}

void rig_add_rule(rig_text *text, const rig_graph_view *graph, int tensor) {
    const rig_decision *d = &graph->schedule.decisions[tensor];
    const char *backend = rig_backend_name(graph, d->backend);
    const char *other = d->because == RIG_NONE || d->rule == RIG_RULE_UPGRADED
                            ? ""
                            : graph->nodes[d->because].label;
    switch (d->rule) {
    case RIG_RULE_PINNED:
        rig_text_add(text, "the program pinned it to %s", backend);
        break;
    case RIG_RULE_STORED:
        rig_text_add(text, "it is stored in a %s buffer", home_name(graph, tensor));
        break;
    case RIG_RULE_INPUT:
        rig_text_add(text, "inputs start on %s", backend);
        break;
    case RIG_RULE_WEIGHT:
        rig_text_add(text, "it follows its weight %s, which is in a %s buffer", other,
                     home_name(graph, d->because));
        break;
    case RIG_RULE_OFFLOADED:
        rig_text_add(text, "its weight %s is in host memory, and %s asked for it to be offloaded",
                     other, backend);
        break;
    case RIG_RULE_SPREAD:
        rig_text_add(text, "%s spread %s to it from %s", backend,
                     d->because < tensor ? "forward" : "backward", other);
        break;
    case RIG_RULE_UNSUPPORTED:
        rig_text_add(text, "no neighbour's backend supports it, and %s reads most of its sources",
                     backend);
        break;
    case RIG_RULE_UPGRADED:
        rig_text_add(text, "it was upgraded from %s, whose buffer type %s shares",
                     rig_backend_name(graph, d->because), backend);
        break;
    case RIG_RULE_VIEW:
        rig_text_add(text, "it is a view of %s", other);
        break;
    case RIG_RULE_USER:
        rig_text_add(text, "it follows its user %s", other);
        break;
    case RIG_RULE_FIRST:
        rig_text_add(text, "%s is the first backend that supports it", backend);
        break;
    default:
        rig_text_add(text, "cause unknown");
    }
}

// Names the nearest seed in one direction, which is what stops any other backend's spread.
static void add_barrier(rig_text *text, const rig_graph_view *g, int node, int step) {
    static const char *const held[RIG_RULE_COUNT] = {[RIG_RULE_PINNED] = "pinned to",
                                                     [RIG_RULE_STORED] = "stored on",
                                                     [RIG_RULE_INPUT] = "an input on",
                                                     [RIG_RULE_WEIGHT] = "with its weight on",
                                                     [RIG_RULE_OFFLOADED] = "offloaded to"};
    for (node += step; node >= 0 && node < g->scene.graph.n_nodes; node += step) {
        const rig_decision *d = &g->schedule.decisions[node];
        if (g->scene.tensors[node].is_view || !rig_is_seed(d->rule))
            continue;
        rig_text_add(text, "%s (%s %s)", g->nodes[node].label, held[d->rule],
                     rig_backend_name(g, d->backend));
        return;
    }
    rig_text_add(text, "the graph's %s", step < 0 ? "start" : "end");
}

void rig_add_why_not(rig_text *text, const rig_graph_view *graph, int node, int backend) {
    const rig_seen_tensor *t = &graph->scene.tensors[node];
    rig_rule rule = graph->schedule.decisions[node].rule;
    const char *name = rig_backend_name(graph, backend);
    if (!rig_has_backend(t->supporters, backend)) {
        rig_text_add(text, "%s does not support this %s", name, t->op);
    } else if (rule == RIG_RULE_SPREAD) {
        rig_text_add(text, "%s supports it but cannot spread to it between ", name);
        add_barrier(text, graph, node, -1);
        rig_text_add(text, " and ");
        add_barrier(text, graph, node, 1);
    } else {
        rig_text_add(text, "%s supports it, but support alone attracts nothing", name);
    }
}

void rig_add_reason(rig_text *text, const rig_graph_view *graph, int node) {
    const rig_decision *d = &graph->schedule.decisions[node];
    rig_add_rule(text, graph, node);
    for (int backend = 0;
         backend < d->backend && d->rule != RIG_RULE_UNKNOWN && !graph->scene.tensors[node].is_view;
         backend++) {
        rig_text_add(text, "; ");
        rig_add_why_not(text, graph, node, backend);
    }
}

void rig_add_split_reason(rig_text *text, const rig_graph_view *graph, int split) {
    const rig_split *s = &graph->schedule.splits[split];
    const char *first = graph->nodes[s->first_node].label;
    if (s->cause == RIG_SPLIT_START) {
        rig_text_add(text, "the graph starts");
    } else if (s->cause == RIG_SPLIT_NEW_BACKEND) {
        rig_text_add(text, "%s is on %s, not %s: ", first, rig_backend_name(graph, s->backend),
                     rig_backend_name(graph, s[-1].backend));
        rig_add_reason(text, graph, s->first_node);
    } else if (s->cause == RIG_SPLIT_WEIGHT) {
        rig_text_add(text,
                     "%s needs a weight copied in, which can then reuse the memory of the last",
                     first);
    } else if (s->cause == RIG_SPLIT_INPUTS_FULL) {
        rig_text_add(text, "%s needs a copy, and a split takes at most %d", first,
                     graph->scene.dialect.max_inputs);
    } else {
        rig_text_add(text, "cause unknown");
    }
}

void rig_add_bytes(rig_text *text, double bytes) {
    static const char *const units[] = {"B", "KiB", "MiB", "GiB"};
    int unit = 0;
    for (; unit < 3 && bytes >= 999.5; unit++)
        bytes /= 1024;
    rig_text_add(text, "%.3g %s", bytes, units[unit]);
}

void rig_add_seconds(rig_text *text, double seconds) {
    static const char *const units[] = {"s", "ms", "us"};
    int unit = 0;
    for (; unit < 2 && seconds < 0.9995; unit++)
        seconds *= 1000;
    rig_text_add(text, seconds < 999.5 ? "%.3g %s" : "%.0f %s", seconds, units[unit]);
}
