// Marks what depends on weights alone, so that it is computed when the plan is bound and then only
// if one of those weights is rewritten. Its results become weights like any other.
#include "passes/folding.h"
#include "passes/uses.h"

// Keeping a result costs memory for as long as the plan lives. Widening F16 to F32 is worth that,
// and spreading a row over a whole batch is not.
enum { MOST_GROWTH = 2 };

// Whether a node's operands are all weights, or folded from them.
static bool reads_only_weights(const rig_reads *reads, const bool *is_folded) {
    for (int i = 0; i < reads->count; i++)
        if (!reads->tensors[i]->constant && !is_folded[reads->tensors[i]->value->id])
            return false;
    return true;
}

static bool is_worth_keeping(const rig_tensor *result, const rig_tensor *operand) {
    return result->value->size <= MOST_GROWTH * operand->value->size;
}

static bool can_fold(const rig_compilation *unit, const rig_node *node, const rig_reads *reads,
                     const rig_uses *uses, rig_why *why) {
    const rig_tensor *largest = reads->tensors[0];
    for (int i = 1; i < reads->count; i++)
        largest =
            reads->tensors[i]->value->size > largest->value->size ? reads->tensors[i] : largest;
    if (unit->target->options.strict)
        return rig_decline(why, "under --strict the device runs every node itself");
    for (int i = 0; i < reads->count; i++)
        if (reads->tensors[i]->value->may_be_input)
            return rig_decline(why, "%s may be an input", reads->tensors[i]->name);
    if (node->op == RIG_OP_OPAQUE)
        return rig_decline(why, "only the host knows whether it gives the same result every time");
    if (node->extra_dst[0])
        return rig_decline(why, "%s has several results", node->name);
    if (rig_is_external(node->dst) && !node->dst->value->is_foldable)
        return rig_decline(why, "%s can be read from outside the graph", node->name);
    if (uses[node->dst->value->id].n_writers != 1)
        return rig_decline(why, "%s is written again", node->dst->name);
    return rig_assume(unit->graph, is_worth_keeping, node->dst, largest) ||
           rig_decline(why, "keeping it would take %zu bytes, for weights of %zu",
                       node->dst->value->size, largest->value->size);
}

void rig_hoist_folded(rig_compilation *unit) {
    rig_graph *graph = unit->graph;
    rig_node **others = RIG_NEW(&unit->scratch, rig_node *, graph->n_nodes);
    bool *is_folded = RIG_NEW(&unit->scratch, bool, graph->n_values);
    if (!others || !is_folded)
        return;
    int n_folded = 0, n_others = 0;
    for (int i = 0; i < graph->n_nodes; i++) {
        rig_node *node = graph->nodes[i];
        is_folded[node->dst->value->id] = node->notes->place == RIG_AT_BIND;
        *(node->notes->place == RIG_AT_BIND ? &graph->nodes[n_folded++] : &others[n_others++]) =
            node;
    }
    // A result that only other folded nodes read need not be kept.
    for (int i = 0; i < n_folded; i++) {
        rig_value *value = graph->nodes[i]->dst->value;
        value->role = value->is_foldable ? RIG_ROLE_FOLDED : RIG_ROLE_PRIVATE;
    }
    for (int i = 0; i < n_others; i++) {
        graph->nodes[n_folded + i] = others[i];
        rig_reads reads;
        rig_node_reads(others[i], &reads);
        for (int r = 0; r < reads.count; r++)
            if (is_folded[reads.tensors[r]->value->id])
                reads.tensors[r]->value->role = RIG_ROLE_FOLDED;
    }
    for (int i = 0; i < graph->n_tensors && n_folded > 0; i++)
        if (is_folded[graph->tensors[i]->value->id])
            graph->tensors[i]->constant = graph->tensors[i]->value->role == RIG_ROLE_FOLDED;
}

void rig_pass_fold(rig_compilation *unit) {
    const rig_graph *graph = unit->graph;
    const rig_uses *uses = rig_find_uses(unit);
    bool *is_folded = RIG_NEW(&unit->scratch, bool, graph->n_values), has_folded = false;
    for (int i = 0; uses && is_folded && i < graph->n_nodes; i++) {
        rig_node *node = graph->nodes[i];
        rig_reads reads;
        rig_node_reads(node, &reads);
        rig_why why;
        if (reads.count == 0 || !reads_only_weights(&reads, is_folded))
            continue;
        if (!can_fold(unit, node, &reads, uses, &why)) {
            rig_hold_back(unit, node, &why);
            continue;
        }
        has_folded = is_folded[node->dst->value->id] = true;
        node->notes->place = RIG_AT_BIND;
        node->notes->why_placed = "it depends on weights alone";
    }
    if (has_folded)
        rig_hoist_folded(unit);
}
