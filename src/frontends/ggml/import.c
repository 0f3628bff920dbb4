#include "frontends/ggml/import.h"

#include "drivers/drivers.h"
#include "frontends/ggml/foldable.h"
#include "frontends/ggml/translate.h"
#include "frontends/ggml/withheld.h"
#include "ir/verify.h"
#include "passes/passes.h"

#include <string.h>

typedef struct importer {
    rig_import *import;
    rig_graph *graph;
    const rig_ggml_device *device;
    rig_escape_analysis *escapes;
    int n_imported;
    bool is_probe;     // the tensors have no memory yet
    rig_status status; // the first failure to find a tensor's memory
    rig_why *why;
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

// On a device with its own memory, whatever is not a constant needs a mirror of its whole buffer,
// which is too much for one tensor among a model's weights.
static bool is_cheap_to_mirror(rig_memory *memory, rig_range range) {
    enum { SMALL = 64 << 20 };
    return !memory->device->info.own_memory || memory->size <= SMALL ||
           range.end - range.start >= memory->size / 2 || rig_memory_has_mirror(memory);
}

static bool is_marked_as_weight(const ggml_tensor *root) {
    return root->buffer && *rig_buffer_usage(root->buffer) == GGML_USAGE_WEIGHTS;
}

static bool has_weights_type(const ggml_tensor *root) {
    rig_type type = rig_type_of(root);
    return rig_is_quantised(type) && !rig_can_quantize(type);
}

// Programs need not flag their inputs or mark their weights, and an RPC server is never told what a
// buffer is for. Either role gives the right result, so a wrong guess costs only time.
static rig_role role_of(const importer *im, const rig_facts *facts, rig_memory *memory,
                        rig_range range) {
    const ggml_tensor *root = facts->key;
    if (facts->is_computed)
        return facts->is_exposed ? RIG_ROLE_OUTPUT : RIG_ROLE_PRIVATE;
    if (root->flags & GGML_INPUT || rig_is_compute_buffer(root->buffer) ||
        (memory && memory->is_reused))
        return RIG_ROLE_INPUT;
    if (facts->is_updated || facts->overlaps_result)
        return RIG_ROLE_STATE;
    if (!memory)
        return !im->is_probe || root->op == 0 ? RIG_ROLE_CONSTANT : RIG_ROLE_STATE;
    if (!rig_memory_is_constant(memory, range))
        return RIG_ROLE_STATE;
    if (memory != rig_buffer_memory(im->device, root->buffer))
        return RIG_ROLE_INPUT;
    bool is_weight =
        (is_marked_as_weight(root) || facts->is_weight_operand || has_weights_type(root)) &&
        !rig_memory_is_volatile(memory, range);
    return is_weight || !is_cheap_to_mirror(memory, range) ? RIG_ROLE_CONSTANT : RIG_ROLE_INPUT;
}

static rig_memory *find_memory(importer *im, const ggml_tensor *root, size_t size) {
    rig_memory *memory = root->data ? rig_buffer_memory(im->device, root->buffer) : NULL;
    if (memory || size == 0 || im->status != RIG_OK)
        return memory;
    if (root->data)
        im->status =
            rig_foreign_wrap(&im->import->foreign, im->device->device, root, &memory, im->why);
    if (!memory && im->status == RIG_OK)
        im->status =
            rig_fail(im->why, RIG_INVALID,
                     "the tensor '%s' is neither in one of %s's buffers nor in host memory",
                     root->name, im->device->name);
    return memory;
}

static rig_tensor *import_root(importer *im, const rig_facts *facts) {
    const ggml_tensor *root = facts->key;
    size_t size = rig_host.nbytes(root);
    rig_memory *memory = im->is_probe ? NULL : find_memory(im, root, size);
    size_t offset = memory ? root->data - memory->bytes : 0;
    rig_range range = {offset, offset + size};

    rig_role role = role_of(im, facts, memory, range);
    rig_tensor *tensor = rig_add_value(im->graph, root->name, role, RIG_TYPE_OPAQUE, root->ne);
    if (!tensor)
        return NULL;
    tensor->value->size = size;
    take_geometry(tensor, root);
    if (role != RIG_ROLE_PRIVATE) {
        tensor->value->memory = memory;
        tensor->value->offset = offset;
    }
    tensor->value->may_be_input =
        role == RIG_ROLE_CONSTANT && memory &&
        (!is_marked_as_weight(root) || rig_memory_is_volatile(memory, range));
    return tensor;
}

// NULL if memory ran out.
static rig_tensor *import_tensor(importer *im, const ggml_tensor *from) {
    rig_facts *facts = rig_facts_of(im->escapes, from);
    if (!facts || facts->imported)
        return facts ? facts->imported : NULL;
    const ggml_tensor *root = ggml_root(from);
    rig_facts *owner = from == root ? facts : rig_facts_of(im->escapes, root);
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

// A device with its own memory keeps a node that it accepts, since a round trip costs more.
static bool is_best_ours(const importer *im, const rig_node *node, rig_why *why) {
    const rig_device *device = im->device->device;
    rig_offer offer;
    if (im->device->settings->options.place_all || !rig_cpu_prefers_host(node) ||
        (device->info.own_memory && rig_device_accepts(device, node, &offer, NULL)))
        return true;
    return rig_decline(why, "the host has a kernel for it, and cpu only a reference");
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
    rig_checkpoint before = rig_checkpoint_of(graph);
    rig_why why;
    bool is_ours = rig_translate(&t, &why) && !graph->arena.failed;
    for (int i = before.n_tensors; is_ours && i < graph->n_tensors; i++)
        is_ours = rig_verify_tensor(graph->tensors[i], &why);
    for (int i = first; is_ours && i < graph->n_nodes; i++)
        is_ours = rig_verify_node(graph->nodes[i], &why) && is_best_ours(im, graph->nodes[i], &why);
    if (!is_ours) {
        graph->n_nodes = first;
        rig_roll_back(graph, before);
    }
    return (is_ours || add_opaque(&t, index, &why)) &&
           rig_add_origin(graph, graph->nodes[graph->n_nodes - 1], im->n_imported++);
}

// A buffer whose results overwrite one another is a compute buffer in all but name.
static void note_reused_buffers(const importer *im) {
    for (const rig_facts *facts = im->escapes->first; facts; facts = facts->next) {
        const ggml_tensor *root = facts->key;
        rig_memory *memory =
            facts->is_overwritten ? rig_buffer_memory(im->device, root->buffer) : NULL;
        if (memory && !memory->is_reused && rig_host.nbytes(root) > 0)
            memory->is_reused = true;
    }
}

// A graph that seems to read only weights has its input among them.
static void look_for_input(const rig_graph *graph) {
    for (int i = 0; i < graph->n_values; i++)
        if (graph->values[i]->role == RIG_ROLE_INPUT || graph->values[i]->role == RIG_ROLE_STATE)
            return;
    for (int i = 0; i < graph->n_values; i++)
        graph->values[i]->may_be_input = graph->values[i]->role == RIG_ROLE_CONSTANT;
}

rig_status rig_import_graph(rig_import *import, const rig_ggml_device *device,
                            const ggml_graph *graph, rig_privacy privacy, rig_why *why) {
    rig_graph_clear(import->graph);
    rig_foreign_age(&import->foreign);
    import->escapes = (rig_escape_analysis){.arena = &import->graph->arena};
    importer im = {import, import->graph, device, &import->escapes, .why = why};
    bool has_memory = rig_analyse_escapes(im.escapes, graph, privacy);
    note_reused_buffers(&im);
    if (has_memory && privacy == RIG_PRIVACY_COMPUTE) {
        rig_exposures_merge(&import->exposures, im.escapes, graph);
        rig_withhold_transients(im.escapes, device, graph);
    }
    for (int i = 0; has_memory && i < graph->n_nodes; i++)
        if (rig_node_computes(graph->nodes[i]))
            has_memory = import_node(&im, graph->nodes[i], i);
    look_for_input(import->graph);
    if (has_memory && privacy != RIG_PRIVACY_NONE)
        has_memory = rig_find_foldable_outputs(import->graph);

    if (!has_memory || import->graph->arena.failed)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to read a graph of %d nodes",
                        graph->n_nodes);
    return im.status;
}

bool rig_device_runs(const rig_ggml_device *device, const ggml_tensor *node) {
    if (rig_is_view_op(node))
        return true;
    rig_graph graph = {0};
    importer im = {NULL, &graph, device, &(rig_escape_analysis){.arena = &graph.arena},
                   .is_probe = true};
    rig_facts *written = rig_facts_of(im.escapes, ggml_root(node));
    if (written)
        written->is_updated = true;
    bool runs = written && import_node(&im, node, 0) && rig_runs_whole(device->device, &graph);
    rig_arena_free(&graph.arena);
    return runs;
}
