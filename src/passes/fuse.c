// Merges a node into the one node that reads it, so that its result never visits memory.
//
// Every node is an op, then an expression, then a store, and the rules for each class follow:
//  - an elementwise or broadcast producer moves into any expression that reads it;
//  - an injective, reduction or anchor producer takes on an elementwise or broadcast reader;
//  - any of those takes on the store of a copy, cast or scatter that reads it;
//  - an opaque node never fuses, and nothing fuses into an operand that repeats.
// The merged node stands where the reader stood. Repeating this on one reader swallows chains, and
// diamonds such as x * sigmoid(x), whose two reads of x first have to meet in one expression.
#include "ir/expr.h"
#include "ir/ops.h"
#include "ir/verify.h"
#include "passes/hazards.h"
#include "passes/uses.h"

#include <string.h>

typedef struct fusion {
    rig_compilation *unit;
    rig_uses *uses;
    int from, to; // the positions of the producer and the reader
    rig_node *producer, *reader;
    rig_node merged;
    rig_place place; // where that would run
} fusion;

static bool assume(fusion *f, rig_predicate *holds, const rig_tensor *a, const rig_tensor *b) {
    return a == b || rig_assume(f->unit->graph, holds, a, b);
}

// Nodes fuse across sides only for a driver that runs its epilogues on the CPU anyway.
static bool find_place(fusion *f, bool is_stored) {
    rig_place from = f->producer->notes->place, to = f->reader->notes->place;
    f->place = is_stored || f->reader->op == RIG_OP_MAP ? from : to;
    return from == to || (f->place == RIG_ON_DEVICE && (from == RIG_ON_CPU || to == RIG_ON_CPU) &&
                          f->unit->target->devices[RIG_ON_DEVICE]->shared_cpu.uses_cpu);
}

static const rig_node *chain_of(const rig_node *node) {
    const rig_node *first = node->notes->chain;
    return first && first->rule ? first : NULL;
}

static bool is_only_for_reader(fusion *f, bool is_stored, rig_why *why) {
    const rig_node *producer = f->producer;
    const rig_value *value = producer->dst->value;
    if (value->role == RIG_ROLE_FOLDED)
        return rig_decline(why, "%s is computed only once", producer->name);
    if (value->role != RIG_ROLE_PRIVATE)
        return rig_decline(why, "%s can be read from outside the graph", producer->name);
    if (f->uses[value->id].n_reads != rig_reads_of(f->reader, value))
        return rig_decline(why, "%s is also read elsewhere", producer->name);
    const rig_node *chain = chain_of(producer) ? chain_of(producer) : chain_of(f->reader);
    if (chain_of(producer) != chain_of(f->reader))
        return rig_decline(why, "%s goes to %s as it is", chain->name, chain->rule->provider);
    if (!find_place(f, is_stored))
        return rig_decline(why, "%s runs on another device", f->reader->name);
    if (producer->dst->type != RIG_TYPE_F32 || producer->rows)
        return rig_decline(why, "%s is %s as it is stored", producer->name,
                           producer->rows ? "scattered" : "converted");
    return true;
}

// True if the reader wants each element of the producer's result once, at the same coordinates.
static bool is_read_in_place(fusion *f, rig_why *why) {
    const rig_tensor *made = f->producer->dst;
    bool matches = assume(f, rig_has_same_shape, f->producer->result, made) &&
                   assume(f, rig_has_same_shape, f->reader->result, made);
    int n_reads = 0;
    for (int i = 0; i < f->reader->n_args && matches; i++) {
        if (f->reader->arg[i]->value != made->value)
            continue;
        matches = assume(f, rig_is_same_view, f->reader->arg[i], made);
        n_reads++;
    }
    return (matches && n_reads == rig_reads_of(f->reader, made->value)) ||
           rig_decline(why, "%s repeats or rearranges it", f->reader->name);
}

static bool is_expression(const rig_node *node) {
    return rig_class_of(node) >= RIG_CLASS_BROADCAST;
}

static bool merge_expressions(fusion *f, rig_why *why) {
    const rig_node *anchor = is_expression(f->producer) ? f->reader : f->producer;
    if (anchor != f->reader && !is_expression(f->reader))
        return rig_decline(why, "%s already has an op of its own", f->reader->name);
    if (!is_read_in_place(f, why))
        return false;

    rig_expr expr = {0};
    int produced = rig_expr_include(&expr, f->producer, NULL, 0);
    int last = rig_expr_include(&expr, f->reader, f->producer->dst->value, produced);
    f->merged.op = anchor->op;
    f->merged.rule = anchor->rule;
    f->merged.params = anchor->params;
    f->merged.result = anchor->result;
    memcpy(f->merged.src, anchor->src, sizeof f->merged.src);
    memcpy(f->merged.extra_dst, anchor->extra_dst, sizeof f->merged.extra_dst);
    return rig_expr_attach(f->unit->graph, &f->merged, &expr, last) ||
           rig_decline(why, "one expression holds at most %d terms and %d tensors", RIG_MAX_TERMS,
                       RIG_MAX_ARGS);
}

static bool is_same_sequence(const rig_tensor *a, const rig_tensor *b) {
    return rig_is_same_stream(a, b) || rig_is_same_view(a, b);
}

static bool merge_store(fusion *f, rig_why *why) {
    if (rig_reads_of(f->reader, f->producer->dst->value) != 1 ||
        !assume(f, is_same_sequence, f->reader->src[0], f->producer->dst))
        return rig_decline(why, "%s rearranges it", f->reader->name);
    if (rig_is_quantised(f->reader->dst->type) &&
        !assume(f, rig_stores_whole_blocks, f->producer->result, f->reader->dst))
        return rig_decline(why, "its rows are not whole blocks of %s", f->reader->dst->name);
    f->merged = *f->producer;
    f->merged.name = f->reader->name;
    f->merged.notes = f->reader->notes;
    f->merged.dst = f->reader->dst;
    f->merged.rows = f->reader->rows;
    return true;
}

static bool is_safe(fusion *f, rig_why *why) {
    rig_graph *graph = f->unit->graph;
    const rig_value *saved = f->producer->dst->value;
    // The merged node stores while it is still reading, and in the producer's order.
    if (!rig_can_pass(graph, f->producer, f->from + 1, f->to, why) ||
        !rig_leaves_reads_alone(graph, &f->merged, &f->merged, saved, why))
        return false;
    rig_offer offer;
    return rig_verify_node(&f->merged, why) &&
           rig_target_accepts(f->unit->target, f->place, &f->merged, &offer, why);
}

// The merged node inherits the reasons why the producer was not dispatched or raised.
static void inherit_remarks(const fusion *f) {
    rig_remark **end = &f->reader->notes->held_back;
    while (*end)
        end = &(*end)->next;
    for (rig_remark *each = f->producer->notes->held_back, *next; each; each = next) {
        next = each->next;
        if (each->pass == f->unit->pass)
            continue;
        each->next = NULL;
        *end = each;
        end = &each->next;
    }
}

static void commit(fusion *f) {
    rig_count_reads(f->uses, f->producer, -1);
    rig_count_reads(f->uses, f->reader, -1);
    rig_count_reads(f->uses, &f->merged, 1);

    rig_node_notes *notes = f->reader->notes;
    rig_move_origins(f->reader, f->producer);
    if (f->producer->op != RIG_OP_MAP) {
        notes->why_placed = f->producer->notes->why_placed;
        inherit_remarks(f);
    }
    notes->place = f->place;
    if (notes->place == RIG_ON_DEVICE) {
        notes->device_accepts = true;
    } else if (notes->place == RIG_ON_CPU) {
        rig_offer offer;
        notes->device_accepts =
            rig_device_accepts(f->unit->target->devices[RIG_ON_DEVICE], &f->merged, &offer, NULL);
    }
    *f->reader = f->merged;
    f->unit->graph->nodes[f->from] = NULL;
}

static bool try_fusing(fusion *f, const rig_tensor *operand, bool is_stored) {
    rig_graph *graph = f->unit->graph;
    const rig_uses *uses = &f->uses[operand->value->id];
    f->from = uses->writer;
    f->producer = uses->n_writers == 1 && f->from < f->to ? graph->nodes[f->from] : NULL;
    if (!f->producer || rig_class_of(f->producer) == RIG_CLASS_OPAQUE)
        return false;

    rig_checkpoint before = rig_checkpoint_of(graph);
    rig_why why = {"the device declines the fused node"};
    f->merged = *f->reader;
    if (is_only_for_reader(f, is_stored, &why) &&
        (is_stored ? merge_store : merge_expressions)(f, &why) && is_safe(f, &why)) {
        commit(f);
        return true;
    }
    rig_roll_back(graph, before);
    rig_hold_back(f->unit, f->producer, &why);
    return false;
}

// The latest producer goes first: it has the least far to move.
static bool fuse_an_argument(fusion *f) {
    const rig_node *reader = f->reader;
    bool is_tried[RIG_MAX_ARGS] = {false};
    for (int round = 0; round < reader->n_args; round++) {
        int latest = -1;
        for (int i = 0; i < reader->n_args; i++)
            if (!is_tried[i] && (latest < 0 || f->uses[reader->arg[i]->value->id].writer >
                                                   f->uses[reader->arg[latest]->value->id].writer))
                latest = i;
        is_tried[latest] = true;
        if (try_fusing(f, reader->arg[latest], false))
            return true;
    }
    return false;
}

void rig_pass_fuse(rig_compilation *unit) {
    fusion f = {.unit = unit, .uses = rig_find_uses(unit)};
    for (f.to = 0; f.uses && f.to < unit->graph->n_nodes; f.to++) {
        f.reader = unit->graph->nodes[f.to];
        if (f.reader->op == RIG_OP_COPY && f.reader->n_terms == 0)
            try_fusing(&f, f.reader->src[0], true);
        while (fuse_an_argument(&f))
            continue;
    }
    rig_drop_null_nodes(unit->graph);
}
