#include "ir/graph.h"

#include <stdlib.h>
#include <string.h>

// Makes room for one more item at the end of one of a graph's arrays.
#define RESERVE(graph, array, type)                                                                \
    reserve(graph, &(graph)->array, (graph)->n_##array, sizeof(type))

static bool reserve(rig_graph *graph, void *array, int count, size_t item_size) {
    void *items;
    memcpy(&items, array, sizeof items);
    items = rig_arena_grow(&graph->arena, items, count, item_size);
    if (items)
        memcpy(array, &items, sizeof items);
    return items != NULL;
}

rig_graph *rig_graph_new(void) {
    return calloc(1, sizeof(rig_graph));
}

void rig_graph_free(rig_graph *graph) {
    if (graph)
        rig_arena_free(&graph->arena);
    free(graph);
}

void rig_graph_clear(rig_graph *graph) {
    rig_arena_reset(&graph->arena);
    *graph = (rig_graph){.arena = graph->arena};
}

static rig_tensor *add_tensor(rig_graph *graph, const char *name, const rig_tensor *like) {
    rig_tensor *tensor = RIG_NEW(&graph->arena, rig_tensor, 1);
    if (!tensor || !RESERVE(graph, tensors, rig_tensor *))
        return NULL;
    if (like)
        *tensor = *like;
    tensor->name = name;
    tensor->id = graph->n_tensors;
    return graph->tensors[graph->n_tensors++] = tensor;
}

static rig_value *add_bare_value(rig_graph *graph) {
    rig_value *value = RIG_NEW(&graph->arena, rig_value, 1);
    if (!value || !RESERVE(graph, values, rig_value *))
        return NULL;
    value->id = graph->n_values;
    return graph->values[graph->n_values++] = value;
}

rig_tensor *rig_add_value(rig_graph *graph, const char *name, rig_role role, rig_type type,
                          const int64_t shape[RIG_RANK]) {
    rig_value *value = add_bare_value(graph);
    rig_tensor *tensor = value ? add_tensor(graph, name, NULL) : NULL;
    if (!tensor)
        return NULL;
    tensor->value = value;
    tensor->type = type;
    tensor->constant = role == RIG_ROLE_CONSTANT;
    memcpy(tensor->shape, shape, sizeof tensor->shape);
    rig_pack_strides(tensor);
    value->role = role;
    value->whole = tensor;
    value->size = tensor->stride[3] * shape[3];
    return tensor;
}

rig_tensor *rig_add_view(rig_graph *graph, const char *name, const rig_tensor *base) {
    return add_tensor(graph, name, base);
}

rig_node *rig_add_node(rig_graph *graph, const char *name, rig_op op) {
    rig_node *node = RIG_NEW(&graph->arena, rig_node, 1);
    rig_node_notes *notes = RIG_NEW(&graph->arena, rig_node_notes, 1);
    if (!node || !notes)
        return NULL;
    node->op = op;
    node->name = name;
    node->notes = notes;
    return rig_append_node(graph, node) ? node : NULL;
}

bool rig_append_node(rig_graph *graph, rig_node *node) {
    if (!RESERVE(graph, nodes, rig_node *))
        return false;
    graph->nodes[graph->n_nodes++] = node;
    return true;
}

bool rig_add_origin(rig_graph *graph, rig_node *node, int number) {
    rig_origin **end = &node->notes->origins;
    while (*end)
        end = &(*end)->next;
    *end = RIG_NEW(&graph->arena, rig_origin, 1);
    if (*end)
        (*end)->number = number;
    return *end != NULL;
}

// Prepends, since the heir's own list may be thousands long.
void rig_move_origins(rig_node *heir, rig_node *node) {
    rig_origin **end = &node->notes->origins;
    while (*end)
        end = &(*end)->next;
    *end = heir->notes->origins;
    heir->notes->origins = node->notes->origins;
    node->notes->origins = NULL;
}

static void update(const rig_derivation *derivation) {
    rig_tensor *out = derivation->out;
    derivation->shape(out, derivation->a, derivation->b);
    if (derivation->is_value) {
        rig_pack_strides(out);
        out->value->size = rig_extent(out);
    }
}

rig_tensor *rig_derive(rig_graph *graph, rig_derivation derivation) {
    if (!derivation.out || !RESERVE(graph, derivations, rig_derivation))
        return NULL;
    update(&derivation);
    graph->derivations[graph->n_derivations++] = derivation;
    return derivation.out;
}

rig_tensor *rig_derive_view(rig_graph *graph, rig_geometry_fn *shape, const rig_tensor *base,
                            const rig_tensor *other) {
    return rig_derive(
        graph, (rig_derivation){shape, rig_add_view(graph, base->name, base), base, other, false});
}

rig_tensor *rig_derive_value(rig_graph *graph, const char *name, rig_geometry_fn *shape,
                             const rig_tensor *base) {
    rig_tensor *out = rig_add_value(graph, name, RIG_ROLE_PRIVATE, RIG_TYPE_F32, base->shape);
    return rig_derive(graph, (rig_derivation){shape, out, base, NULL, true});
}

void rig_same_shape_as(rig_tensor *out, const rig_tensor *a, const rig_tensor *b) {
    (void)b;
    memcpy(out->shape, a->shape, sizeof out->shape);
}

void rig_update_derived(const rig_graph *graph) {
    for (int i = 0; i < graph->n_derivations; i++)
        update(&graph->derivations[i]);
}

rig_checkpoint rig_checkpoint_of(const rig_graph *graph) {
    return (rig_checkpoint){graph->n_values, graph->n_tensors, graph->n_assumptions,
                            graph->n_derivations};
}

void rig_roll_back(rig_graph *graph, rig_checkpoint checkpoint) {
    graph->n_values = checkpoint.n_values;
    graph->n_tensors = checkpoint.n_tensors;
    graph->n_assumptions = checkpoint.n_assumptions;
    graph->n_derivations = checkpoint.n_derivations;
}

rig_region rig_take_nodes(rig_graph *graph) {
    rig_region all = {graph->n_nodes, graph->nodes};
    graph->nodes = NULL;
    graph->n_nodes = 0;
    return all;
}

void rig_drop_null_nodes(rig_graph *graph) {
    int kept = 0;
    for (int i = 0; i < graph->n_nodes; i++)
        if (graph->nodes[i])
            graph->nodes[kept++] = graph->nodes[i];
    graph->n_nodes = kept;
}

bool rig_assume(rig_graph *graph, rig_predicate *holds, const rig_tensor *a, const rig_tensor *b) {
    if (!holds(a, b) || !RESERVE(graph, assumptions, rig_assumption))
        return false;
    graph->assumptions[graph->n_assumptions++] = (rig_assumption){holds, a, b};
    return true;
}

void rig_node_reads(const rig_node *node, rig_reads *out_reads) {
    int count = 0;
    for (int i = 0; i < RIG_MAX_SOURCES; i++)
        if (node->src[i])
            out_reads->tensors[count++] = node->src[i];
    for (int i = 0; i < node->n_args; i++)
        out_reads->tensors[count++] = node->arg[i];
    if (node->rows)
        out_reads->tensors[count++] = node->rows;
    out_reads->count = count;
}

int rig_reads_of(const rig_node *node, const rig_value *value) {
    rig_reads reads;
    rig_node_reads(node, &reads);
    int count = 0;
    for (int i = 0; i < reads.count; i++)
        count += reads.tensors[i]->value == value;
    return count;
}

static rig_tensor *twin(const rig_graph *copy, const rig_tensor *tensor) {
    return tensor ? copy->tensors[tensor->id] : NULL;
}

static bool clone_node(rig_graph *copy, const rig_node *node) {
    rig_arena *arena = &copy->arena;
    rig_node *fresh = rig_add_node(copy, NULL, node->op);
    if (!fresh)
        return false;
    rig_node_notes *notes = fresh->notes;
    *fresh = *node;
    fresh->notes = notes;
    fresh->joined = false;
    if (node->notes->why_opaque)
        notes->why_opaque = rig_arena_text(arena, node->notes->why_opaque);
    fresh->name = rig_arena_text(arena, node->name);
    fresh->terms = rig_arena_copy(arena, node->terms, node->n_terms * sizeof(rig_term));
    for (int i = 0; i < RIG_MAX_SOURCES; i++)
        fresh->src[i] = twin(copy, node->src[i]);
    for (int i = 0; i < node->n_args; i++)
        fresh->arg[i] = twin(copy, node->arg[i]);
    fresh->result = twin(copy, node->result);
    fresh->dst = twin(copy, node->dst);
    fresh->rows = twin(copy, node->rows);
    for (int i = 0; i < RIG_MAX_EXTRA_DSTS; i++)
        fresh->extra_dst[i] = twin(copy, node->extra_dst[i]);
    for (const rig_origin *origin = node->notes->origins; origin; origin = origin->next)
        rig_add_origin(copy, fresh, origin->number);
    return !arena->failed;
}

static const char *clone_name(rig_graph *copy, const rig_tensor *tensor) {
    size_t size = strlen(tensor->name) + 1;
    char *name = rig_arena_alloc(&copy->arena,
                                 tensor->constant && size < RIG_NAME_ROOM ? RIG_NAME_ROOM : size);
    return name ? memcpy(name, tensor->name, size) : NULL;
}

static bool clone_into(rig_graph *copy, const rig_graph *graph) {
    for (int i = 0; i < graph->n_values; i++) {
        rig_value *value = add_bare_value(copy);
        if (!value)
            return false;
        *value = *graph->values[i];
    }
    for (int i = 0; i < graph->n_tensors; i++) {
        const rig_tensor *original = graph->tensors[i];
        rig_tensor *tensor = add_tensor(copy, clone_name(copy, original), original);
        if (!tensor)
            return false;
        tensor->value = copy->values[original->value->id];
        if (original->value->whole == original)
            tensor->value->whole = tensor;
    }
    for (int i = 0; i < graph->n_nodes; i++)
        if (!clone_node(copy, graph->nodes[i]))
            return false;
    return !copy->arena.failed;
}

rig_graph *rig_graph_clone(const rig_graph *graph) {
    rig_graph *copy = rig_graph_new();
    if (copy && clone_into(copy, graph))
        return copy;
    rig_graph_free(copy);
    return NULL;
}
