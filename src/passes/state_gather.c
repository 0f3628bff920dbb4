// The state pass's second half, for an op that reads a gathered state and stores the new one to
// the same cache.
//
// The ids are data: a sequence that was copied, moved or rolled back starts from another row than
// the one that it ends in, and that may be a row which some other sequence is about to overwrite.
// So the gather becomes a reorder, which brings every state to its own row first and usually has
// nothing to do. It also stands for the copy with which a host moves idle sequences' rows.
#include "ir/ops.h"
#include "ir/verify.h"
#include "passes/hazards.h"
#include "passes/state.h"

static void as_matrix(rig_tensor *out, size_t offset, rig_axis across, rig_axis down) {
    rig_set_axes(out, offset, (rig_axis[]){across, down, {1, 0}, {1, 0}});
}

// A state has its sequences along axis 1, or along axis 2 if it takes two axes to fill a row.
static int sequence_axis(const rig_tensor *state, const rig_tensor *table) {
    return state->shape[0] == table->shape[0] ? 1 : 2;
}

static bool fills_rows(const rig_tensor *state, const rig_tensor *table) {
    return sequence_axis(state, table) == 1 ||
           (state->shape[0] * state->shape[1] == table->shape[0] &&
            state->stride[1] == state->shape[0] * (int64_t)sizeof(float));
}

static void rows_of_state(rig_tensor *out, const rig_tensor *state, const rig_tensor *table) {
    as_matrix(out, state->offset, rig_axis_of(table, 0),
              rig_axis_of(state, sequence_axis(state, table)));
}

static bool has_same_size(const rig_tensor *a, const rig_tensor *b) {
    return rig_elements(a) == rig_elements(b);
}

static bool is_start_of(const rig_tensor *part, const rig_tensor *whole) {
    return part->offset == whole->offset && rig_is_packed(part) && rig_is_packed(whole);
}

static bool is_rows_or_empty(const rig_tensor *part, const rig_tensor *table) {
    return rig_elements(part) == 0 ||
           (rig_is_rows_of(part, table) && rig_row_count(part) == part->shape[1]);
}

static bool is_whole_matrix(const rig_tensor *gathered, const rig_tensor *ids) {
    return gathered->offset == 0 && rig_is_packed(gathered) && rig_row_count(ids) == 1 &&
           gathered->shape[1] == ids->shape[0] && rig_row_count(gathered) == ids->shape[0] &&
           rig_has_packed_rows(ids);
}

// The ids by which `rows` of a gather's result came.
static void ids_of(rig_tensor *out, const rig_tensor *ids, const rig_tensor *rows) {
    size_t first = rows->shape[0] > 0 ? rows->offset / sizeof(float) / rows->shape[0] : 0;
    as_matrix(out, ids->offset + first * sizeof(int32_t),
              (rig_axis){rows->shape[1], sizeof(int32_t)}, (rig_axis){1, 0});
}

static void first_ids(rig_tensor *out, const rig_tensor *ids, const rig_tensor *rows) {
    as_matrix(out, ids->offset, (rig_axis){rows->shape[1], sizeof(int32_t)}, (rig_axis){1, 0});
}

// These two are for packed ids and for packed rows, along the last axis that is not 1.
static bool continues(const rig_tensor *more, const rig_tensor *first) {
    return rig_elements(more) == 0 ||
           (more->value == first->value && rig_is_packed(more) && rig_is_packed(first) &&
            more->offset == first->offset + rig_extent(first));
}

static void joined(rig_tensor *out, const rig_tensor *first, const rig_tensor *more) {
    int axis = first->type == RIG_TYPE_I32 ? 0 : 1;
    as_matrix(out, first->offset, rig_axis_of(first, 0), rig_axis_of(first, 1));
    out->shape[axis] += rig_elements(more) > 0 ? more->shape[axis] : 0;
    if (rig_elements(more) > 0)
        rig_pack_strides(out);
}

static bool is_gather_from(const rig_stateful *s, int position, const rig_value *cache) {
    const rig_node *node = s->graph->nodes[position];
    return rig_is_plain(node, RIG_OP_GATHER) && node->src[0]->value == cache &&
           rig_assume(s->graph, is_whole_matrix, node->dst, node->src[1]);
}

// The position of the gather from `cache` that gave `rows`, if `n_reads` are all of its readers.
static int find_gather(const rig_stateful *s, const rig_tensor *rows, const rig_value *cache,
                       int n_reads, rig_why *why) {
    const rig_uses *uses = &s->uses[rows->value->id];
    if (uses->n_writers != 1 || !is_gather_from(s, uses->writer, cache))
        rig_say(why, "%s is not gathered from %s", rows->name, cache->whole->name);
    else if (uses->n_reads != n_reads)
        rig_say(why, "%s is also read elsewhere", rows->value->whole->name);
    else if (rig_is_unseen(s, rows, why))
        return uses->writer;
    return -1;
}

// The position of the first copy into `cache` between `first` and the op, or -1.
static int find_idle_copy(const rig_stateful *s, int first, const rig_value *cache) {
    for (int i = first + 1; i < s->at; i++)
        if (rig_is_plain(s->graph->nodes[i], RIG_OP_COPY) &&
            s->graph->nodes[i]->dst->value == cache)
            return i;
    return -1;
}

// Widens `reorder` to the rows that `copy` moves, which `gather` read.
static bool add_idle_rows(const rig_stateful *s, rig_node *reorder, const rig_node *gather,
                          const rig_node *copy) {
    rig_graph *graph = s->graph;
    rig_tensor *ids = rig_derive_view(graph, ids_of, gather->src[1], copy->src[0]);
    if (!ids || !rig_assume(graph, rig_is_same_view, gather->src[0], reorder->src[0]) ||
        !rig_assume(graph, is_rows_or_empty, copy->src[0], gather->dst) ||
        !rig_assume(graph, is_rows_or_empty, copy->dst, reorder->src[0]) ||
        !rig_assume(graph, continues, ids, reorder->src[1]) ||
        !rig_assume(graph, continues, copy->dst, reorder->dst))
        return false;
    reorder->src[1] = rig_derive_view(graph, joined, reorder->src[1], ids);
    reorder->result = reorder->dst = rig_derive_view(graph, joined, reorder->dst, copy->dst);
    return reorder->src[1] && reorder->dst;
}

// Makes a reorder that brings the op's old state to where its new one goes.
static bool start_reorder(const rig_stateful *s, rig_node *reorder, const rig_tensor *old,
                          rig_tensor *state) {
    rig_graph *graph = s->graph;
    const rig_tensor *table = reorder->src[0];
    rig_tensor *rows = rig_derive_view(graph, rows_of_state, state, table);
    if (!rows || !rig_assume(graph, is_start_of, old, reorder->dst) ||
        !rig_assume(graph, fills_rows, state, table) ||
        !rig_assume(graph, has_same_size, old, rows) ||
        !rig_assume(graph, rig_is_rows_of, rows, table))
        return false;
    reorder->op = RIG_OP_REORDER;
    reorder->result = reorder->dst = rows;
    reorder->src[1] = rig_derive_view(graph, first_ids, reorder->src[1], rows);
    return reorder->src[1] != NULL;
}

// The reorder stands where the gather stood, so nothing between there and the op may use the cache.
// The ids need only last until the host's own last use of them.
static bool can_go_early(const rig_stateful *s, const rig_node *reorder, int first,
                         const int *others, rig_why *why) {
    int last_use = others[0] >= 0 ? others[0] : first;
    rig_node without_ids = *reorder;
    without_ids.src[1] = NULL;
    return rig_can_pass_others(s, reorder, first + 1, last_use, others, why) &&
           rig_can_pass_others(s, &without_ids, last_use + 1, s->at, others, why);
}

bool rig_drop_gather(rig_stateful *s, rig_why *why) {
    rig_node **nodes = s->graph->nodes, *op = nodes[s->at], fresh = *op;
    rig_tensor **source = &fresh.src[rig_ops[op->op]->state_of[0]], *old = *source;
    if (!op->extra_dst[0] || !old)
        return rig_decline(why, "its new state is not copied to a cache");
    const rig_value *cache = op->extra_dst[0]->value;
    int others[] = {find_idle_copy(s, s->uses[old->value->id].writer, cache), -1, -1};
    const rig_tensor *idle = others[0] >= 0 ? nodes[others[0]]->src[0] : NULL;
    bool is_shared = idle && idle->value == old->value;
    int first = find_gather(s, old, cache, 1 + is_shared, why);
    if (first < 0 || (idle && !is_shared && (others[1] = find_gather(s, idle, cache, 1, why)) < 0))
        return false;

    rig_node reorder = *nodes[first];
    if (!start_reorder(s, &reorder, old, op->extra_dst[0]))
        return rig_decline(why, "its state is not whole rows of %s", cache->whole->name);
    if (idle &&
        ((!is_shared && others[1] < first) ||
         !add_idle_rows(s, &reorder, nodes[is_shared ? first : others[1]], nodes[others[0]])))
        return rig_decline(why, "%s moves rows that do not follow its own", nodes[others[0]]->name);
    *source = op->extra_dst[0];
    if (!can_go_early(s, &reorder, first, others, why) || !rig_verify_node(&reorder, why) ||
        !rig_verify_node(&fresh, why) || !rig_device_keeps(s, op, &fresh, why) ||
        !rig_device_keeps(s, op, &reorder, why))
        return false;
    *op = fresh;
    *nodes[first] = reorder;
    rig_absorb_nodes(s, nodes[first], others);
    return true;
}
