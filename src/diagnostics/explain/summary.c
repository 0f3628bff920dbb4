// The explanation that fits one screen, and the what-if.
#include "diagnostics/explain/causes.h"
#include "diagnostics/explain/reasons.h"
#include "diagnostics/explain/views.h"
#include "diagnostics/explain/what_if.h"
#include "util/util.h"

#include <stdlib.h>
#include <string.h>
#include <strings.h>

enum { WIDTH = 100, HEIGHT = 24, ITEMS_NAMED = 4, GAPS_NAMED = 5 };

// Many builds put BLAS first, and it is rarely what the user is asking about.
int rig_chosen_backend(const rig_question *question, const rig_graph_view *graph) {
    int count = graph->scene.graph.n_backends;
    if (!question->backend)
        return count > 2 && strcmp(rig_backend_name(graph, 0), "BLAS") == 0;
    for (int i = 0; i < count; i++)
        if (strcasecmp(question->backend, rig_backend_name(graph, i)) == 0)
            return i;
    for (int i = 0; i < count; i++)
        if (rig_main_plan(graph, i) &&
            strcasecmp(question->backend, rig_main_plan(graph, i)->device.name) == 0)
            return i;
    return RIG_NONE;
}

int rig_add_wrapped(rig_text *text, const char *lead, rig_text *paragraph) {
    char *chars = rig_text_finish(paragraph);
    int n_lines = 0, indent = (int)strlen(lead);
    text->failed |= !chars;
    for (const char *rest = chars; rest && *rest; n_lines++) {
        int length = (int)strnlen(rest, WIDTH - indent);
        while (rest[length] && rest[length] != ' ' && memchr(rest, ' ', length))
            length--;
        rig_text_add(text, "%*s%.*s\n", indent, n_lines ? "" : lead, length, rest);
        rest += length + strspn(rest + length, " ");
    }
    free(chars);
    return n_lines;
}

// The costliest graph that has the chosen backend.
static const rig_graph_view *main_graph(const rig_question *q) {
    for (int i = 0; i < q->observation->n_graphs; i++)
        if (rig_chosen_backend(q, q->observation->graphs[i]) != RIG_NONE)
            return q->observation->graphs[i];
    return q->observation->graphs[0];
}

static double percent(double part, double whole) {
    return whole > 0 ? 100 * part / whole : 0;
}

static void add_overview(rig_text *line, const rig_observation *o, const rig_graph_view *g) {
    int n_runs = 0, n_unknown = 0;
    double seconds = 0;
    for (int i = 0; i < o->n_graphs; i++) {
        n_runs += o->graphs[i]->n_runs;
        n_unknown += o->graphs[i]->n_unknown;
        seconds += o->graphs[i]->total_seconds;
    }
    rig_text_add(line, "%d run%s of %d graph%s %s ", n_runs, rig_plural(n_runs), o->n_graphs,
                 rig_plural(o->n_graphs), g->is_modelled ? "would take" : "took");
    rig_add_seconds(line, seconds);
    rig_text_add(line, "%s", g->is_modelled ? " by the cost model" : "");
    if (n_unknown)
        rig_text_add(line, ", with cause unknown for %d nodes and splits", n_unknown);
    if (o->n_graphs > 1)
        rig_text_add(line, ". Graph %d took %.0f%% of that", g->number,
                     percent(g->total_seconds, seconds));
    rig_text_add(line, ": %d nodes, %d split%s, ", rig_count_on(g, &g->schedule, RIG_NONE, NULL),
                 g->scene.graph.n_splits, rig_plural(g->scene.graph.n_splits));
    rig_add_bytes(line,
                  (double)g->schedule.bytes_copied + rig_measured_on(g, RIG_NONE).bytes_copied);
    rig_text_add(line, " copied and ");
    rig_add_seconds(line, g->seconds);
    rig_text_add(line, " a run.");
}

static void add_backend(rig_text *line, const rig_graph_view *g, int backend) {
    static const char *const phrases[RIG_RULE_COUNT] = {
        "with cause unknown", "pinned",    "where stored",     "as inputs",
        "following a weight", "offloaded", "by spreading",     "as unsupported elsewhere",
        "upgraded",           "as views",  "following a user", "as first to support"};
    rig_tallies rules = {0};
    double seconds = 0;
    for (int i = 0; i < g->scene.graph.n_nodes; i++) {
        if (g->schedule.decisions[i].backend != backend || !rig_computes(&g->scene.tensors[i]))
            continue;
        rig_count_in(&rules, phrases[g->schedule.decisions[i].rule], g->scene.tensors[i].op, 1);
    }
    for (int i = 0; i < g->schedule.n_splits; i++)
        seconds += g->schedule.splits[i].backend == backend ? g->splits[i].seconds : 0;
    rig_put_heaviest_first(&rules);
    rig_text_add(line, "%s", rig_backend_name(g, backend));
    if (rig_count_our_backends(g) > 1 && rig_main_plan(g, backend))
        rig_text_add(line, ", which is %s", rig_main_plan(g, backend)->device.name);
    rig_text_add(line, " (%.0f%% of the time): %s", percent(seconds, g->seconds),
                 rules.count ? "" : "no nodes");
    for (const struct rig_tally *t = rules.items; t < rules.items + rules.count; t++)
        rig_text_add(line, "%s%d %s%s%s", t > rules.items ? ", " : "", t->count,
                     t->detail ? t->detail : "", t->detail ? " " : "", t->key);
}

static void add_kernels(rig_text *line, const rig_graph_view *g) {
    rig_tallies ops = {0};
    int n_kernels = 0, n_nodes = 0;
    for (const rig_kernel_view *k = g->kernels; k < g->kernels + g->n_kernels; k++) {
        rig_count_in(&ops, k->seen.op, k->seen.device, k->seconds);
        n_kernels += !k->seen.is_joined && !k->seen.is_folded;
        n_nodes += k->n_nodes;
    }
    rig_put_heaviest_first(&ops);
    rig_text_add(line, "Outrigger ran %d nodes as %d kernels: ", n_nodes, n_kernels);
    for (const struct rig_tally *t = ops.items; t < ops.items + rig_min(ops.count, ITEMS_NAMED);
         t++)
        rig_text_add(line, "%s%s%s%s %.0f%%", t > ops.items ? ", " : "", t->key,
                     t->detail ? " on " : "", t->detail ? t->detail : "",
                     percent(t->weight, g->seconds));
    if (!g->is_modelled)
        rig_text_add(line, ", preparing %.0f%%", percent(g->prepare_seconds, g->seconds));
}

// Returns how many fitted.
static int add_causes(rig_text *text, const rig_graph_view *g, rig_causes causes, int n_lines) {
    for (int i = 0; i < causes.count; i++) {
        size_t start = text->length;
        rig_text line = {0};
        char lead[16];
        snprintf(lead, sizeof lead, "%4.0f%%  ", percent(causes.items[i].seconds, g->seconds));
        rig_text_add(&line, "%s", causes.items[i].what);
        n_lines -= rig_add_wrapped(text, lead, &line);
        rig_text_add(&line, "%s", causes.items[i].advice);
        n_lines -= rig_add_wrapped(text, "       > ", &line);
        if (n_lines < 0) {
            text->length = start;
            return i;
        }
    }
    return causes.count;
}

void rig_write_summary(rig_text *text, const rig_question *question) {
    enum { FRAME = 4 }; // lines besides those counted
    const rig_graph_view *g = main_graph(question);
    int backend = (int)rig_max(rig_chosen_backend(question, g), 0);
    rig_text line = {0};
    add_overview(&line, question->observation, g);
    int n_lines = rig_add_wrapped(text, "", &line);
    for (int i = 0; i < g->scene.graph.n_backends; i++) {
        add_backend(&line, g, i);
        n_lines += rig_add_wrapped(text, "  ", &line);
    }
    if (g->n_kernels > 0) {
        add_kernels(&line, g);
        n_lines += rig_add_wrapped(text, "  ", &line);
    }
    rig_add_bad_quotes(&line, g);
    n_lines += rig_add_wrapped(text, "", &line);
    const rig_seen_plan *plan = rig_main_plan(g, backend);
    n_lines += plan ? rig_add_ranking(text, plan, GAPS_NAMED) : 0;

    rig_arena arena = {0};
    rig_causes causes = rig_find_causes(g, backend, &arena);
    rig_text_add(
        text,
        causes.count ? "\nWhat keeps work off %s, costliest first:\n" : "\nEvery node ran on %s.\n",
        plan && rig_count_our_backends(g) == 1 ? plan->device.name : rig_backend_name(g, backend));
    int n_left = causes.count - add_causes(text, g, causes, HEIGHT - FRAME - n_lines);
    if (n_left > 0)
        rig_text_add(text, "       and %d cheaper cause%s\n", n_left, rig_plural(n_left));
    rig_text_add(
        text, "For more: --node NAME, --what-if +OP,-OP, --html FILE, --json FILE, --trace FILE\n");
    text->failed |= arena.failed;
    rig_arena_free(&arena);
}

static void add_changed_counts(rig_text *text, const rig_graph_view *g, int backend,
                               const rig_prediction *p) {
    rig_tallies ops = rig_tally_ops(g);
    rig_text_add(text, "  %-22s %10s %10s\n", "", "now", "then");
    for (const struct rig_tally *t = ops.items; t < ops.items + ops.count; t++) {
        int now = rig_count_on(g, &g->schedule, backend, t->key),
            then = rig_count_on(g, &p->schedule, backend, t->key);
        if (now || then)
            rig_text_add(text, "  %-22s %10d %10d  of %d\n", t->key, now, then, t->count);
    }
    rig_text_add(text, "  %-22s %10d %10d\n", "splits", g->schedule.n_splits, p->schedule.n_splits);
    rig_text_add(text, "  %-22s %10llu %10llu\n", "bytes copied",
                 (unsigned long long)g->schedule.bytes_copied,
                 (unsigned long long)p->schedule.bytes_copied);
    rig_text_add(text, "%d weight%s would move (", p->n_weights_moved,
                 rig_plural(p->n_weights_moved));
    rig_add_bytes(text, (double)p->weight_bytes_moved);
    rig_text_add(text, ").\n");
}

void rig_write_what_if(rig_text *text, const rig_question *question) {
    const rig_graph_view *g = main_graph(question);
    int backend = (int)rig_max(rig_chosen_backend(question, g), 0);
    if (rig_add_device_what_if(text, g, backend, question->changes) &&
        !rig_changes_scheduling(question->changes))
        return;
    rig_arena arena = {0};
    rig_prediction p;
    rig_text_add(text, "Nodes of graph %d on %s, now and with %s:\n", g->number,
                 rig_backend_name(g, backend), question->changes);
    if (!rig_what_if(g, backend, question->changes, &arena, &p))
        text->failed = true;
    else if (p.schedule.stranded == RIG_NONE)
        add_changed_counts(text, g, backend, &p);
    else
        rig_text_add(
            text,
            "ggml would abort: no backend that can reach the memory of %s would support it.\n",
            p.schedule.stranded < g->scene.graph.n_tensors ? g->nodes[p.schedule.stranded].label
                                                           : "a weight");
    if (g->n_unknown > 0)
        rig_text_add(text, "This is unreliable: some of the real placement has cause unknown.\n");
    rig_arena_free(&arena);
}
