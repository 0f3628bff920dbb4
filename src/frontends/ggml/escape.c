// Use counts and the output flag are not enough: a program can read any result whose bytes no later
// node has reused, and evaluation callbacks and embeddings depend on that. So a result is hidden
// only where ggml's own backend would have overwritten it.
#include "frontends/ggml/escape.h"

#include "frontends/ggml/translate.h"
#include "util/util.h"

#include <string.h>

static rig_facts **slot_for(const rig_escape_analysis *escapes, const ggml_tensor *tensor) {
    for (size_t hash = (uintptr_t)tensor >> 4;; hash++) {
        rig_facts **slot = &escapes->slots[hash & (escapes->capacity - 1)];
        if (!*slot || (*slot)->key == tensor)
            return slot;
    }
}

static bool reserve(rig_escape_analysis *escapes, size_t count) {
    rig_escape_analysis larger = *escapes;
    for (larger.capacity = 32; larger.capacity < 2 * count;)
        larger.capacity *= 2;
    larger.slots = RIG_NEW(escapes->arena, rig_facts *, larger.capacity);
    if (!larger.slots)
        return false;
    for (size_t i = 0; i < escapes->capacity; i++)
        if (escapes->slots[i])
            *slot_for(&larger, escapes->slots[i]->key) = escapes->slots[i];
    *escapes = larger;
    return true;
}

rig_facts *rig_facts_of(rig_escape_analysis *escapes, const ggml_tensor *tensor) {
    if (2 * escapes->count >= escapes->capacity && !reserve(escapes, escapes->count + 1))
        return NULL;
    rig_facts **slot = slot_for(escapes, tensor);
    if (!*slot && (*slot = RIG_NEW(escapes->arena, rig_facts, 1)) != NULL) {
        (*slot)->key = tensor;
        escapes->count++;
        *(escapes->last ? &escapes->last->next : &escapes->first) = *slot;
        escapes->last = *slot;
    }
    return *slot;
}

bool rig_node_computes(const ggml_tensor *node) {
    return (!rig_host.has_compute_flag || node->flags & GGML_COMPUTE) && !rig_is_view_op(node);
}

// Over the whole graph of which `graph` may be a part; -1 if it is not known.
static int use_count(const ggml_graph *graph, const ggml_tensor *tensor) {
    if (!graph->use_counts || graph->n_slots == 0)
        return -1;
    size_t slot = ((uintptr_t)tensor >> 4) % graph->n_slots;
    for (size_t tried = 0; tried < graph->n_slots; tried++) {
        if (!(graph->slot_is_used[slot / 32] >> slot % 32 & 1))
            break;
        if (graph->slot_keys[slot] == tensor)
            return graph->use_counts[slot];
        slot = slot + 1 < graph->n_slots ? slot + 1 : 0;
    }
    return -1;
}

typedef enum op_kind {
    UNKNOWN,
    OTHER,
    MATMUL,
    CONVOLUTION,
    UNFOLD,
    SOFTMAX,
    GATHER,
    CONCAT,
    COPY,
    SSM_CONV,
    RECURRENCE
} op_kind;

static op_kind kind_named(const char *name) {
    static const struct {
        const char *prefix;
        op_kind kind;
    } rows[] = {{"MUL_MAT", MATMUL},    {"CONV_", CONVOLUTION}, {"IM2COL", UNFOLD},
                {"SOFT_MAX", SOFTMAX},  {"GET_ROWS", GATHER},   {"CONCAT", CONCAT},
                {"CPY", COPY},          {"SSM_CONV", SSM_CONV}, {"SSM_SCAN", RECURRENCE},
                {"GATED_", RECURRENCE}, {"RWKV_", RECURRENCE}};
    for (size_t i = 0; i < RIG_COUNT_OF(rows); i++)
        if (strncmp(name, rows[i].prefix, strlen(rows[i].prefix)) == 0)
            return rows[i].kind;
    return OTHER;
}

static op_kind kind_of(const ggml_tensor *node) {
    static _Atomic uint8_t known[512];
    if ((size_t)node->op >= RIG_COUNT_OF(known))
        return OTHER;
    if (known[node->op] == UNKNOWN)
        known[node->op] = kind_named(rig_host.op_name(node->op));
    return known[node->op];
}

static bool is_gathered_from_cache(const rig_escape_analysis *escapes, const ggml_tensor *root) {
    const rig_facts *table =
        kind_of(root) == GATHER ? *slot_for(escapes, ggml_root(root->src[0])) : NULL;
    return table && table->is_updated && table->key->op == 0;
}

static void mark_transient(const rig_escape_analysis *escapes, const ggml_tensor *root) {
    rig_facts *facts = *slot_for(escapes, root);
    if (facts)
        facts->is_transient = true;
}

// Finds the copies of a recurrent state on its way from a cache to an op, or back.
static void note_passing_state(const rig_escape_analysis *escapes, const ggml_tensor *node) {
    op_kind kind = kind_of(node);
    const ggml_tensor *first = ggml_root(node->src[0]), *target = ggml_root(node);
    bool is_returned = kind == COPY && target->op == 0 &&
                       (kind_of(first) == RECURRENCE ||
                        (kind_of(first) == GATHER && ggml_root(first->src[0]) == target));
    bool is_joined = kind == SSM_CONV && kind_of(first) == CONCAT &&
                     is_gathered_from_cache(escapes, ggml_root(first->src[0]));
    if (is_returned || is_joined)
        mark_transient(escapes, first);
    if (is_joined)
        mark_transient(escapes, ggml_root(first->src[0]));
    for (int i = 0; kind == RECURRENCE && i < GGML_MAX_SOURCES; i++)
        if (node->src[i] && is_gathered_from_cache(escapes, ggml_root(node->src[i])))
            mark_transient(escapes, ggml_root(node->src[i]));
}

static bool note_operand(rig_escape_analysis *escapes, const ggml_tensor *node, rig_facts *result) {
    op_kind kind = kind_of(node);
    if (!node->src[0] || kind == OTHER)
        return true;
    if (kind > SOFTMAX) {
        note_passing_state(escapes, node);
        return true;
    }
    rig_facts *operand = rig_facts_of(escapes, ggml_root(node->src[0]));
    if (!operand)
        return false;
    bool has_scores = kind == SOFTMAX && kind_of(operand->key) == MATMUL;
    operand->is_weight_operand |= kind != SOFTMAX;
    operand->is_transient |= has_scores;
    result->is_transient |= has_scores || kind == UNFOLD;
    return true;
}

static bool note_node(rig_escape_analysis *escapes, const ggml_tensor *node) {
    bool computes = rig_node_computes(node);
    bool updates_sources = computes && rig_op_updates_sources(node);
    for (int i = 0; i < GGML_MAX_SOURCES; i++) {
        if (!node->src[i])
            continue;
        rig_facts *source = rig_facts_of(escapes, node->src[i]);
        rig_facts *root = updates_sources ? rig_facts_of(escapes, ggml_root(node->src[i])) : source;
        if (!source || !root)
            return false;
        source->n_uses++;
        root->is_updated |= updates_sources;
    }
    rig_facts *own = rig_facts_of(escapes, node);
    rig_facts *root = node->view_src ? rig_facts_of(escapes, ggml_root(node)) : own;
    if (!own || !root)
        return false;
    own->is_node = true;
    if (computes)
        *(node->view_src ? &root->is_updated : &root->is_computed) = true;
    return !computes || note_operand(escapes, node, root);
}

static rig_range addresses_of(const ggml_tensor *tensor) {
    return (rig_range){(uintptr_t)tensor->data, (uintptr_t)tensor->data + rig_host.nbytes(tensor)};
}

static bool takes_place_of(const ggml_tensor *a, const ggml_tensor *b) {
    return a->data == b->data && a->type == b->type && rig_host.nbytes(a) == rig_host.nbytes(b);
}

// Looks in a hash set for a result that takes the place of this one, and otherwise adds it.
static bool find_or_add(const ggml_tensor **set, size_t capacity, const ggml_tensor *result,
                        rig_range addresses) {
    for (size_t hash = rig_mix(rig_mix(0, addresses.start), addresses.end);; hash++) {
        const ggml_tensor **slot = &set[hash & (capacity - 1)];
        if (!*slot) {
            *slot = result;
            return false;
        }
        if (takes_place_of(*slot, result))
            return true;
    }
}

// A result counts as overwritten only by a later one of the same type in exactly its bytes. Whether
// others happen to cover it changes with the batch size, and each answer would need a plan. But the
// remains of a transient result are not worth giving up a fused attention or convolution for, or
// a state's update in place.
static bool find_overwritten(rig_escape_analysis *escapes, const ggml_graph *graph) {
    const ggml_tensor **later = RIG_NEW(escapes->arena, const ggml_tensor *, escapes->capacity);
    rig_ranges written = {0};
    bool has_memory = later != NULL;
    for (int i = graph->n_nodes - 1; i >= 0 && has_memory; i--) {
        const ggml_tensor *node = graph->nodes[i];
        rig_facts *facts = node->view_src ? NULL : *slot_for(escapes, node);
        if (!facts || !facts->is_computed)
            continue;
        rig_range own = addresses_of(node);
        bool is_replaced = find_or_add(later, escapes->capacity, node, own);
        facts->is_overwritten =
            is_replaced || (facts->is_transient && rig_ranges_find(&written, own, NULL));
        has_memory = is_replaced || rig_ranges_add(&written, own);
    }
    for (rig_facts *facts = escapes->first; facts; facts = facts->next)
        if (facts->key->op == 0)
            facts->overlaps_result = rig_ranges_find(&written, addresses_of(facts->key), NULL);
    rig_ranges_free(&written);
    return has_memory;
}

static bool is_wanted_outside(const ggml_graph *graph, const rig_facts *facts) {
    const ggml_tensor *node = facts->key;
    int own_uses = node->src[1] == node; // a cast lists itself
    return facts->n_uses == own_uses || use_count(graph, node) != facts->n_uses ||
           node->flags & (GGML_INPUT | GGML_OUTPUT | GGML_PARAM | GGML_LOSS);
}

// Op tests give every result its own bytes, and read only indices and the ends of their graphs.
static bool is_unread_by_tests(const ggml_graph *graph, const ggml_tensor *root) {
    const ggml_tensor *last = graph->nodes[graph->n_nodes - 1];
    for (int i = 0; i < GGML_MAX_SOURCES; i++)
        if (last->src[i] && ggml_root(last->src[i]) == root)
            return false;
    return root != ggml_root(last) && rig_type_of(root) != RIG_TYPE_I32 &&
           strncmp(root->name, "result_", strlen("result_")) != 0;
}

static bool may_hide(const ggml_graph *graph, const rig_facts *root, rig_privacy privacy) {
    return privacy == RIG_PRIVACY_ANY ? is_unread_by_tests(graph, root->key)
                                      : privacy == RIG_PRIVACY_COMPUTE && root->is_overwritten;
}

bool rig_analyse_escapes(rig_escape_analysis *escapes, const ggml_graph *graph,
                         rig_privacy privacy) {
    if (!reserve(escapes, 2 * (size_t)graph->n_nodes))
        return false;
    for (int i = 0; i < graph->n_nodes; i++)
        if (!note_node(escapes, graph->nodes[i]))
            return false;
    if (!find_overwritten(escapes, graph))
        return false;
    for (int i = 0; i < graph->n_nodes; i++) {
        const ggml_tensor *node = graph->nodes[i];
        rig_facts *facts = *slot_for(escapes, node);
        rig_facts *root = node->view_src ? *slot_for(escapes, ggml_root(node)) : facts;
        root->is_wanted |= is_wanted_outside(graph, facts);
        root->is_exposed |= root->is_wanted || !may_hide(graph, root, privacy);
    }
    return true;
}
