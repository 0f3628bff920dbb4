// All that is known about one node.
#include "diagnostics/explain/reasons.h"
#include "diagnostics/explain/views.h"

#include <inttypes.h>
#include <string.h>

enum { MOST_TOLD = 4, MOST_SUGGESTED = 3 };

static void add_field(rig_text *text, const char *label, rig_text *value) {
    char lead[16];
    snprintf(lead, sizeof lead, "  %-11s", label);
    rig_add_wrapped(text, lead, value);
}

static void add_plain_field(rig_text *text, const char *label, const char *value) {
    rig_text line = {0};
    rig_text_add(&line, "%s", value);
    add_field(text, label, &line);
}

static void add_kernel(rig_text *text, const rig_graph_view *g, int node) {
    const rig_kernel_view *k = &g->kernels[g->nodes[node].kernel];
    rig_text line = {0};
    rig_text_add(&line, "%s: %s", k->seen.device, g->nodes[node].why_placed);
    add_field(text, "device", &line);
    add_plain_field(text, "kernel", k->seen.choices.kernel.text);
    add_plain_field(text, "layout", k->seen.choices.layout.text);
    add_plain_field(text, "precision", k->seen.choices.precision.text);

    rig_text_add(&line, "one %s for", k->seen.op);
    for (int i = 0, n_named = 0; i < g->scene.graph.n_nodes; i++)
        if (g->nodes[i].kernel == g->nodes[node].kernel)
            rig_text_add(&line, "%s %s (%s)", n_named++ ? "," : "", g->nodes[i].label,
                         g->scene.tensors[i].op);
    if (k->seen.is_joined && k[-1].node != RIG_NONE)
        rig_text_add(&line, "; one kernel with %s, since they share their activations",
                     g->nodes[k[-1].node].label);
    rig_text_add(&line, "%s%s", k->seen.held_back[0] ? "; " : "", k->seen.held_back);
    add_field(text, "fusion", &line);

    rig_add_seconds(&line, k->seconds);
    rig_text_add(&line, " a run%s",
                 g->is_modelled      ? ", by the cost model"
                 : k->is_timed_alone ? ""
                                     : ", as its share, by arithmetic, of what was timed together");
    if (k->bytes_copied > 0) {
        rig_text_add(&line, ", after copying ");
        rig_add_bytes(&line, k->bytes_copied);
        rig_text_add(&line, " in ");
        rig_add_seconds(&line, k->copy_seconds);
    }
    add_field(text, "time", &line);
}

static void tell(rig_text *text, const rig_graph_view *g, int node) {
    const rig_seen_tensor *t = &g->scene.tensors[node];
    const rig_decision *d = &g->schedule.decisions[node];
    rig_text_add(
        text, "%s: node %d of graph %d, %s, %s [%" PRId64 ",%" PRId64 ",%" PRId64 ",%" PRId64 "]\n",
        g->nodes[node].label, node, g->number, t->op, t->type, t->shape[0], t->shape[1],
        t->shape[2], t->shape[3]);
    rig_text line = {0};
    rig_text_add(&line, "%s: ", rig_backend_name(g, d->backend));
    rig_add_reason(&line, g, node);
    add_field(text, "backend", &line);
    for (int i = 0; i < RIG_MAX_SOURCES; i++) {
        if (t->src[i] == RIG_NONE)
            continue;
        bool is_copied =
            !t->is_view && rig_has_backend(g->schedule.copied_to[t->src[i]], d->backend);
        rig_text_add(&line, "%s on %s%s", g->nodes[t->src[i]].label,
                     rig_backend_name(g, g->schedule.decisions[t->src[i]].backend),
                     is_copied ? ", copied: " : "");
        if (is_copied)
            rig_add_bytes(&line, (double)g->scene.tensors[t->src[i]].size);
        add_field(text, i ? "" : "reads", &line);
    }
    if (!rig_computes(t))
        return;
    rig_text_add(&line, "%d of %d, which starts because ", d->split + 1, g->schedule.n_splits);
    rig_add_split_reason(&line, g, d->split);
    add_field(text, "split", &line);
    if (g->nodes[node].kernel != RIG_NONE) {
        add_kernel(text, g, node);
        return;
    }
    rig_add_seconds(&line, g->splits[d->split].seconds);
    rig_text_add(&line, " a run for its whole split");
    add_field(text, "time", &line);
}

rig_status rig_write_story(rig_text *text, const rig_question *question, const char *name,
                           rig_why *why) {
    const rig_observation *o = question->observation;
    int n_found = 0;
    for (int index = 0; index < o->n_graphs && n_found == 0; index++) {
        const rig_graph_view *g = o->graphs[index];
        for (int i = 0; i < g->scene.graph.n_nodes; i++)
            if ((strcmp(g->scene.tensors[i].name, name) == 0 ||
                 strcmp(g->nodes[i].label, name) == 0) &&
                n_found++ < MOST_TOLD)
                tell(text, g, i);
    }
    if (n_found > MOST_TOLD)
        rig_text_add(text, "%d more nodes have that name; --json has them all.\n",
                     n_found - MOST_TOLD);
    if (n_found > 0)
        return RIG_OK;

    char similar[MOST_SUGGESTED * 72] = "";
    const rig_graph_view *g = o->graphs[0];
    for (int i = 0; i < g->scene.graph.n_nodes && n_found < MOST_SUGGESTED; i++) {
        const char *label = g->nodes[i].label;
        if (rig_computes(&g->scene.tensors[i]) && strcasestr(label, name) &&
            !strstr(similar, label))
            snprintf(similar + strlen(similar), 72, "%s%s", n_found++ ? ", " : "; try ", label);
    }
    return rig_fail(why, RIG_NOT_FOUND, "no node is called '%.64s'%s", name, similar);
}
