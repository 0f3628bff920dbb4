// ggml never reuses the bytes of a cast, so a weight that a graph casts is always an output. It can
// still be computed just once, so long as nothing else that the graph stores shares those bytes.
#include "frontends/ggml/foldable.h"

#include "runtime/memory.h"

// Marks what depends on weights alone, and says whether that includes an output.
static bool mark_from_weights(const rig_graph *graph, bool *is_from_weights) {
    bool has_output = false;
    for (int i = 0; i < graph->n_values; i++)
        is_from_weights[i] =
            graph->values[i]->role == RIG_ROLE_CONSTANT && !graph->values[i]->may_be_input;
    for (int i = 0; i < graph->n_nodes; i++) {
        const rig_value *result = graph->nodes[i]->dst->value;
        rig_reads reads;
        rig_node_reads(graph->nodes[i], &reads);
        bool is_all = reads.count > 0;
        for (int r = 0; r < reads.count && is_all; r++)
            is_all = is_from_weights[reads.tensors[r]->value->id];
        is_from_weights[result->id] = is_all;
        has_output |= is_all && result->role == RIG_ROLE_OUTPUT;
    }
    return has_output;
}

static rig_range addresses_of(const rig_value *value) {
    size_t start = (uintptr_t)value->memory->bytes + value->offset;
    return (rig_range){start, start + value->size};
}

static bool find_shared_bytes(const rig_graph *graph, rig_ranges *shared) {
    rig_ranges seen = {0};
    bool has_memory = true;
    for (int i = 0; i < graph->n_values && has_memory; i++) {
        if (!graph->values[i]->memory)
            continue;
        rig_range own = addresses_of(graph->values[i]), rest = own;
        for (rig_range part; has_memory && rig_ranges_find(&seen, rest, &part);
             rest.start = part.end)
            has_memory = rig_ranges_add(shared, part);
        has_memory = has_memory && rig_ranges_add(&seen, own);
    }
    rig_ranges_free(&seen);
    return has_memory;
}

bool rig_find_foldable_outputs(rig_graph *graph) {
    bool *is_from_weights = RIG_NEW(&graph->arena, bool, graph->n_values);
    if (!is_from_weights || !mark_from_weights(graph, is_from_weights))
        return is_from_weights != NULL;
    rig_ranges shared = {0};
    bool has_memory = find_shared_bytes(graph, &shared);
    for (int i = 0; i < graph->n_values && has_memory; i++) {
        rig_value *value = graph->values[i];
        // Bytes are volatile if other graphs keep storing there between this one's runs.
        value->is_foldable = is_from_weights[i] && value->role == RIG_ROLE_OUTPUT &&
                             value->memory && value->size > 0 &&
                             !rig_ranges_find(&shared, addresses_of(value), NULL) &&
                             !rig_memory_is_volatile(value->memory, rig_value_range(value));
    }
    rig_ranges_free(&shared);
    return has_memory;
}
