#include "passes/hazards.h"

#include "ir/ops.h"

bool rig_has_same_shape(const rig_tensor *a, const rig_tensor *b) {
    return rig_same_shape(a, b);
}

static bool start_together(const rig_tensor *a, const rig_tensor *b) {
    return a->value == b->value && a->type == b->type && a->offset == b->offset;
}

bool rig_is_same_view(const rig_tensor *a, const rig_tensor *b) {
    for (int axis = 0; axis < RIG_RANK; axis++)
        if (a->shape[axis] != b->shape[axis] ||
            (a->shape[axis] > 1 && a->stride[axis] != b->stride[axis] && rig_elements(a) > 0))
            return false;
    return start_together(a, b);
}

bool rig_is_same_stream(const rig_tensor *a, const rig_tensor *b) {
    return start_together(a, b) && rig_elements(a) == rig_elements(b) &&
           (rig_elements(a) == 0 || (rig_is_packed(a) && rig_is_packed(b)));
}

static bool are_apart(const rig_tensor *a, const rig_tensor *b) {
    bool may_share =
        a->value == b->value || (a->value->memory && a->value->memory == b->value->memory);
    return !may_share || !rig_overlap(rig_tensor_range(a), rig_tensor_range(b));
}

static bool stays_clear(rig_graph *graph, const rig_node *writer, int n, const rig_tensor *other,
                        rig_why *why) {
    const rig_tensor *dst = rig_nth_dst(writer, n);
    if (dst->value != other->value && !(rig_is_external(dst) && rig_is_external(other)))
        return true;
    // Two views of one value usually overlap. If they do not today, they may at the next sizes.
    return (dst->value != other->value && rig_assume(graph, are_apart, dst, other)) ||
           rig_decline(why, "%s writes over %s", writer->name, other->name);
}

// When `a` is `b`, each of its results is compared with the others.
static bool store_apart(rig_graph *graph, const rig_node *a, const rig_node *b, rig_why *why) {
    for (int n = 0; rig_nth_dst(a, n); n++)
        for (int m = a == b ? n + 1 : 0; rig_nth_dst(b, m); m++)
            if (!stays_clear(graph, a, n, rig_nth_dst(b, m), why))
                return false;
    return true;
}

bool rig_leaves_reads_alone(rig_graph *graph, const rig_node *writer, const rig_node *reader,
                            const rig_value *except, rig_why *why) {
    if (rig_writes_sources(writer))
        return rig_decline(why, "%s may write to any of its sources", writer->name);
    rig_reads reads;
    rig_node_reads(reader, &reads);
    for (int n = 0; rig_nth_dst(writer, n); n++) {
        const rig_tensor *own_state =
            writer == reader && rig_updates_in_place(writer, n) ? rig_nth_dst(writer, n) : NULL;
        for (int i = 0; i < reads.count; i++)
            if (reads.tensors[i]->value != except && reads.tensors[i] != own_state &&
                !stays_clear(graph, writer, n, reads.tensors[i], why))
                return false;
    }
    return writer != reader || store_apart(graph, writer, writer, why);
}

bool rig_are_independent(rig_graph *graph, const rig_node *a, const rig_node *b,
                         const rig_value *except, rig_why *why) {
    return rig_leaves_reads_alone(graph, a, b, except, why) &&
           rig_leaves_reads_alone(graph, b, a, NULL, why) && store_apart(graph, a, b, why);
}

bool rig_can_pass(rig_graph *graph, const rig_node *node, int first, int end, rig_why *why) {
    if (end - first > RIG_MOTION_LIMIT)
        return rig_decline(why, "%s would have to move past more than %d nodes", node->name,
                           RIG_MOTION_LIMIT);
    for (int i = first; i < end; i++)
        if (graph->nodes[i] && !rig_are_independent(graph, graph->nodes[i], node, NULL, why))
            return false;
    return true;
}
