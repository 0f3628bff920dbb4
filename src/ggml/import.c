#include "ggml/import.h"

#include "ggml/survey.h"
#include "ggml/translate.h"
#include "ir/verify.h"
#include "passes/passes.h"

#include <string.h>

typedef struct importer {
    rig_import *import;
    rig_graph *graph;
    const rig_ggml_device *device;
    rig_survey survey;
    int n_imported;
    bool is_probe;               // the tensors have no memory yet
    const ggml_tensor *homeless; // one that is not in any of the device's buffers
} importer;

// Whatever breaks our rules becomes opaque, and so does every node that touches it.
static void take_geometry(rig_tensor *tensor, const ggml_tensor *from) {
    tensor->type = rig_type_of(from);
    for (int axis = 0; axis < RIG_RANK; axis++) {
        tensor->shape[axis] = from->ne[axis];
        tensor->stride[axis] = (int64_t)from->nb[axis];
    }
    if (rig_verify_tensor(tensor, NULL))
        return;
    tensor->type = RIG_TYPE_OPAQUE;
    if (!rig_verify_tensor(tensor, NULL))
        memcpy(tensor->shape, (int64_t[]){1, 1, 1, 1}, sizeof tensor->shape);
}

static rig_role role_of(const importer *im, const rig_facts *facts, rig_memory *memory,
                        rig_range range) {
    const ggml_tensor *root = facts->key;
    if (facts->is_computed)
        return facts->is_exposed ? RIG_ROLE_OUTPUT : RIG_ROLE_PRIVATE;
    if (root->flags & GGML_INPUT || rig_is_compute_buffer(root->buffer))
        return RIG_ROLE_INPUT;
    if (facts->is_updated)
        return RIG_ROLE_STATE;
    bool is_constant =
        im->is_probe ? root->op == 0 : !memory || rig_memory_is_constant(memory, range);
    return is_constant ? RIG_ROLE_CONSTANT : RIG_ROLE_STATE;
}

static rig_tensor *import_root(importer *im, const rig_facts *facts) {
    const ggml_tensor *root = facts->key;
    size_t size = rig_host.nbytes(root);
    rig_memory *memory =
        im->is_probe || !root->data ? NULL : rig_buffer_memory(im->device, root->buffer);
    size_t offset = memory ? root->data - memory->bytes : 0;
    if (!memory && !im->is_probe && size > 0)
        im->homeless = root;

    rig_role role = role_of(im, facts, memory, (rig_range){offset, offset + size});
    rig_tensor *tensor = rig_add_value(im->graph, root->name, role, RIG_TYPE_OPAQUE, root->ne);
    if (!tensor)
        return NULL;
    tensor->value->size = size;
    take_geometry(tensor, root);
    if (role == RIG_ROLE_PRIVATE) {
        im->import->hidden[im->import->n_hidden++] = root;
    } else {
        tensor->value->memory = memory;
        tensor->value->offset = offset;
    }
    return tensor;
}

// NULL if memory ran out.
static rig_tensor *import_tensor(importer *im, const ggml_tensor *from) {
    rig_facts *facts = rig_facts_of(&im->survey, from);
    if (!facts || facts->imported)
        return facts ? facts->imported : NULL;
    const ggml_tensor *root = ggml_root(from);
    rig_facts *owner = from == root ? facts : rig_facts_of(&im->survey, root);
    if (owner && !owner->imported)
        owner->imported = import_root(im, owner);
    if (!owner || !owner->imported || owner == facts)
        return facts->imported;

    facts->imported = rig_add_view(im->graph, from->name, owner->imported);
    if (facts->imported) {
        facts->imported->offset =
            from->data && root->data ? (size_t)(from->data - root->data) : from->view_offs;
        take_geometry(facts->imported, from);
    }
    return facts->imported;
}

static bool add_opaque(const rig_translation *t, int index, const rig_why *why) {
    rig_node *node = rig_add_node(t->graph, t->from->name, RIG_OP_OPAQUE);
    if (!node)
        return false;
    node->notes->why_opaque = rig_arena_text(&t->graph->arena, why->text);
    node->params.opaque.index = index;
    node->params.opaque.writes_sources = rig_op_updates_sources(t->from);
    memcpy(node->src, t->src, sizeof node->src);
    node->result = node->dst = t->dst;
    return true;
}

static bool import_node(importer *im, const ggml_tensor *from, int index) {
    rig_graph *graph = im->graph;
    rig_translation t = {.graph = graph, .from = from};
    for (int i = 0; i < GGML_MAX_SOURCES; i++)
        if (from->src[i])
            t.src[i] = import_tensor(im, from->src[i]);
    t.dst = import_tensor(im, from);
    if (graph->arena.failed)
        return false;

    int first = graph->n_nodes;
    rig_why why;
    bool is_ours = rig_translate(&t, &why) && !graph->arena.failed;
    for (int i = first; is_ours && i < graph->n_nodes; i++)
        is_ours = rig_verify_node(graph->nodes[i], &why);
    if (!is_ours)
        graph->n_nodes = first;
    return (is_ours || add_opaque(&t, index, &why)) &&
           rig_add_origin(graph, graph->nodes[graph->n_nodes - 1], im->n_imported++);
}

static bool has_own_bytes(const ggml_tensor *node) {
    return !node->view_src && rig_node_computes(node) && rig_host.nbytes(node) > 0;
}

// An RPC server is never told what a buffer is for, so its inputs would look like weights and no
// result would be private. But only ggml's graph allocator gives two results the same address.
static void recognise_compute_buffers(const rig_ggml_device *device, const ggml_graph *graph) {
    enum { LOOK_BACK = 32 };
    for (int i = 0; i < graph->n_nodes; i++) {
        const ggml_tensor *node = graph->nodes[i];
        if (!rig_buffer_memory(device, node->buffer) ||
            *rig_buffer_usage(node->buffer) != GGML_USAGE_ANY || !has_own_bytes(node))
            continue;
        for (int j = i > LOOK_BACK ? i - LOOK_BACK : 0; j < i; j++) {
            const ggml_tensor *earlier = graph->nodes[j];
            if (earlier != node && earlier->data == node->data && has_own_bytes(earlier))
                *rig_buffer_usage(node->buffer) = GGML_USAGE_COMPUTE;
        }
    }
}

rig_status rig_import_graph(rig_import *import, const rig_ggml_device *device,
                            const ggml_graph *graph, rig_why *why) {
    recognise_compute_buffers(device, graph);
    rig_graph_clear(import->graph);
    rig_arena *arena = &import->graph->arena;
    importer im = {import, import->graph, device, .survey = {.arena = arena}};
    import->n_hidden = 0;
    import->hidden = RIG_NEW(arena, const ggml_tensor *, graph->n_nodes);
    bool has_memory =
        import->hidden && rig_survey_graph(&im.survey, graph, device->settings->privacy);
    for (int i = 0; has_memory && i < graph->n_nodes; i++)
        if (rig_node_computes(graph->nodes[i]))
            has_memory = import_node(&im, graph->nodes[i], i);

    if (!has_memory || arena->failed)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to read a graph of %d nodes",
                        graph->n_nodes);
    if (im.homeless)
        return rig_fail(why, RIG_INVALID, "the tensor '%s' is not in one of %s's buffers",
                        im.homeless->name, device->name);
    return RIG_OK;
}

bool rig_device_runs(const rig_ggml_device *device, const ggml_tensor *node) {
    if (rig_is_view_op(node))
        return true;
    rig_graph graph = {0};
    importer im = {NULL, &graph, device, .survey = {.arena = &graph.arena}, .is_probe = true};
    rig_facts *written = rig_facts_of(&im.survey, ggml_root(node));
    if (written)
        written->is_updated = true;
    bool runs = written && import_node(&im, node, 0) && rig_runs_whole(device->device, &graph);
    rig_arena_free(&graph.arena);
    return runs;
}
