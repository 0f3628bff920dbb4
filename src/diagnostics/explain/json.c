// docs/explain.md gives the fields.
#include "diagnostics/explain/causes.h"
#include "diagnostics/explain/reasons.h"
#include "diagnostics/explain/views.h"
#include "diagnostics/explain/what_if.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

static const char *truth(bool value) {
    return value ? "true" : "false";
}

static void add_string(rig_text *text, const char *key, const char *value) {
    rig_text_add(text, ", \"%s\": ", key);
    if (value)
        rig_text_add_json(text, value);
    else
        rig_text_add(text, "null");
}

static void add_sentence(rig_text *text, const char *key, rig_text *sentence) {
    char *chars = rig_text_finish(sentence);
    text->failed |= !chars;
    add_string(text, key, chars);
    free(chars);
}

static void add_index(rig_text *text, const char *key, int index) {
    rig_text_add(text, index == RIG_NONE ? ", \"%s\": null" : ", \"%s\": %d", key, index);
}

static void add_backends(rig_text *text, const char *key, const rig_graph_view *g, uint32_t set) {
    rig_text_add(text, ", \"%s\": [", key);
    for (int i = 0, count = 0; i < g->scene.graph.n_backends; i++) {
        if (!rig_has_backend(set, i))
            continue;
        rig_text_add(text, "%s", count++ ? ", " : "");
        rig_text_add_json(text, rig_backend_name(g, i));
    }
    rig_text_add(text, "]");
}

static void start_item(rig_text *text, int position, int id) {
    rig_text_add(text, "%s\n  {\"id\": %d", position ? "," : "", id);
}

static void add_tensor(rig_text *text, const rig_graph_view *g, int index) {
    const rig_seen_tensor *t = &g->scene.tensors[index];
    const rig_decision *d = &g->schedule.decisions[index];
    int home = rig_home_of(&g->scene, t);
    add_string(text, "name", t->name);
    add_string(text, "type", t->type);
    rig_text_add(text,
                 ", \"shape\": [%" PRId64 ", %" PRId64 ", %" PRId64 ", %" PRId64
                 "], \"bytes\": %" PRIu64,
                 t->shape[0], t->shape[1], t->shape[2], t->shape[3], t->size);
    add_index(text, "layer", g->nodes[index].layer);
    add_string(text, "buffer", home == RIG_NONE ? NULL : g->scene.graph.buffer_types[home].name);
    add_string(text, "backend", d->backend == RIG_NONE ? NULL : rig_backend_name(g, d->backend));
    add_backends(text, "copied_to", g, t->copied_to);
}

static void add_node(rig_text *text, const rig_graph_view *g, int index) {
    const rig_seen_tensor *t = &g->scene.tensors[index];
    const rig_decision *d = &g->schedule.decisions[index];
    add_string(text, "op", t->op);
    rig_text_add(text, ", \"computes\": %s, \"sources\": [", truth(rig_computes(t)));
    for (int i = 0, count = 0; i < RIG_MAX_SOURCES; i++)
        if (t->src[i] != RIG_NONE)
            rig_text_add(text, "%s%d", count++ ? ", " : "", t->src[i]);
    rig_text_add(text, "]");
    add_backends(text, "supported_by", g, t->supporters);
    add_string(text, "rule", rig_rule_names[d->rule]);
    add_index(text, "because_of", d->rule == RIG_RULE_UPGRADED ? RIG_NONE : d->because);
    rig_text reason = {0};
    rig_add_reason(&reason, g, index);
    add_sentence(text, "reason", &reason);
    add_index(text, "split", d->split);
    add_index(text, "kernel", g->nodes[index].kernel);
    add_string(text, "device_reason",
               g->nodes[index].kernel == RIG_NONE ? NULL : g->nodes[index].why_placed);
    rig_text_add(text, ", \"seconds\": %.4g", g->nodes[index].seconds);
}

static void add_tensors(rig_text *text, const rig_graph_view *g) {
    int n_nodes = g->scene.graph.n_nodes;
    rig_text_add(text, ",\n \"nodes\": [");
    for (int i = 0; i < n_nodes; i++) {
        start_item(text, i, i);
        add_tensor(text, g, i);
        add_node(text, g, i);
        rig_text_add(text, "}");
    }
    rig_text_add(text, "],\n \"leaves\": [");
    for (int i = n_nodes; i < g->scene.graph.n_tensors; i++) {
        start_item(text, i - n_nodes, i);
        add_tensor(text, g, i);
        rig_text_add(text, ", \"is_weight\": %s}", truth(g->scene.tensors[i].is_weight));
    }
    rig_text_add(text, "]");
}

static void add_splits(rig_text *text, const rig_graph_view *g) {
    rig_text_add(text, ",\n \"splits\": [");
    for (int i = 0; i < g->schedule.n_splits; i++) {
        const rig_split *split = &g->schedule.splits[i];
        start_item(text, i, i);
        add_string(text, "backend", rig_backend_name(g, split->backend));
        add_index(text, "first_node", split->first_node);
        add_string(text, "cause", rig_split_cause_names[split->cause]);
        rig_text reason = {0};
        rig_add_split_reason(&reason, g, i);
        add_sentence(text, "reason", &reason);
        rig_text_add(text, ", \"copies\": %d, \"bytes_copied\": %" PRIu64 ", \"seconds\": %.4g}",
                     split->n_copies, split->bytes_copied, g->splits[i].seconds);
    }
    rig_text_add(text, "]");
}

static void add_kernels(rig_text *text, const rig_graph_view *g) {
    rig_text_add(text, ",\n \"kernels\": [");
    for (int i = 0; i < g->n_kernels; i++) {
        const rig_kernel_view *k = &g->kernels[i];
        start_item(text, i, i);
        add_string(text, "op", k->seen.op);
        add_string(text, "device", k->seen.device);
        add_string(text, "reason", k->seen.why_placed);
        add_string(text, "kernel", k->seen.choices.kernel.text);
        add_string(text, "layout", k->seen.choices.layout.text);
        add_string(text, "precision", k->seen.choices.precision.text);
        add_string(text, "held_back", k->seen.held_back);
        rig_text_add(text,
                     ", \"joined\": %s, \"folded\": %s, \"timed_alone\": %s, \"seconds\": %.4g, "
                     "\"copy_seconds\": %.4g, \"copies\": %.0f, \"bytes_copied\": %.0f}",
                     truth(k->seen.is_joined), truth(k->seen.is_folded), truth(k->is_timed_alone),
                     k->seconds, k->copy_seconds, k->n_copies, k->bytes_copied);
    }
    rig_text_add(text, "]");
}

static void add_causes(rig_text *text, const rig_graph_view *g, int backend, rig_arena *arena) {
    rig_causes causes = backend == RIG_NONE ? (rig_causes){0} : rig_find_causes(g, backend, arena);
    rig_text_add(text, ",\n \"causes\": [");
    for (int i = 0; i < causes.count; i++) {
        start_item(text, i, i);
        add_string(text, "what", causes.items[i].what);
        add_string(text, "advice", causes.items[i].advice);
        add_string(text, "what_if", causes.items[i].changes);
        rig_text_add(text, ", \"nodes\": %d, \"seconds\": %.4g}", causes.items[i].n_nodes,
                     causes.items[i].seconds);
    }
    rig_text_add(text, "]");
}

static void add_estimate(rig_text *text, const char *key, rig_estimate e) {
    rig_text_add(text,
                 ", \"%s\": {\"copies\": %.0f, \"bytes_copied\": %.0f, \"launches\": %.0f, "
                 "\"seconds\": %.4g}",
                 key, e.n_copies, e.bytes_copied, e.n_launches, e.seconds);
}

static void add_device(rig_text *text, const rig_graph_view *g, int backend, bool has_changes) {
    const rig_seen_plan *plan = backend == RIG_NONE ? NULL : rig_main_plan(g, backend);
    if (!plan)
        return;
    const rig_forecast *f = &plan->forecast;
    rig_text_add(text, ",\n \"device\": {\"speed_up\": %.4g", f->speed_up);
    add_string(text, "name", plan->device.name);
    rig_text sentence = {0};
    rig_add_bad_quotes(&sentence, g);
    add_sentence(text, "bad_quotes", &sentence);
    add_estimate(text, "measured", rig_measured_on(g, backend));
    rig_estimate now, changed;
    bool is_made = rig_sum_forecasts(g, backend, &now, &changed);
    if (is_made)
        add_estimate(text, "estimated", now);
    if (is_made && has_changes)
        add_estimate(text, "what_if", changed);
    rig_text_add(text, ", \"next\": [");
    for (int i = 0; f->is_made && i < f->n_gaps; i++) {
        start_item(text, i, i);
        add_string(text, "add", f->gaps[i].name);
        add_string(text, "reason", f->gaps[i].why);
        rig_text_add(text, ", \"nodes\": %d", f->gaps[i].n_nodes);
        add_estimate(text, "saves_alone", rig_saving_of(f, i, true));
        add_estimate(text, "saves_in_order", rig_saving_of(f, i, false));
        rig_text_add(text, "}");
    }
    rig_text_add(text, "]}");
}

static void add_what_if(rig_text *text, const rig_graph_view *g, int backend, const char *changes,
                        rig_arena *arena) {
    rig_prediction p;
    if (!changes || !rig_what_if(g, backend, changes, arena, &p))
        return;
    rig_text_add(text,
                 ",\n \"what_if\": {\"aborts\": %s, \"splits\": %d, \"bytes_copied\": %" PRIu64
                 ", \"weights_moved\": %d",
                 truth(p.schedule.stranded != RIG_NONE), p.schedule.n_splits,
                 p.schedule.bytes_copied, p.n_weights_moved);
    add_string(text, "changes", changes);
    rig_text_add(text, ", \"backends\": [");
    for (int i = 0; i < g->scene.graph.n_nodes; i++) {
        rig_text_add(text, "%s", i ? ", " : "");
        rig_text_add_json(text, rig_backend_name(g, p.schedule.decisions[i].backend));
    }
    rig_text_add(text, "]}");
}

void rig_write_json(rig_text *text, const rig_question *question) {
    const rig_observation *o = question->observation;
    rig_arena arena = {0};
    rig_text_add(text, "{\"version\": 1");
    add_string(text, "command", question->command);
    add_string(text, "model", question->model);
    add_string(text, "machine", question->machine);
    rig_text_add(text, ", \"graphs\": [");
    for (int i = 0; i < o->n_graphs; i++) {
        const rig_graph_view *g = o->graphs[i];
        int backend = rig_chosen_backend(question, g);
        rig_text_add(
            text,
            "%s\n{\"id\": %d, \"runs\": %d, \"seconds\": %.4g, \"seconds_between_splits\": %.4g, "
            "\"seconds_preparing\": %.4g, \"bytes_copied\": %" PRIu64 ", \"unknown\": %d",
            i ? "," : "", g->number, g->n_runs, g->seconds, g->between_splits_seconds,
            g->prepare_seconds, g->schedule.bytes_copied, g->n_unknown);
        rig_text_add(text, ", \"modelled\": %s", truth(g->is_modelled));
        add_backends(text, "backends", g, UINT32_MAX);
        add_string(text, "chosen_backend",
                   backend == RIG_NONE ? NULL : rig_backend_name(g, backend));
        add_device(text, g, backend, question->changes != NULL);
        add_causes(text, g, backend, &arena);
        add_what_if(text, g, backend, question->changes, &arena);
        add_splits(text, g);
        add_kernels(text, g);
        add_tensors(text, g);
        rig_text_add(text, "}");
    }
    rig_text_add(text, "]}\n");
    text->failed |= arena.failed;
    rig_arena_free(&arena);
}
