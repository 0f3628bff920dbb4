// No advice is given on faith: each remedy is tried on the model of the scheduler first.
#include "diagnostics/explain/causes.h"

#include "diagnostics/explain/reasons.h"
#include "diagnostics/explain/what_if.h"
#include "util/util.h"

#include <stdlib.h>
#include <string.h>

enum { OPS_NAMED = 4 };

typedef struct group {
    int example; // the costliest
    int n_nodes, first_layer, last_layer;
    rig_tallies ops; // weighed by their seconds
    double seconds;
} group;

typedef struct finder {
    const rig_graph_view *g;
    int backend;
    rig_arena *arena;
    group *groups;
    int n_groups;
    int *group_of; // by node
} finder;

void rig_count_in(rig_tallies *all, const char *key, const char *detail, double weight) {
    struct rig_tally *t = all->items;
    while (t < all->items + all->count && strcmp(t->key, key) != 0)
        t++;
    if (t == all->items + RIG_MAX_TALLIES)
        return;
    if (t == all->items + all->count)
        all->items[all->count++] = (struct rig_tally){key, detail, 0, 0};
    t->detail = t->detail && strcmp(t->detail, detail) == 0 ? detail : NULL;
    t->count++;
    t->weight += weight;
}

static int heavier_first(const void *a, const void *b) {
    double x = ((const struct rig_tally *)a)->weight, y = ((const struct rig_tally *)b)->weight;
    return (x < y) - (x > y);
}

void rig_put_heaviest_first(rig_tallies *all) {
    qsort(all->items, all->count, sizeof *all->items, heavier_first);
}

rig_tallies rig_tally_ops(const rig_graph_view *graph) {
    rig_tallies ops = {0};
    for (int i = 0; i < graph->scene.graph.n_nodes; i++)
        if (rig_computes(&graph->scene.tensors[i]))
            rig_count_in(&ops, graph->scene.tensors[i].op, "", 1);
    return ops;
}

static bool is_supported(const finder *f, int node) {
    return rig_has_backend(f->g->scene.tensors[node].supporters, f->backend);
}

// For a node that reached the backend, the kernel that Outrigger did not give to its device.
static const rig_seen_kernel *stray_kernel(const finder *f, int node) {
    int kernel = f->g->nodes[node].kernel;
    const rig_seen_kernel *seen = kernel == RIG_NONE ? NULL : &f->g->kernels[kernel].seen;
    bool has_arrived = f->g->schedule.decisions[node].backend == f->backend;
    return has_arrived && seen && !seen->is_on_chosen_device && !seen->is_folded ? seen : NULL;
}

// Reasons that differ only in their figures are one reason. The digit in q2_K is not a figure.
static bool say_the_same(const char *a, const char *b) {
    for (; *a && *a == *b; a++, b++) {
        if (*a != ' ')
            continue;
        a += strspn(a + 1, "0123456789.");
        b += strspn(b + 1, "0123456789.");
    }
    return *a == *b;
}

static bool share_a_cause(const finder *f, int a, int b) {
    const rig_decision *x = &f->g->schedule.decisions[a], *y = &f->g->schedule.decisions[b];
    const rig_seen_kernel *first = stray_kernel(f, a), *second = stray_kernel(f, b);
    if (first || second)
        return first && second && strcmp(first->device, second->device) == 0 &&
               say_the_same(f->g->nodes[a].why_placed, f->g->nodes[b].why_placed);
    if (x->rule == RIG_RULE_UNKNOWN || y->rule == RIG_RULE_UNKNOWN)
        return x->rule == y->rule && x->backend == y->backend;
    return x->backend == y->backend && is_supported(f, a) == is_supported(f, b) &&
           (!is_supported(f, a) || x->rule == y->rule);
}

static void add_to_group(finder *f, int node) {
    int index = 0;
    while (index < f->n_groups && !share_a_cause(f, f->groups[index].example, node))
        index++;
    if (index == f->n_groups) {
        group fresh = {.example = node, .first_layer = INT16_MAX, .last_layer = RIG_NONE};
        if (!RIG_APPEND(f->arena, f->groups, f->n_groups, fresh))
            return;
    }
    f->group_of[node] = index + 1;
    group *each = &f->groups[index];
    const rig_node_view *view = &f->g->nodes[node];
    rig_count_in(&each->ops, f->g->scene.tensors[node].op, "", view->seconds);
    if (view->seconds > f->g->nodes[each->example].seconds)
        each->example = node;
    each->n_nodes++;
    each->seconds += view->seconds;
    if (view->layer != RIG_NONE) {
        each->first_layer = (int)rig_min(each->first_layer, view->layer);
        each->last_layer = (int)rig_max(each->last_layer, view->layer);
    }
}

// What ggml spends between splits goes to the node that caused each, by the bytes it copies.
static void charge_for_copies(finder *f) {
    const rig_placement *schedule = &f->g->schedule;
    for (int i = 1; i < schedule->n_splits && schedule->bytes_copied > 0; i++) {
        int culprit = f->group_of[schedule->splits[i].first_node];
        culprit = culprit ? culprit : f->group_of[schedule->splits[i - 1].first_node];
        if (culprit && f->groups)
            f->groups[culprit - 1].seconds += f->g->between_splits_seconds *
                                              (double)schedule->splits[i].bytes_copied /
                                              (double)schedule->bytes_copied;
    }
}

static void describe(const finder *f, const group *each, rig_text *text) {
    const rig_graph_view *g = f->g;
    for (int i = 0; i < rig_min(each->ops.count, OPS_NAMED); i++)
        rig_text_add(text, "%s%d %s", i ? ", " : "", each->ops.items[i].count,
                     each->ops.items[i].key);
    if (each->ops.count > OPS_NAMED)
        rig_text_add(text, " and %d other op%s", each->ops.count - OPS_NAMED,
                     rig_plural(each->ops.count - OPS_NAMED));
    if (each->last_layer == each->first_layer)
        rig_text_add(text, " in layer %d", each->first_layer);
    else if (each->last_layer != RIG_NONE)
        rig_text_add(text, " in layers %d-%d", each->first_layer, each->last_layer);

    const rig_seen_kernel *kernel = stray_kernel(f, each->example);
    const rig_decision *d = &g->schedule.decisions[each->example];
    rig_text_add(text, " on %s: ", kernel ? kernel->device : rig_backend_name(g, d->backend));
    if (kernel) {
        rig_text_add(text, "%s", g->nodes[each->example].why_placed);
    } else if (d->rule != RIG_RULE_UNKNOWN && !is_supported(f, each->example)) {
        rig_text_add(text, "unsupported by %s", rig_backend_name(g, f->backend));
    } else {
        rig_text_add(text, "for %s, ", g->nodes[each->example].label);
        if (d->rule == RIG_RULE_SPREAD)
            rig_add_why_not(text, g, each->example, f->backend);
        else
            rig_add_rule(text, g, each->example);
    }
    rig_text_add(text, ".");
}

typedef struct remedy {
    char changes[40];
    int n_won, n_splits; // of the group's nodes, and in the whole graph
} remedy;

static remedy try_remedy(const finder *f, int index, const char *sign, const char *word) {
    remedy r = {0};
    snprintf(r.changes, sizeof r.changes, "%s%s", sign, word);
    rig_arena arena = {0};
    rig_prediction p;
    if (rig_what_if(f->g, f->backend, r.changes, &arena, &p) && p.schedule.stranded == RIG_NONE) {
        r.n_splits = p.schedule.n_splits;
        for (int i = 0; i < f->g->scene.graph.n_nodes; i++)
            r.n_won += f->group_of[i] == index + 1 && p.schedule.decisions[i].backend == f->backend;
    }
    rig_arena_free(&arena);
    return r;
}

static remedy better(remedy a, remedy b) {
    return b.n_won > a.n_won || (b.n_won == a.n_won && b.n_splits < a.n_splits) ? b : a;
}

// The op, of those that the backend lacks, whose support wins most of the group.
static remedy best_new_op(const finder *f, int index) {
    remedy best = {0};
    for (const group *other = f->groups; other < f->groups + f->n_groups; other++)
        for (int i = 0; i < other->ops.count && !is_supported(f, other->example); i++)
            best = better(best, try_remedy(f, index, "+", other->ops.items[i].key));
    return best;
}

static void add_remedy(const finder *f, const group *each, remedy r, bool is_first,
                       rig_text *text) {
    const char *backend = rig_backend_name(f->g, f->backend);
    rig_text_add(text, is_first ? "If " : "; or if ");
    if (strcmp(r.changes, RIG_HOST_BUFFERS) == 0)
        rig_text_add(text, "%s used the CPU's buffer type", backend);
    else if (strcmp(r.changes, RIG_NO_PINS) == 0)
        rig_text_add(text, "the program pinned nothing");
    else
        rig_text_add(text, "%s supported %s", backend, r.changes + 1);
    rig_text_add(text, " (--what-if %s), it would get ", r.changes);
    rig_text_add(text, r.n_won == each->n_nodes ? "all %d" : "%d of them", r.n_won);
    rig_text_add(text, ", in %d split%s", r.n_splits, rig_plural(r.n_splits));
}

static const char *advice_for_stray(const rig_seen_kernel *kernel, const rig_node_view *node) {
    if (kernel->is_handed_back)
        return "Only a kernel in Outrigger for this op and type would change that.";
    if (!node->is_accepted)
        return "The device's driver would have to accept them.";
    // Of those that it accepts, only cost and memory keep any off the device.
    return strncmp(node->why_placed, "about ", strlen("about ")) == 0
               ? "--place all would give them to the device."
               : "Their weights would need more memory, or a smaller type.";
}

// Returns the changes that the first remedy makes, or NULL.
static const char *advise(const finder *f, int index, rig_text *text) {
    const group *each = &f->groups[index];
    const rig_seen_kernel *kernel = stray_kernel(f, each->example);
    rig_rule rule = f->g->schedule.decisions[each->example].rule;
    if (kernel) {
        rig_text_add(text, "%s", advice_for_stray(kernel, &f->g->nodes[each->example]));
        return NULL;
    }
    if (rule == RIG_RULE_UNKNOWN) {
        rig_text_add(text, "This ggml places nodes by a rule that Outrigger does not know.");
        return NULL;
    }
    const char *backend = rig_backend_name(f->g, f->backend);
    bool is_gpu = f->g->scene.graph.backends[f->backend].is_gpu;
    remedy remedies[2] = {is_supported(f, each->example)
                              ? best_new_op(f, index)
                              : try_remedy(f, index, "+", each->ops.items[0].key)};
    if (is_supported(f, each->example) && !is_gpu)
        remedies[1] = better(try_remedy(f, index, "", RIG_HOST_BUFFERS),
                             try_remedy(f, index, "", RIG_NO_PINS));
    const remedy *first = &remedies[remedies[1].n_won > remedies[0].n_won],
                 *second = &remedies[first == remedies];
    if (first->n_won > 0)
        add_remedy(f, each, *first, true, text);
    if (second->n_won > 0)
        add_remedy(f, each, *second, false, text);
    if (first->n_won > 0)
        rig_text_add(text, ".");
    else if (each->last_layer == RIG_NONE && strcmp(each->ops.items[0].key, "GET_ROWS") == 0)
        rig_text_add(text,
                     "The program keeps its token embeddings with the CPU, whatever %s supports.",
                     backend);
    else if (is_gpu)
        rig_text_add(text, "Their layers' weights and cache would have to be on %s (-ngl, -ot).",
                     backend);
    else
        rig_text_add(text, "No one change to %s would move them.", backend);
    return first->n_won > 0 ? rig_arena_text(f->arena, first->changes) : NULL;
}

static const char *keep(rig_arena *arena, rig_text *text) {
    char *chars = rig_text_finish(text);
    const char *kept = chars ? rig_arena_text(arena, chars) : NULL;
    free(chars);
    arena->failed |= !kept;
    return kept ? kept : "";
}

static rig_cause device_copies(const finder *f) {
    rig_cause cause = {.advice =
                           "If the device also ran the nodes between its own, these would go."};
    rig_estimate measured = rig_measured_on(f->g, f->backend);
    int count = 0;
    for (int i = 0; i < f->g->schedule.n_splits; i++) {
        const rig_split_view *split = &f->g->splits[i];
        for (int k = 0; k < split->n_kernels && f->g->schedule.splits[i].backend == f->backend;
             k++) {
            cause.seconds += f->g->kernels[split->first_kernel + k].copy_seconds;
            count += f->g->kernels[split->first_kernel + k].bytes_copied > 0;
        }
    }
    if (count == 0)
        return cause;
    if (count == 1)
        cause.advice = "These are its inputs, and in a first run its state.";
    rig_text text = {0};
    rig_text_add(&text, "Copies to and from the device's own memory, at %d point%s: ", count,
                 rig_plural(count));
    rig_add_bytes(&text, measured.bytes_copied);
    rig_text_add(&text, " in ");
    rig_add_seconds(&text, cause.seconds);
    rig_text_add(&text, " a run.");
    cause.what = keep(f->arena, &text);
    return cause;
}

static int costlier_cause_first(const void *a, const void *b) {
    double x = ((const rig_cause *)a)->seconds, y = ((const rig_cause *)b)->seconds;
    return (x < y) - (x > y);
}

rig_causes rig_find_causes(const rig_graph_view *graph, int backend, rig_arena *arena) {
    finder f = {graph, backend, arena, .group_of = RIG_NEW(arena, int, graph->scene.graph.n_nodes)};
    for (int i = 0; f.group_of && i < graph->scene.graph.n_nodes; i++) {
        const rig_decision *d = &graph->schedule.decisions[i];
        if (rig_computes(&graph->scene.tensors[i]) &&
            (d->backend != backend || d->rule == RIG_RULE_UNKNOWN || stray_kernel(&f, i)))
            add_to_group(&f, i);
    }
    rig_causes causes = {RIG_NEW(arena, rig_cause, f.n_groups + 1), 0};
    if (!f.group_of || !causes.items)
        return causes;
    charge_for_copies(&f);
    for (int i = 0; i < f.n_groups; i++) {
        group *each = &f.groups[i];
        rig_put_heaviest_first(&each->ops);
        rig_text what = {0}, advice = {0};
        describe(&f, each, &what);
        const char *changes = advise(&f, i, &advice);
        causes.items[causes.count++] = (rig_cause){keep(arena, &what), keep(arena, &advice),
                                                   changes, each->n_nodes, each->seconds};
    }
    causes.items[causes.count] = device_copies(&f);
    causes.count += causes.items[causes.count].what != NULL;
    qsort(causes.items, causes.count, sizeof(rig_cause), costlier_cause_first);
    return causes;
}
