// Updates recurrent state where it lives.
//
// A host gathers each sequence's state from a cache, may concatenate it with the new inputs, runs
// the op, and copies the new state back. This half sends the op's new state straight to the cache,
// and drops the concatenation. state_gather.c then drops the gather.
#include "passes/state.h"

#include "ir/ops.h"
#include "ir/verify.h"
#include "passes/hazards.h"

#include <string.h>

enum { CONV_X, CONV_W, CONV_STATE };

static bool is_empty(const rig_tensor *tensor, const rig_tensor *unused) {
    (void)unused;
    return tensor->value->size == 0;
}

bool rig_is_unseen(const rig_stateful *s, const rig_tensor *tensor, rig_why *why) {
    return !rig_is_external(tensor) || rig_assume(s->graph, is_empty, tensor, NULL) ||
           rig_decline(why, "%s can be read from outside the graph", tensor->value->whole->name);
}

bool rig_can_pass_others(const rig_stateful *s, const rig_node *node, int first, int end,
                         const int *without, rig_why *why) {
    for (int i = first; i < end; i++) {
        const int *gone = without;
        while (*gone >= 0 && *gone != i)
            gone++;
        if (*gone < 0 && !rig_can_pass(s->graph, node, i, i + 1, why))
            return false;
    }
    return true;
}

void rig_absorb_nodes(const rig_stateful *s, rig_node *heir, const int *positions) {
    for (; *positions >= 0; positions++) {
        rig_move_origins(heir, s->graph->nodes[*positions]);
        s->graph->nodes[*positions] = NULL;
    }
}

bool rig_device_keeps(const rig_stateful *s, const rig_node *old, const rig_node *fresh,
                      rig_why *why) {
    const rig_target *target = s->unit->target;
    rig_offer offer;
    return rig_target_accepts(target, RIG_ON_DEVICE, fresh, &offer, why) ||
           !rig_target_accepts(target, RIG_ON_DEVICE, old, &offer, NULL);
}

// ---- The copy back ----------------------------------------------------------------------------

// True if `cells` takes the elements of `state` as one stream, or with a row for each sequence.
static bool can_hold(const rig_tensor *cells, const rig_tensor *state) {
    bool has_merged_rows =
        cells->shape[0] == state->shape[0] * state->shape[1] && cells->shape[1] == state->shape[2];
    return rig_elements(cells) == rig_elements(state) && rig_elements(cells) > 0 &&
           (rig_is_packed(cells) ||
            (rig_has_packed_rows(cells) && (rig_same_shape(cells, state) || has_merged_rows)));
}

static void in_shape_of(rig_tensor *out, const rig_tensor *cells, const rig_tensor *state) {
    rig_axis axes[RIG_RANK];
    int64_t flat = 1;
    for (int axis = 0; axis < RIG_RANK; flat *= state->shape[axis++]) {
        int64_t stride = flat * (int64_t)sizeof(float);
        if (flat >= cells->shape[0] && rig_elements(cells) > 0) {
            rig_row row = rig_row_numbered(cells, flat / cells->shape[0]);
            stride = rig_row_offset(cells, row.i, row.j, row.k);
        }
        axes[axis] = (rig_axis){state->shape[axis], state->shape[axis] > 1 ? stride : 0};
    }
    axes[0].stride = sizeof(float);
    rig_set_axes(out, cells->offset, axes);
}

// Makes `fresh` store its new state, which is shaped like `state`, where `copy` would put it.
static bool store_as(const rig_stateful *s, rig_node *fresh, const rig_node *copy,
                     const rig_tensor *state, rig_why *why) {
    if (!rig_assume(s->graph, can_hold, copy->dst, state))
        return rig_decline(why, "%s rearranges its new state", copy->name);
    fresh->extra_dst[0] = rig_derive_view(s->graph, in_shape_of, copy->dst, state);
    return fresh->extra_dst[0] != NULL;
}

// Replaces the op with `fresh`, which also stands for the nodes at `others`. It goes where the last
// of them all stood, so each of the rest must be able to wait until then.
static bool replace(rig_stateful *s, const rig_node *fresh, const int *others, rig_why *why) {
    rig_node **nodes = s->graph->nodes, *op = nodes[s->at];
    int all[] = {s->at, others[0], others[1], others[2], -1}, last = s->at;
    for (const int *each = others; *each >= 0; each++)
        last = *each > last ? *each : last;
    for (const int *each = all; *each >= 0; each++)
        if (!rig_can_pass_others(s, nodes[*each], *each + 1, last, all, why))
            return false;
    if (!rig_verify_node(fresh, why) ||
        !rig_leaves_reads_alone(s->graph, fresh, fresh, NULL, why) ||
        !rig_device_keeps(s, op, fresh, why))
        return false;
    *op = *fresh;
    rig_absorb_nodes(s, op, others);
    nodes[s->at] = NULL;
    nodes[s->at = last] = op;
    return true;
}

static bool is_clear_of(const rig_tensor *a, const rig_tensor *b) {
    return !rig_overlap(rig_tensor_range(a), rig_tensor_range(b));
}

// The position of the only node after `first` that reads any of `part`, if it is a copy of all of
// it. Otherwise -1.
static int find_copy_of(const rig_stateful *s, const rig_tensor *part, int first, rig_why *why) {
    int found = -1, n_left = s->uses[part->value->id].n_reads;
    for (int i = first + 1; i < s->graph->n_nodes && n_left > 0; i++) {
        const rig_node *node = s->graph->nodes[i];
        rig_reads reads = {0};
        if (node)
            rig_node_reads(node, &reads);
        for (int r = 0; r < reads.count; r++) {
            const rig_tensor *read = reads.tensors[r];
            n_left -= read->value == part->value;
            if (read->value != part->value || rig_assume(s->graph, is_clear_of, read, part))
                continue;
            if (found >= 0 || !rig_is_plain(node, RIG_OP_COPY) ||
                !rig_assume(s->graph, rig_is_same_stream, read, part))
                return rig_say(why, "its new state is also read by %s", node->name), -1;
            found = i;
        }
    }
    if (found < 0 || n_left > 0)
        return rig_say(why, "its new state is not copied to a cache"), -1;
    return found;
}

// ggml's ops pack the new state into their result, from where it is copied again.
static bool skip_copies(rig_stateful *s, rig_why *why) {
    rig_node fresh = *s->graph->nodes[s->at];
    const rig_tensor *state = fresh.extra_dst[0], *part = state;
    int copies[] = {-1, -1, -1, -1};
    for (int n = 0; part->value->role != RIG_ROLE_STATE; n++) {
        if (n == 2)
            return rig_decline(why, "its new state is not copied to a cache");
        int n_own_writes = 1 + (n == 0 || part->value == fresh.dst->value);
        if (s->uses[part->value->id].n_writers != n_own_writes)
            return rig_decline(why, "%s is written again", part->name);
        if (!rig_is_unseen(s, part, why) ||
            (copies[n] = find_copy_of(s, part, n ? copies[0] : s->at, why)) < 0)
            return false;
        part = s->graph->nodes[copies[n]]->dst;
    }
    return part == state ||
           (store_as(s, &fresh, s->graph->nodes[copies[copies[1] >= 0]], state, why) &&
            replace(s, &fresh, copies, why));
}

// ---- The concatenation ------------------------------------------------------------------------

static void columns(rig_tensor *out, const rig_tensor *x, int64_t first, int64_t count) {
    rig_set_axes(
        out, x->offset + first * x->stride[0],
        (rig_axis[]){
            {count, x->stride[0]}, rig_axis_of(x, 1), rig_axis_of(x, 2), rig_axis_of(x, 3)});
}

// The three parts of a convolution's input `x`, for the weights `w`.
static void old_columns(rig_tensor *out, const rig_tensor *x, const rig_tensor *w) {
    columns(out, x, 0, w->shape[0] - 1);
}

static void new_columns(rig_tensor *out, const rig_tensor *x, const rig_tensor *w) {
    columns(out, x, w->shape[0] - 1, x->shape[0] - (w->shape[0] - 1));
}

static void kept_columns(rig_tensor *out, const rig_tensor *x, const rig_tensor *w) {
    columns(out, x, x->shape[0] - (w->shape[0] - 1), w->shape[0] - 1);
}

static bool is_part(const rig_stateful *s, const rig_tensor *view, rig_geometry_fn *part) {
    const rig_node *conv = s->graph->nodes[s->at];
    const rig_tensor *wanted =
        rig_derive_view(s->graph, part, conv->src[CONV_X], conv->src[CONV_W]);
    return wanted && rig_assume(s->graph, rig_is_same_view, view, wanted);
}

static bool copies_to_part(const rig_stateful *s, int position, rig_geometry_fn *part) {
    const rig_node *copy = position >= 0 ? s->graph->nodes[position] : NULL;
    return rig_is_plain(copy, RIG_OP_COPY) && is_part(s, copy->dst, part) &&
           rig_assume(s->graph, rig_has_same_shape, copy->src[0], copy->dst);
}

static bool skip_concatenation(rig_stateful *s, rig_why *why) {
    rig_node **nodes = s->graph->nodes, fresh = *nodes[s->at];
    const rig_value *joined = fresh.src[CONV_X]->value;
    const rig_uses *uses = &s->uses[joined->id];
    int others[] = {uses->writer - 1, uses->writer, -1, -1};
    if (uses->n_writers != 2 || uses->writer > s->at ||
        !copies_to_part(s, others[0], old_columns) || !copies_to_part(s, others[1], new_columns))
        return rig_decline(why, "its input is not a state followed by new tokens");
    if (!rig_is_unseen(s, fresh.src[CONV_X], why))
        return false;
    fresh.src[CONV_STATE] = nodes[others[0]]->src[0];
    fresh.src[CONV_X] = nodes[others[1]]->src[0];

    for (int i = uses->writer + 1; uses->n_reads == 2 && others[2] < 0 && i < s->graph->n_nodes;
         i++)
        if (i != s->at && nodes[i] && rig_reads_of(nodes[i], joined))
            others[2] = i;
    if (uses->n_reads == 1)
        return replace(s, &fresh, others, why);
    const rig_node *copy = others[2] >= 0 ? nodes[others[2]] : NULL;
    if (copy && copy->rows)
        return rig_decline(why, "%s scatters snapshots of its input by index", copy->name);
    if (!rig_is_plain(copy, RIG_OP_COPY) || !is_part(s, copy->src[0], kept_columns))
        return rig_decline(why, "more of %s is read than its new state", joined->whole->name);
    return store_as(s, &fresh, copy, copy->src[0], why) && replace(s, &fresh, others, why);
}

// ---- Either -----------------------------------------------------------------------------------

static bool attempt(rig_stateful *s, bool step(rig_stateful *, rig_why *)) {
    rig_checkpoint before = rig_checkpoint_of(s->graph);
    rig_why why = {"the device declines it in place"};
    if (step(s, &why))
        return true;
    rig_roll_back(s->graph, before);
    rig_hold_back(s->unit, s->graph->nodes[s->at], &why);
    return false;
}

// From the last node, since an op may move later.
void rig_pass_state(rig_compilation *unit) {
    rig_graph *graph = unit->graph;
    const rig_uses *uses = rig_find_uses(unit);
    for (int at = graph->n_nodes - 1; uses && at >= 0; at--) {
        const rig_node *node = graph->nodes[at];
        rig_stateful s = {unit, graph, uses, at};
        if (!node || !rig_ops[node->op]->state_of[0] || rig_updates_in_place(node, 1))
            continue;
        bool is_joined =
            node->op == RIG_OP_SSM_CONV && !node->src[CONV_STATE] && !node->extra_dst[0];
        if (is_joined ? attempt(&s, skip_concatenation)
                      : node->extra_dst[0] && attempt(&s, skip_copies))
            attempt(&s, rig_drop_gather);
    }
    rig_drop_null_nodes(graph);
}
