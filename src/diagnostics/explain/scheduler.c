#include "diagnostics/explain/scheduler.h"

#include "util/util.h"

#include <limits.h>
#include <string.h>

typedef struct model {
    const rig_scene *scene;
    const rig_seen_graph *graph;
    const rig_seen_tensor *tensors;
    rig_placement *out;
    rig_decision *at;
    int cpu; // the last backend
} model;

static int first_of(uint32_t backends) {
    return backends ? __builtin_ctz(backends) : RIG_NONE;
}

static void decide(model *m, int tensor, int backend, rig_rule rule, int because) {
    if (backend != RIG_NONE)
        m->at[tensor] = (rig_decision){backend, rule, because, 0};
}

static bool is_placed(const model *m, int tensor) {
    return tensor != RIG_NONE && m->at[tensor].backend != RIG_NONE;
}

static uint32_t readers_of(const model *m, int buffer_type) {
    return buffer_type == RIG_NONE ? 0 : m->graph->buffer_types[buffer_type].readers;
}

// A tensor with no memory yet will get it from the backend that it, or its base, is placed on.
static bool can_read(const model *m, int backend, int tensor) {
    int type = rig_home_of(m->scene, &m->tensors[tensor]);
    int owner = is_placed(m, tensor) ? tensor : m->tensors[tensor].base;
    if (type == RIG_NONE && is_placed(m, owner))
        type = m->graph->backends[m->at[owner].backend].buffer_type;
    return rig_has_backend(readers_of(m, type), backend);
}

static void follow_weight(model *m, int node) {
    const rig_seen_tensor *t = &m->tensors[node];
    if (strcmp(t->op, "ROPE") == 0 ||
        (strcmp(t->op, "FLASH_ATTN_EXT") == 0 && !m->scene->dialect.attention_follows_weights))
        return;
    for (int i = 0; i < RIG_MAX_SOURCES; i++) {
        if (t->src[i] == RIG_NONE || !m->tensors[t->src[i]].is_weight)
            continue;
        int type = rig_home_of(m->scene, &m->tensors[t->src[i]]);
        int backend = first_of(readers_of(m, type) & t->supporters);
        decide(m, node, backend, RIG_RULE_WEIGHT, t->src[i]);
        if (backend == m->cpu && m->graph->offloads && m->graph->buffer_types[type].is_host)
            decide(m, node, first_of(t->supporters & t->offloaders & ~(1U << m->cpu)),
                   RIG_RULE_OFFLOADED, t->src[i]);
        return;
    }
}

static void seed(model *m, int tensor) {
    const rig_seen_tensor *t = &m->tensors[tensor];
    int home = rig_home_of(m->scene, t);
    m->at[tensor] = (rig_decision){RIG_NONE, RIG_RULE_UNKNOWN, RIG_NONE, 0};
    if (t->pinned != RIG_NONE) {
        decide(m, tensor, t->pinned, RIG_RULE_PINNED, RIG_NONE);
    } else if (tensor >= m->graph->n_nodes && !t->is_leaf) {
        return;
    } else if (home != RIG_NONE) {
        decide(m, tensor, first_of(readers_of(m, home) & t->supporters), RIG_RULE_STORED, RIG_NONE);
        if (!is_placed(m, tensor))
            m->out->stranded = tensor;
    } else if (t->is_input) {
        decide(m, tensor, m->cpu, RIG_RULE_INPUT, RIG_NONE);
    } else {
        follow_weight(m, tensor);
    }
}

// Carries the latest placement along the list of nodes.
static void sweep(model *m, bool is_forward, bool carries_cpu) {
    int carrier = RIG_NONE;
    for (int step = 0; step < m->graph->n_nodes; step++) {
        int node = is_forward ? step : m->graph->n_nodes - 1 - step;
        if (m->tensors[node].is_view)
            continue;
        if (is_placed(m, node))
            carrier = carries_cpu || m->at[node].backend != m->cpu ? node : RIG_NONE;
        else if (carrier != RIG_NONE &&
                 rig_has_backend(m->tensors[node].supporters, m->at[carrier].backend))
            decide(m, node, m->at[carrier].backend, RIG_RULE_SPREAD, carrier);
    }
}

static int count_sources(const model *m, int node, int reader, bool must_be_placed) {
    int count = 0;
    for (int i = 0; i < RIG_MAX_SOURCES; i++) {
        int src = m->tensors[node].src[i];
        if (src != RIG_NONE &&
            (!must_be_placed || is_placed(m, src) || is_placed(m, m->tensors[src].base)))
            count += reader == RIG_NONE || can_read(m, reader, src);
    }
    return count;
}

static void place_leftover(model *m, int node) {
    for (int backend = 0, most = -1; backend <= m->cpu; backend++) {
        int count = count_sources(m, node, backend, true);
        if (rig_has_backend(m->tensors[node].supporters, backend) && count > most) {
            most = count;
            decide(m, node, backend, RIG_RULE_UNSUPPORTED, RIG_NONE);
        }
    }
}

static void upgrade(model *m, int node) {
    const rig_seen_backend *backends = m->graph->backends;
    for (int backend = 0, now = m->at[node].backend; backend < m->at[node].backend; backend++)
        if (backends[backend].buffer_type == backends[now].buffer_type &&
            rig_has_backend(m->tensors[node].supporters, backend) &&
            count_sources(m, node, backend, false) == count_sources(m, node, RIG_NONE, false))
            decide(m, node, backend, RIG_RULE_UPGRADED, now);
}

static void place_remainder(model *m, int node) {
    const rig_seen_tensor *t = &m->tensors[node];
    if (!is_placed(m, node) && t->base != RIG_NONE)
        decide(m, node, m->at[t->base].backend, RIG_RULE_VIEW, t->base);
    for (int i = 0; i < RIG_MAX_SOURCES; i++) {
        if (t->src[i] == RIG_NONE || is_placed(m, t->src[i]))
            continue;
        int base = m->tensors[t->src[i]].base, leader = base == RIG_NONE ? node : base;
        decide(m, t->src[i], m->at[leader].backend,
               base == RIG_NONE ? RIG_RULE_USER : RIG_RULE_VIEW, leader);
    }
    if (!is_placed(m, node))
        decide(m, node, first_of(t->supporters), RIG_RULE_FIRST, RIG_NONE);
}

static void place(model *m) {
    int n_nodes = m->graph->n_nodes;
    m->out->stranded = RIG_NONE;
    for (int tensor = 0; tensor < m->graph->n_tensors; tensor++)
        seed(m, tensor);
    for (int pass = 0; pass < 4; pass++)
        sweep(m, pass % 2 == 0, pass >= 2);
    for (int node = 0; node < n_nodes; node++)
        if (!m->tensors[node].is_view)
            (is_placed(m, node) ? upgrade : place_leftover)(m, node);
    for (int node = 0; node < n_nodes; node++) {
        place_remainder(m, node);
        if (!is_placed(m, node)) {
            m->out->stranded = node;
            decide(m, node, m->cpu, RIG_RULE_UNKNOWN, RIG_NONE);
        }
    }
}

static bool needs_copy(const model *m, int backend, int src) {
    return src != RIG_NONE && m->at[src].backend != backend && !can_read(m, backend, src);
}

// RIG_SPLIT_START if the node can join the split.
static rig_split_cause why_split(const model *m, const rig_split *split, int node) {
    const rig_dialect *dialect = &m->scene->dialect;
    if (m->at[node].backend != split->backend)
        return RIG_SPLIT_NEW_BACKEND;
    for (int i = 0; i < RIG_MAX_SOURCES && (split->n_copies > 0 || dialect->splits_without_inputs);
         i++) {
        int src = m->tensors[node].src[i];
        if (!needs_copy(m, split->backend, src))
            continue;
        if (m->tensors[src].is_weight)
            return RIG_SPLIT_WEIGHT;
        if (split->n_copies == dialect->max_inputs &&
            !rig_has_backend(m->out->copied_to[src], split->backend))
            return RIG_SPLIT_INPUTS_FULL;
    }
    return RIG_SPLIT_START;
}

static void cut_splits(model *m) {
    rig_placement *out = m->out;
    memset(out->copied_to, 0, m->graph->n_tensors * sizeof(uint32_t));
    out->n_splits = 0;
    out->bytes_copied = 0;
    for (int node = 0; node < m->graph->n_nodes; node++) {
        const rig_seen_tensor *t = &m->tensors[node];
        rig_split_cause cause = out->n_splits && !t->is_view
                                    ? why_split(m, &out->splits[out->n_splits - 1], node)
                                    : RIG_SPLIT_START;
        if (!t->is_view && (out->n_splits == 0 || cause != RIG_SPLIT_START))
            out->splits[out->n_splits++] = (rig_split){m->at[node].backend, node, cause, 0, 0};
        m->at[node].split = (int)rig_max(out->n_splits - 1, 0);
        rig_split *split = &out->splits[m->at[node].split];
        for (int i = 0; i < RIG_MAX_SOURCES && !t->is_view; i++) {
            int src = t->src[i];
            if (!needs_copy(m, split->backend, src) ||
                rig_has_backend(out->copied_to[src], split->backend))
                continue;
            out->copied_to[src] |= 1U << split->backend;
            split->n_copies++;
            split->bytes_copied += m->tensors[src].size;
            out->bytes_copied += m->tensors[src].size;
        }
    }
}

static bool start(model *m, const rig_scene *scene, rig_arena *arena, rig_placement *out) {
    const rig_seen_graph *graph = &scene->graph;
    *out = (rig_placement){.decisions = RIG_NEW(arena, rig_decision, graph->n_tensors),
                           .copied_to = RIG_NEW(arena, uint32_t, graph->n_tensors),
                           .splits = RIG_NEW(arena, rig_split, graph->n_nodes + 1)};
    *m = (model){scene, graph, scene->tensors, out, out->decisions, graph->n_backends - 1};
    return out->decisions && out->copied_to && out->splits;
}

bool rig_predict(const rig_scene *scene, rig_arena *arena, rig_placement *out_schedule) {
    model m;
    if (!start(&m, scene, arena, out_schedule))
        return false;
    place(&m);
    cut_splits(&m);
    return true;
}

// Returns how many causes are unknown.
static int replay_once(model *m) {
    int n_unknown = 0;
    place(m);
    for (int i = 0; i < m->graph->n_tensors; i++) {
        if (m->at[i].backend == m->tensors[i].placed)
            continue;
        decide(m, i, m->tensors[i].placed, RIG_RULE_UNKNOWN, RIG_NONE);
        n_unknown += i < m->graph->n_nodes;
    }
    cut_splits(m);
    bool has_real_splits = rig_max(m->out->n_splits, 1) == m->graph->n_splits;
    for (int i = 0; i < m->graph->n_tensors; i++)
        has_real_splits &= m->out->copied_to[i] == m->tensors[i].copied_to;
    for (int i = 0; i < m->out->n_splits && !has_real_splits; i++, n_unknown++)
        m->out->splits[i].cause = RIG_SPLIT_UNKNOWN;
    return n_unknown;
}

bool rig_replay(rig_scene *scene, rig_arena *arena, rig_placement *out_schedule,
                int *out_n_unknown) {
    // Newest first, which decides when a graph cannot tell them apart.
    static const rig_dialect dialects[] = {{false, true, INT_MAX},
                                           {false, false, INT_MAX},
                                           {false, false, 30},
                                           {true, false, 30},
                                           {true, false, 10}};
    model m;
    if (!start(&m, scene, arena, out_schedule))
        return false;
    size_t best = 0;
    *out_n_unknown = INT_MAX;
    for (size_t i = 0; i < RIG_COUNT_OF(dialects); i++) {
        scene->dialect = dialects[i];
        int n_unknown = replay_once(&m);
        best = n_unknown < *out_n_unknown ? i : best;
        *out_n_unknown = (int)rig_min(*out_n_unknown, n_unknown);
    }
    scene->dialect = dialects[best];
    replay_once(&m);
    return true;
}
