// Removes nodes that repeat an earlier one, and then those whose results nobody reads.
//
// Two nodes that read the same tensors still differ if something wrote to one of those in between,
// so each value has a version, which every write advances.
#include "ir/scalars.h"
#include "passes/hazards.h"
#include "passes/uses.h"
#include "util/half.h"
#include "util/util.h"

#include <string.h>

typedef struct seen {
    uint64_t hash;
    rig_node *node;
} seen;

typedef struct pruner {
    rig_compilation *unit;
    const rig_uses *uses;
    int *versions;      // by value id
    rig_value **merged; // by value id: the earlier value that replaces it, or NULL
    seen *table;
    size_t capacity;
} pruner;

static void redirect(const pruner *p, rig_tensor *tensor) {
    if (p->merged[tensor->value->id])
        tensor->value = p->merged[tensor->value->id];
}

// The hash includes the current offsets and lengths, so slices of one value do not collide.
static uint64_t hash_node(const pruner *p, const rig_node *node, const rig_reads *reads) {
    uint64_t hash = rig_mix(node->op, (uint32_t)node->params.words[0]);
    for (int i = 0; i < node->n_terms; i++)
        hash = rig_mix(hash,
                       (uint64_t)node->terms[i].fn << 32 | rig_float_bits(node->terms[i].number));
    for (int i = 0; i < reads->count; i++) {
        const rig_tensor *tensor = reads->tensors[i];
        hash = rig_mix(hash, (uint64_t)tensor->value->id << 32 | p->versions[tensor->value->id]);
        hash = rig_mix(hash, tensor->offset << 20 ^ tensor->shape[0]);
    }
    return hash;
}

static bool are_laid_out_alike(const rig_tensor *a, const rig_tensor *b) {
    return rig_same_shape(a, b) && a->offset == b->offset && a->value->size == b->value->size &&
           memcmp(a->stride, b->stride, sizeof a->stride) == 0;
}

static bool does_the_same(rig_graph *graph, const rig_node *a, const rig_node *b,
                          const rig_reads *b_reads) {
    if (!rig_same_operation(a, b) || a->n_args != b->n_args || a->dst->type != b->dst->type)
        return false;
    for (int i = 0; i < RIG_MAX_SOURCES; i++)
        if (!a->src[i] != !b->src[i])
            return false;
    rig_reads a_reads;
    rig_node_reads(a, &a_reads);
    for (int i = 0; i < b_reads->count; i++)
        if (!rig_assume(graph, rig_is_same_view, a_reads.tensors[i], b_reads->tensors[i]))
            return false;
    return rig_assume(graph, rig_has_same_shape, a->result, b->result) &&
           rig_assume(graph, are_laid_out_alike, a->dst, b->dst);
}

static bool can_share(const pruner *p, const rig_node *node, rig_why *why) {
    if (rig_is_external(node->dst))
        return rig_decline(why, "%s can be read from outside the graph", node->name);
    return p->uses[node->dst->value->id].n_writers == 1 ||
           rig_decline(why, "%s is written again", node->dst->name);
}

// Returns true if an earlier node now stands for this one.
static bool merge_if_repeated(pruner *p, rig_node *node, const rig_reads *reads) {
    rig_graph *graph = p->unit->graph;
    uint64_t hash = hash_node(p, node, reads);
    size_t at = hash & (p->capacity - 1);
    while (p->table[at].node && p->table[at].hash != hash)
        at = (at + 1) & (p->capacity - 1);
    rig_node *earlier = p->table[at].node;
    rig_checkpoint before = rig_checkpoint_of(graph);
    if (earlier && does_the_same(graph, earlier, node, reads)) {
        rig_why why;
        if (can_share(p, earlier, &why) && can_share(p, node, &why)) {
            p->merged[node->dst->value->id] = earlier->dst->value;
            rig_move_origins(earlier, node);
            rig_tie_scalars(graph, earlier, node);
            return true;
        }
        rig_hold_back(p->unit, node, &why);
    }
    rig_roll_back(graph, before);
    if (!earlier || can_share(p, node, NULL))
        p->table[at] = (seen){hash, node};
    return false;
}

static void merge_duplicates(pruner *p) {
    rig_graph *graph = p->unit->graph;
    for (int i = 0; i < graph->n_nodes; i++) {
        rig_node *node = graph->nodes[i];
        rig_reads reads;
        rig_node_reads(node, &reads);
        for (int r = 0; r < reads.count; r++) {
            redirect(p, reads.tensors[r]);
            p->versions[reads.tensors[r]->value->id] += rig_writes_sources(node);
        }
        bool may_merge = node->op != RIG_OP_OPAQUE && !node->rows && !node->extra_dst[0];
        if (may_merge && merge_if_repeated(p, node, &reads))
            graph->nodes[i] = NULL;
        for (int n = 0; rig_nth_dst(node, n); n++)
            p->versions[rig_nth_dst(node, n)->value->id]++;
    }
}

static void drop_dead(rig_graph *graph, bool *is_read_later) {
    for (int i = graph->n_nodes - 1; i >= 0; i--) {
        const rig_node *node = graph->nodes[i];
        if (!node)
            continue;
        is_read_later[node->dst->value->id] |= node->op == RIG_OP_OPAQUE;
        bool is_needed = false;
        for (int n = 0; rig_nth_dst(node, n); n++)
            is_needed |= rig_is_external(rig_nth_dst(node, n)) ||
                         is_read_later[rig_nth_dst(node, n)->value->id];
        if (!is_needed) {
            graph->nodes[i] = NULL;
            continue;
        }
        rig_reads reads;
        rig_node_reads(node, &reads);
        for (int r = 0; r < reads.count; r++)
            is_read_later[reads.tensors[r]->value->id] = true;
    }
}

void rig_pass_prune(rig_compilation *unit) {
    rig_graph *graph = unit->graph;
    pruner p = {unit, rig_find_uses(unit), RIG_NEW(&unit->scratch, int, graph->n_values),
                RIG_NEW(&unit->scratch, rig_value *, graph->n_values), .capacity = 16};
    while (p.capacity < 2 * (size_t)graph->n_nodes)
        p.capacity *= 2;
    p.table = RIG_NEW(&unit->scratch, seen, p.capacity);
    bool *is_read_later = RIG_NEW(&unit->scratch, bool, graph->n_values);
    if (!p.uses || !p.versions || !p.merged || !p.table || !is_read_later)
        return;
    merge_duplicates(&p);
    drop_dead(graph, is_read_later);
    rig_drop_null_nodes(graph);
}
