// Gives nodes to the libraries in the driver's dispatch table.
//
// A library computes fixed patterns, and fusion would hide them by attaching whatever comes next.
// So this goes first, and fuse then makes one node of each matched chain and adds nothing to it.
#include "ir/expr.h"
#include "ir/ops.h"
#include "ir/scalars.h"
#include "passes/hazards.h"
#include "passes/uses.h"
#include "util/util.h"

#include <string.h>

enum { LONGEST_CHAIN = 8 };

typedef struct pattern {
    rig_op op;
    rig_fn functions[LONGEST_CHAIN - 1];
    int n_functions;
} pattern;

static bool next_word(const char **text, char *word, size_t size) {
    *text += strspn(*text, " ");
    size_t length = strcspn(*text, " ");
    snprintf(word, size, "%.*s", (int)length, *text);
    *text += length;
    return length > 0;
}

static bool parse(const char *text, pattern *out) {
    char word[32];
    next_word(&text, word, sizeof word);
    *out = (pattern){.op = rig_op_named(word)};
    while (next_word(&text, word, sizeof word)) {
        if (out->n_functions == LONGEST_CHAIN - 1 || rig_fn_named(word) == RIG_FN_COUNT)
            return false;
        out->functions[out->n_functions++] = rig_fn_named(word);
    }
    return out->op != RIG_OP_MAP && out->op != RIG_OP_OPAQUE && out->op != RIG_OP_COUNT;
}

rig_status rig_check_dispatch_table(const rig_dispatch_rule *table, rig_why *why) {
    pattern parsed;
    for (const rig_dispatch_rule *rule = table; rule && rule->pattern; rule++)
        if (!parse(rule->pattern, &parsed) || !rule->provider)
            return rig_fail(why, RIG_INVALID,
                            "the driver's dispatch rule '%.100s' needs to be an op and up to %d "
                            "functions, and to have a provider",
                            rule->pattern, LONGEST_CHAIN - 1);
    return RIG_OK;
}

static bool applies_only(const rig_node *node, rig_fn fn) {
    int n_calls = 0;
    for (int i = 0; i < node->n_terms; i++)
        n_calls += node->terms[i].kind == RIG_TERM_CALL;
    return node->op == RIG_OP_MAP && n_calls == 1 && node->terms[node->n_terms - 1].fn == fn;
}

// The position of the one node that reads what the node at `at` makes, or -1.
static int only_reader(const rig_graph *graph, const rig_uses *uses, int at) {
    const rig_value *made = graph->nodes[at]->dst->value;
    if (made->role != RIG_ROLE_PRIVATE || uses[made->id].n_writers != 1)
        return -1;
    for (int i = at + 1; i < rig_min(graph->n_nodes, at + RIG_MOTION_LIMIT); i++) {
        int n_reads = rig_reads_of(graph->nodes[i], made);
        if (n_reads > 0)
            return n_reads == uses[made->id].n_reads ? i : -1;
    }
    return -1;
}

// Returns the length of the chain, or 0.
static int match(const rig_graph *graph, const rig_uses *uses, int at, const pattern *wanted,
                 rig_node **chain) {
    chain[0] = graph->nodes[at];
    if (chain[0]->op != wanted->op || chain[0]->n_terms > 0 || chain[0]->rule ||
        chain[0]->notes->place == RIG_AT_BIND)
        return 0;
    for (int i = 0; i < wanted->n_functions; i++) {
        at = only_reader(graph, uses, at);
        if (at < 0 || graph->nodes[at]->notes->chain ||
            !applies_only(graph->nodes[at], wanted->functions[i]))
            return 0;
        chain[i + 1] = graph->nodes[at];
    }
    return wanted->n_functions + 1;
}

// Later passes overwrite nodes, so the plan keeps copies.
static void remember(rig_compilation *unit, const rig_region *chain, bool was_wanted) {
    rig_arena *arena = &unit->graph->arena;
    rig_offered_chain *offered = RIG_NEW(arena, rig_offered_chain, 1);
    rig_node **copies = RIG_NEW(arena, rig_node *, chain->n_nodes);
    if (!offered || !copies)
        return;
    for (int i = 0; i < chain->n_nodes; i++) {
        copies[i] = rig_arena_copy(arena, chain->nodes[i], sizeof(rig_node));
        rig_fix_scalars(unit->graph, chain->nodes[i]); // the copies are not given new ones
    }
    *offered = (rig_offered_chain){unit->plan->offered, {chain->n_nodes, copies}, was_wanted};
    unit->plan->offered = offered;
}

static bool is_wanted(rig_compilation *unit, const rig_region *chain, rig_why *why) {
    rig_device *device = unit->target->devices[RIG_ON_DEVICE];
    rig_offer offer;
    if (!rig_device_accepts(device, chain->nodes[0], &offer, why))
        return false;
    bool holds = rig_device_wants(device, chain, why);
    remember(unit, chain, holds);
    return holds;
}

static void offer_chain(rig_compilation *unit, const rig_dispatch_rule *rule,
                        const rig_region *chain) {
    rig_node *first = chain->nodes[0];
    rig_why why = {"the driver gave no reason"};
    first->rule = rule;
    if (!is_wanted(unit, chain, &why)) {
        first->rule = NULL;
        rig_hold_back(unit, first, &why);
        return;
    }
    for (int i = 0; i < chain->n_nodes; i++)
        chain->nodes[i]->notes->chain = first;
}

void rig_pass_dispatch(rig_compilation *unit) {
    const rig_dispatch_rule *rule = unit->target->devices[RIG_ON_DEVICE]->dispatch.table;
    const rig_uses *uses = rule ? rig_find_uses(unit) : NULL;
    for (pattern wanted; uses && rule->pattern && parse(rule->pattern, &wanted); rule++) {
        for (int at = 0; at < unit->graph->n_nodes; at++) {
            rig_node *nodes[LONGEST_CHAIN];
            rig_region chain = {match(unit->graph, uses, at, &wanted, nodes), nodes};
            if (chain.n_nodes > 0)
                offer_chain(unit, rule, &chain);
        }
    }
}
