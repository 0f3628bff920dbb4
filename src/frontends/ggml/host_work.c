// The work of the host's own backends never reaches a plugin. So each of the host's devices is made
// to start backends whose graph_compute passes through here.
#include "diagnostics/explain/report.h"
#include "frontends/ggml/escape.h"
#include "frontends/ggml/plugin.h"
#include "util/counters.h"

#include <string.h>

enum { MOST_DEVICES = 32 };

typedef int compute_fn(ggml_backend *backend, ggml_graph *graph);

typedef struct watched_device {
    const ggml_device *device;
    ggml_backend *(*init_backend)(ggml_device *device, const char *params);
    compute_fn *_Atomic compute;
} watched_device;

static watched_device devices[MOST_DEVICES];
static int n_devices;
static _Thread_local bool follows_own_backend;

static ggml_device *device_of(const ggml_backend *backend) {
    return backend[rig_host.layout.backend_slots + 1].pointer;
}

static watched_device *watched(const ggml_device *device) {
    watched_device *each = devices;
    while (each->device != device)
        each++;
    return each;
}

static bool is_weight(const ggml_tensor *tensor) {
    ggml_buffer *buffer = tensor ? ggml_root(tensor)->buffer : NULL;
    return buffer && *rig_buffer_usage(buffer) == GGML_USAGE_WEIGHTS;
}

// A split is a view of a graph, with no room of its own, and works in a compute buffer. That leaves
// out the nodes that we hand back, and graphs that a program gives straight to a backend.
static bool is_scheduled(const ggml_graph *graph, const ggml_tensor *node) {
    return graph->size == 0 && (rig_is_compute_buffer(node->buffer) ||
                                (node->src[0] && rig_is_compute_buffer(node->src[0]->buffer)));
}

uint64_t rig_weight_operations_in(const ggml_tensor *node) {
    const char *op = is_weight(node->src[0]) ? rig_host.op_name(node->op) : "";
    if (strncmp(op, "MUL_MAT", strlen("MUL_MAT")) != 0) // MUL_MAT_ID too, and any later kind
        return 0;
    return 2 * node->ne[0] * node->ne[1] * node->ne[2] * node->ne[3] * node->src[0]->ne[0];
}

static void count_split(ggml_device *device, const ggml_graph *graph, bool is_beside_us) {
    uint64_t n_nodes = 0, weight_operations = 0;
    for (int i = 0; i < graph->n_nodes; i++) {
        const ggml_tensor *node = graph->nodes[i];
        uint64_t n_elements = node->ne[0] * node->ne[1] * node->ne[2] * node->ne[3];
        if (!is_scheduled(graph, node) || n_elements == 0 || !rig_node_computes(node))
            continue;
        const char *op = is_weight(node->src[0]) ? rig_host.op_name(node->op) : "";
        n_nodes += strcmp(op, "GET_ROWS") != 0; // llama.cpp always looks its tokens up itself
        weight_operations += rig_weight_operations_in(node);
    }
    if (n_nodes == 0)
        return;
    if (is_beside_us)
        rig_counter_add(rig_counter_named(RIG_COUNT_NODES, "kept_by_host"), n_nodes);
    else
        rig_count("nodes_in_other_contexts", n_nodes);
    rig_count("weight_operations_kept_by_host", weight_operations);
    if (weight_operations > 0)
        rig_tell_why_kept(device->get_name(device));
    rig_report_keep_current();
}

static int compute_beside_us(ggml_backend *backend, ggml_graph *graph) {
    count_split(device_of(backend), graph, true);
    return atomic_load(&watched(device_of(backend))->compute)(backend, graph);
}

static int compute_apart(ggml_backend *backend, ggml_graph *graph) {
    count_split(device_of(backend), graph, false);
    return atomic_load(&watched(device_of(backend))->compute)(backend, graph);
}

static ggml_backend *init_backend(ggml_device *device, const char *params) {
    watched_device *self = watched(device);
    ggml_backend *backend = self->init_backend(device, params);
    if (backend && device_of(backend) == device) {
        ggml_slot *slot = &backend[rig_graph_compute_word()].slot;
        compute_fn *known = NULL, *found = (compute_fn *)*slot;
        if (atomic_compare_exchange_strong(&self->compute, &known, found) || known == found)
            *slot = (ggml_slot)(follows_own_backend ? compute_beside_us : compute_apart);
    }
    if (device == rig_host.cpu)
        follows_own_backend = false;
    return backend;
}

void rig_watch_host_work(void) {
    for (size_t r = 0; r < rig_host.backend_reg_count(); r++) {
        ggml_registry *registry = rig_host.backend_reg_get(r);
        for (size_t i = 0; i < registry->get_device_count(registry) && n_devices < MOST_DEVICES;
             i++) {
            ggml_device *device = registry->get_device(registry, i);
            if (device->init_backend == init_backend) // listed twice
                continue;
            devices[n_devices++] = (watched_device){device, device->init_backend, NULL};
            device->init_backend = init_backend;
        }
    }
}

void rig_note_own_backend(void) {
    follows_own_backend = true;
}
