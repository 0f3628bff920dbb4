// Supporting an op attracts no node by itself. What it changes is where llama.cpp's loader puts the
// weights of that op, and nodes follow their weights; so those are moved first, as the loader
// would.
#include "diagnostics/explain/what_if.h"

#include "diagnostics/explain/features.h"
#include "os/settings.h"

#include <string.h>
#include <strings.h>

enum { WORD_SIZE = 64 };

static bool is_op(const rig_seen_tensor *tensor, const char *op) {
    return strcasecmp(tensor->op, op) == 0 || strcasecmp(tensor->op_family, op) == 0;
}

static bool is_special(const char *change) {
    return strcasecmp(change, RIG_HOST_BUFFERS) == 0 || strcasecmp(change, RIG_NO_PINS) == 0;
}

rig_status rig_check_changes(const char *changes, rig_why *why) {
    int count = 0;
    for (char change[WORD_SIZE]; rig_next_item(&changes, change, sizeof change); count++)
        if (!strchr("+-", change[0]) || !change[1] || strpbrk(change, " \t"))
            return rig_fail(why, RIG_INVALID,
                            "--what-if has '%s', but needs changes such as +MUL_MAT,-MUL", change);
    return count ? RIG_OK
                 : rig_fail(why, RIG_INVALID, "--what-if needs changes such as +MUL_MAT,-MUL");
}

static bool has_op(const rig_observation *o, const char *op) {
    for (int g = 0; g < o->n_graphs; g++) {
        if (o->graphs[g]->n_kernels > 0 && rig_parse_feature(op, &(rig_feature){0}))
            return true;
        for (int i = 0; i < o->graphs[g]->scene.graph.n_nodes; i++)
            if (is_op(&o->graphs[g]->scene.tensors[i], op))
                return true;
    }
    return false;
}

bool rig_changes_name(const char *changes, const rig_seen_tensor *node) {
    for (char change[WORD_SIZE]; rig_next_item(&changes, change, sizeof change);)
        if (is_op(node, change + 1))
            return true;
    return false;
}

bool rig_changes_scheduling(const char *changes) {
    for (char change[WORD_SIZE]; rig_next_item(&changes, change, sizeof change);)
        if (is_special(change))
            return true;
    return false;
}

rig_status rig_check_changed_ops(const char *changes, const rig_observation *observation,
                                 rig_why *why) {
    for (char change[WORD_SIZE]; rig_next_item(&changes, change, sizeof change);)
        if (!is_special(change) && !has_op(observation, change + 1))
            return rig_fail(why, RIG_NOT_FOUND,
                            "no graph has an op called %s, so %s changes nothing", change + 1,
                            change);
    return RIG_OK;
}

// Layer RIG_NONE stands for the output's weights.
static bool owns_layer(const rig_graph_view *g, int backend, int layer) {
    const rig_seen_graph *graph = &g->scene.graph;
    for (int i = graph->n_nodes; i < graph->n_tensors; i++)
        if (g->nodes[i].layer == layer &&
            g->scene.tensors[i].buffer_type == graph->backends[backend].buffer_type)
            return true;
    return false;
}

// An accelerator is offered every weight that would otherwise stay with the CPU, and a GPU those of
// its own layers. The token embeddings belong to no GPU.
static bool would_take(const rig_graph_view *g, int backend, const rig_seen_tensor *node,
                       const rig_seen_tensor *weight) {
    const rig_seen_graph *graph = &g->scene.graph;
    int cpu = graph->n_backends - 1, own = graph->backends[backend].buffer_type;
    if (own == graph->backends[cpu].buffer_type ||
        !rig_has_backend(graph->buffer_types[weight->buffer_type].readers, cpu))
        return false;
    return !graph->backends[backend].is_gpu ||
           (!is_op(node, "GET_ROWS") && owns_layer(g, backend, rig_layer_in(weight->name)));
}

// Each node gets a copy of its weight, since a tied one is loaded again for another buffer.
static void move_weights(const rig_graph_view *g, int backend, bool gains, rig_seen_tensor *node,
                         rig_prediction *p) {
    rig_seen_graph *graph = &p->scene.graph;
    int own = graph->backends[backend].buffer_type, cpu = graph->n_backends - 1;
    for (int i = 0; i < RIG_MAX_SOURCES; i++) {
        rig_seen_tensor *weight = node->src[i] == RIG_NONE ? NULL : &p->scene.tensors[node->src[i]];
        if (!weight || !weight->is_weight || weight->buffer_type == RIG_NONE)
            continue;
        int target = gains ? own : graph->backends[cpu].buffer_type;
        if (target == weight->buffer_type ||
            !(gains ? would_take(g, backend, node, weight) : weight->buffer_type == own))
            continue;
        if (node->src[i] < g->scene.graph.n_tensors) {
            node->src[i] = graph->n_tensors++;
            weight = memcpy(&p->scene.tensors[node->src[i]], weight, sizeof *weight);
        }
        weight->buffer_type = target;
        weight->supporters |= 1U << backend;
        p->n_weights_moved++;
        p->weight_bytes_moved += weight->size;
    }
}

static void change_op(const rig_graph_view *g, int backend, const char *change, rig_prediction *p) {
    bool gains = change[0] == '+';
    for (rig_seen_tensor *node = p->scene.tensors; node < p->scene.tensors + g->scene.graph.n_nodes;
         node++) {
        if (!is_op(node, change + 1) || rig_has_backend(node->supporters, backend) == gains)
            continue;
        node->supporters ^= 1U << backend;
        if (!gains && node->pinned == backend)
            node->pinned = RIG_NONE;
        move_weights(g, backend, gains, node, p);
    }
}

static void use_host_buffers(rig_scene *scene, int backend) {
    rig_seen_graph *graph = &scene->graph;
    int own = graph->backends[backend].buffer_type,
        host = graph->backends[graph->n_backends - 1].buffer_type;
    graph->backends[backend].buffer_type = host;
    for (int i = 0; i < graph->n_buffer_types; i++)
        graph->buffer_types[i].readers |= (uint32_t)graph->buffer_types[i].is_host << backend;
    for (int i = 0; i < graph->n_tensors; i++)
        if (scene->tensors[i].buffer_type == own)
            scene->tensors[i].buffer_type = host;
}

bool rig_what_if(const rig_graph_view *graph, int backend, const char *changes, rig_arena *arena,
                 rig_prediction *out_prediction) {
    if (backend < 0)
        return false;
    const rig_scene *real = &graph->scene;
    int room = real->graph.n_tensors;
    for (int i = 0; i < real->graph.n_nodes; i++)
        for (int s = 0; s < RIG_MAX_SOURCES; s++)
            room += real->tensors[i].src[s] != RIG_NONE &&
                    real->tensors[real->tensors[i].src[s]].is_weight;
    rig_prediction *p = out_prediction;
    *p = (rig_prediction){
        .scene = {real->graph, RIG_NEW(arena, rig_seen_tensor, room), real->dialect}};
    if (!p->scene.tensors)
        return false;
    memcpy(p->scene.tensors, real->tensors, real->graph.n_tensors * sizeof(rig_seen_tensor));

    bool uses_host_buffers = false;
    for (char change[WORD_SIZE]; rig_next_item(&changes, change, sizeof change);) {
        uses_host_buffers |= strcasecmp(change, RIG_HOST_BUFFERS) == 0;
        for (int i = 0; i < real->graph.n_tensors && strcasecmp(change, RIG_NO_PINS) == 0; i++)
            p->scene.tensors[i].pinned = RIG_NONE;
        if (!is_special(change))
            change_op(graph, backend, change, p);
    }
    if (uses_host_buffers)
        use_host_buffers(&p->scene, backend);
    return rig_predict(&p->scene, arena, &p->schedule);
}

int rig_count_on(const rig_graph_view *graph, const rig_placement *schedule, int backend,
                 const char *op) {
    int count = 0;
    for (int i = 0; i < graph->scene.graph.n_nodes; i++) {
        const rig_seen_tensor *node = &graph->scene.tensors[i];
        count += rig_computes(node) &&
                 (backend == RIG_NONE || schedule->decisions[i].backend == backend) &&
                 (!op || strcmp(node->op, op) == 0);
    }
    return count;
}
