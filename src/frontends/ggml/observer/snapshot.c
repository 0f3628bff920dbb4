#include "frontends/ggml/observer/observer.h"
#include "util/checksum.h"
#include "util/util.h"

#include <string.h>

#define EACH_QUERY(F)                                                                              \
    F(const char *, op_desc, (const ggml_tensor *))                                                \
    F(const char *, backend_name, (ggml_backend *))                                                \
    F(ggml_device *, backend_get_device, (ggml_backend *))                                         \
    F(bool, backend_supports_op, (ggml_backend *, const ggml_tensor *))                            \
    F(bool, backend_offload_op, (ggml_backend *, const ggml_tensor *))                             \
    F(bool, backend_supports_buft, (ggml_backend *, ggml_buffer_type *))                           \
    F(ggml_buffer_type *, backend_get_default_buffer_type, (ggml_backend *))                       \
    F(ggml_buffer_type *, backend_buffer_get_type, (ggml_buffer *))                                \
    F(int, backend_buffer_get_usage, (ggml_buffer *))                                              \
    F(const char *, backend_buft_name, (ggml_buffer_type *))                                       \
    F(bool, backend_buft_is_host, (ggml_buffer_type *))                                            \
    F(ggml_backend *, backend_sched_get_tensor_backend, (void *, const ggml_tensor *))             \
    F(int, backend_sched_get_n_splits, (void *))

static struct { EACH_QUERY(RIG_DECLARE_HOST_FUNCTION) } ggml;

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of a type
#define FIND(result, name, parameters)                                                             \
    &&(ggml.name = (result(*) parameters)rig_host_symbol("ggml_" #name))
// NOLINTEND(bugprone-macro-parentheses)

bool rig_snapshots_start(void) {
    return true EACH_QUERY(FIND);
}

static int *slot_for(const rig_snapshot *s, const ggml_tensor *tensor) {
    for (size_t hash = (uintptr_t)tensor >> 4;; hash++) {
        int *slot = &s->slots[hash & (s->capacity - 1)];
        if (!*slot || s->originals[*slot - 1] == tensor)
            return slot;
    }
}

int rig_snapshot_find(const rig_snapshot *snapshot, const ggml_tensor *tensor) {
    return *slot_for(snapshot, tensor) - 1;
}

// A tensor for which there is no room is left out, which at worst leaves a cause unknown.
static int number_tensor(rig_snapshot *s, const ggml_tensor *tensor) {
    int *slot = tensor ? slot_for(s, tensor) : NULL;
    if (slot && !*slot && 2 * (size_t)s->graph.n_tensors < s->capacity) {
        s->originals[s->graph.n_tensors] = tensor;
        *slot = ++s->graph.n_tensors;
    }
    return slot ? *slot - 1 : RIG_NONE;
}

static int number_buffer_type(rig_snapshot *s, const rig_setup *setup, ggml_buffer_type *type) {
    int index = 0;
    while (index < s->graph.n_buffer_types && s->buffer_types[index] != type)
        index++;
    if (index < s->graph.n_buffer_types || index == RIG_MAX_BUFFER_TYPES)
        return (int)rig_min(index, RIG_MAX_BUFFER_TYPES - 1);
    s->buffer_types[s->graph.n_buffer_types++] = type;
    rig_seen_buffer_type *seen = &s->graph.buffer_types[index];
    snprintf(seen->name, sizeof seen->name, "%s", ggml.backend_buft_name(type));
    seen->is_host = ggml.backend_buft_is_host(type);
    for (int i = 0; i < setup->n_backends; i++)
        seen->readers |= (uint32_t)ggml.backend_supports_buft(setup->backends[i], type) << i;
    return index;
}

static int backend_of(const rig_setup *setup, const ggml_tensor *tensor) {
    const ggml_backend *backend = ggml.backend_sched_get_tensor_backend(setup->scheduler, tensor);
    for (int i = 0; i < setup->n_backends; i++)
        if (setup->backends[i] == backend)
            return i;
    return RIG_NONE;
}

static void describe_tensor(rig_snapshot *s, const rig_setup *setup, int index) {
    const ggml_tensor *t = s->originals[index];
    rig_seen_tensor *seen = &s->tensors[index];
    snprintf(seen->name, sizeof seen->name, "%.63s", t->name);
    snprintf(seen->op, sizeof seen->op, "%s", ggml.op_desc(t));
    snprintf(seen->op_family, sizeof seen->op_family, "%s", rig_host.op_name(t->op));
    snprintf(seen->type, sizeof seen->type, "%s", rig_host.type_name(t->type));
    memcpy(seen->shape, t->ne, sizeof seen->shape);
    seen->size = rig_host.nbytes(t);
    for (int i = 0; i < GGML_MAX_SOURCES; i++)
        seen->src[i] = index < s->graph.n_nodes ? number_tensor(s, t->src[i]) : RIG_NONE;
    seen->base = number_tensor(s, t->view_src);
    seen->buffer_type = t->buffer
                            ? number_buffer_type(s, setup, ggml.backend_buffer_get_type(t->buffer))
                            : RIG_NONE;
    seen->is_weight = t->buffer && ggml.backend_buffer_get_usage(t->buffer) == GGML_USAGE_WEIGHTS;
    seen->is_input = t->flags & GGML_INPUT;
    seen->is_skipped = t->op == 0 || (rig_host.has_compute_flag && !(t->flags & GGML_COMPUTE));
    seen->is_view = strcmp(seen->op, "VIEW") == 0 || strcmp(seen->op, "RESHAPE") == 0 ||
                    strcmp(seen->op, "PERMUTE") == 0 || strcmp(seen->op, "TRANSPOSE") == 0;
    seen->pinned = backend_of(setup, t);
    for (int i = 0; i < setup->n_backends; i++) {
        bool supports = ggml.backend_supports_op(setup->backends[i], t);
        seen->supporters |= (uint32_t)supports << i;
        seen->offloaders |= (uint32_t)(!seen->is_view && t->op != 0 &&
                                       ggml.backend_offload_op(setup->backends[i], t))
                            << i;
    }
}

bool rig_snapshot_take(rig_snapshot *snapshot, const rig_setup *setup, const ggml_graph *graph) {
    rig_snapshot *s = snapshot;
    rig_arena_reset(&s->arena);
    *s = (rig_snapshot){.arena = s->arena, .capacity = 256};
    memset(&s->graph, 0, sizeof s->graph);
    while (s->capacity < 2 * (size_t)(graph->n_nodes + graph->n_leafs) + 256)
        s->capacity *= 2;
    s->slots = RIG_NEW(&s->arena, int, s->capacity);
    s->originals = RIG_NEW(&s->arena, const ggml_tensor *, s->capacity / 2);
    s->tensors = RIG_NEW(&s->arena, rig_seen_tensor, s->capacity / 2);
    if (s->arena.failed)
        return false;

    s->graph.n_backends = setup->n_backends;
    s->graph.offloads = setup->offloads;
    for (int i = 0; i < setup->n_backends; i++) {
        rig_seen_backend *seen = &s->graph.backends[i];
        ggml_device *device = ggml.backend_get_device(setup->backends[i]);
        ggml_buffer_type *type = setup->buffer_types[i];
        snprintf(seen->name, sizeof seen->name, "%s", ggml.backend_name(setup->backends[i]));
        seen->is_gpu = device->get_type(device) != GGML_DEVICE_CPU &&
                       device->get_type(device) != GGML_DEVICE_ACCEL;
        seen->buffer_type = number_buffer_type(
            s, setup, type ? type : ggml.backend_get_default_buffer_type(setup->backends[i]));
    }
    for (int i = 0; i < graph->n_nodes; i++)
        number_tensor(s, graph->nodes[i]);
    s->graph.n_nodes = s->graph.n_tensors;
    for (int i = 0; i < graph->n_leafs; i++)
        s->tensors[number_tensor(s, graph->leafs[i])].is_leaf = true;
    for (int i = 0; i < s->graph.n_tensors; i++)
        describe_tensor(s, setup, i);
    return s->graph.n_nodes > 0;
}

// The key covers everything that the replay uses, so checking one graph checks all that share it.
void rig_snapshot_finish(rig_snapshot *snapshot, const rig_setup *setup) {
    rig_snapshot *s = snapshot;
    s->graph.n_splits = ggml.backend_sched_get_n_splits(setup->scheduler);
    uint64_t computed_bytes = 1, key = rig_checksum(&s->graph, sizeof s->graph);
    for (int i = 0; i < s->graph.n_tensors; i++) {
        rig_seen_tensor *seen = &s->tensors[i];
        seen->placed = backend_of(setup, s->originals[i]);
        for (int j = 0; j < GGML_MAX_SOURCES; j++)
            if (seen->src[j] != RIG_NONE && seen->placed != RIG_NONE &&
                s->originals[i]->src[j] != s->originals[seen->src[j]])
                s->tensors[seen->src[j]].copied_to |= 1U << seen->placed;
        computed_bytes += seen->base == RIG_NONE && !seen->is_leaf ? seen->size : 0;
    }
    for (const rig_seen_tensor *seen = s->tensors; seen < s->tensors + s->graph.n_tensors; seen++) {
        key = rig_mix(key, seen->size == 0); // as in a sequence's first token, which clears state
        key = rig_mix(key, rig_checksum(seen->op, sizeof seen->op));
        key = rig_mix(key, rig_checksum(seen->src, sizeof *seen - offsetof(rig_seen_tensor, src)));
    }
    s->key = rig_mix(key, __builtin_clzll(computed_bytes)) | 1;
    if (rig_is_news(s->key))
        rig_record(RIG_CHUNK_GRAPH, s->key, &s->graph, sizeof s->graph, s->tensors,
                   s->graph.n_tensors * sizeof(rig_seen_tensor));
}
