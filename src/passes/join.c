// Brings matmuls that share their activations next to one another and marks them as one kernel,
// along with the norm that produces those activations. The driver then quantises each row once,
// while it is still in cache, and its threads meet once instead of after every matmul.
#include "passes/hazards.h"
#include "passes/uses.h"
#include "util/util.h"

#include <string.h>

static bool can_join_on(const rig_compilation *unit, const rig_node *node) {
    return unit->target->devices[node->notes->place]->info.joins_matmuls;
}

// True if `next` uses the result of `last` only as an argument, element for element.
static bool follows_elementwise(rig_graph *graph, const rig_node *last, const rig_node *next) {
    int n_reads = 0;
    for (int i = 0; i < next->n_args; i++) {
        if (next->arg[i]->value != last->dst->value)
            continue;
        if (!rig_assume(graph, rig_is_same_view, next->arg[i], last->dst))
            return false;
        n_reads++;
    }
    return n_reads > 0 && n_reads == rig_reads_of(next, last->dst->value) && !last->rows &&
           rig_assume(graph, rig_has_same_shape, last->result, last->dst) &&
           rig_assume(graph, rig_has_same_shape, last->result, next->result);
}

// The group is at positions [first, end), and the candidate at `at`.
static bool can_add(rig_graph *graph, int first, int end, int at, rig_why *why) {
    const rig_node *candidate = graph->nodes[at];
    for (int i = first; i < end; i++) {
        const rig_node *member = graph->nodes[i];
        bool is_chained = i == end - 1 && follows_elementwise(graph, member, candidate);
        if (!rig_are_independent(graph, member, candidate, is_chained ? member->dst->value : NULL,
                                 why))
            return false;
    }
    return rig_can_pass(graph, candidate, end, at, why);
}

// Returns the end of the group.
static int gather_siblings(rig_compilation *unit, int first) {
    rig_graph *graph = unit->graph;
    const rig_node *leader = graph->nodes[first];
    int end = first + 1;
    for (int at = end; at < rig_min(graph->n_nodes, first + RIG_MOTION_LIMIT); at++) {
        rig_node *candidate = graph->nodes[at];
        if (candidate->op != RIG_OP_MATMUL || candidate->src[1] != leader->src[1] ||
            candidate->notes->place != leader->notes->place)
            continue;
        rig_checkpoint before = rig_checkpoint_of(graph);
        rig_why why;
        if (!can_add(graph, first, end, at, &why)) {
            rig_roll_back(graph, before);
            rig_hold_back(unit, candidate, &why);
            continue;
        }
        memmove(&graph->nodes[end + 1], &graph->nodes[end], (at - end) * sizeof(rig_node *));
        graph->nodes[end++] = candidate;
        candidate->joined = true;
    }
    return end;
}

static bool can_lead(const rig_compilation *unit, const rig_node *norm, int first, int end) {
    rig_graph *graph = unit->graph;
    const rig_node *leader = graph->nodes[first];
    bool is_within_reach = norm->notes->place == leader->notes->place ||
                           (norm->notes->place == RIG_ON_CPU &&
                            unit->target->devices[leader->notes->place]->shared_cpu.uses_cpu);
    if (norm->op != RIG_OP_NORM || norm->dst != leader->src[1] || norm->rows || !is_within_reach ||
        !rig_assume(graph, rig_has_same_shape, norm->result, norm->dst))
        return false;
    for (int i = first; i < end; i++)
        if (rig_reads_of(graph->nodes[i], norm->dst->value) != 1 ||
            !rig_are_independent(graph, norm, graph->nodes[i], norm->dst->value, NULL))
            return false;
    return true;
}

static void bring_along(rig_node_notes *norm, rig_place place) {
    if (norm->place != place)
        norm->why_placed = "the driver computes it on the CPU, as it readies a matmul's rows";
    norm->place = place;
}

void rig_pass_join(rig_compilation *unit) {
    rig_graph *graph = unit->graph;
    for (int first = 0, end; first < graph->n_nodes; first = end) {
        rig_node *leader = graph->nodes[first];
        end = first + 1;
        if (leader->op != RIG_OP_MATMUL || !can_join_on(unit, leader))
            continue;
        end = gather_siblings(unit, first);
        rig_checkpoint before = rig_checkpoint_of(graph);
        leader->joined = first > 0 && can_lead(unit, graph->nodes[first - 1], first, end);
        if (leader->joined)
            bring_along(graph->nodes[first - 1]->notes, leader->notes->place);
        else
            rig_roll_back(graph, before);
    }
}
