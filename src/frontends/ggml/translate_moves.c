// ggml's ops that move elements, which become copies, gathers and stores.
#include "frontends/ggml/translate.h"

static rig_node *emit_copy(rig_translation *t, rig_tensor *source, rig_tensor *dst) {
    rig_node *node = dst ? rig_emit(t, RIG_OP_COPY) : NULL;
    if (node) {
        node->result = node->src[0] = source;
        node->dst = dst;
    }
    return node;
}

bool rig_from_copy(rig_translation *t, int variant) {
    (void)variant;
    return emit_copy(t, t->src[0], t->dst);
}

bool rig_from_set_rows(rig_translation *t, int variant) {
    (void)variant;
    rig_node *node = t->src[1] ? emit_copy(t, t->src[0], t->dst) : NULL;
    if (node)
        node->rows = t->src[1];
    return node;
}

// Every token gathers from the same table of biases.
bool rig_from_add_id(rig_translation *t, int variant) {
    (void)variant;
    if (!t->src[1] || !t->src[2] || t->src[1]->shape[2] != 1)
        return false;
    rig_tensor *table = rig_add_view(t->graph, t->src[1]->name, t->src[1]);
    rig_node *node = table ? rig_emit(t, RIG_OP_GATHER) : NULL;
    if (!node)
        return false;
    table->shape[2] = t->src[2]->shape[1];
    table->stride[2] = 0;
    node->src[0] = table;
    node->src[1] = t->src[2];
    rig_expr expr = {0};
    int sum =
        rig_expr_call(&expr, RIG_FN_ADD, rig_expr_result(&expr), rig_expr_arg(&expr, t->src[0]));
    return rig_expr_attach(t->graph, node, &expr, sum);
}

// Copies `source` to the part of t->dst that starts at `corner`.
static bool emit_part(rig_translation *t, rig_tensor *source, const int64_t corner[RIG_RANK]) {
    if (source->type != t->dst->type || t->dst->type == RIG_TYPE_OPAQUE)
        return false;
    for (int axis = 0; axis < RIG_RANK; axis++)
        if (corner[axis] < 0 || corner[axis] + source->shape[axis] > t->dst->shape[axis])
            return false;
    rig_tensor *part = rig_add_view(t->graph, t->dst->name, t->dst);
    for (int axis = 0; part && axis < RIG_RANK; axis++) {
        part->shape[axis] = source->shape[axis];
        part->offset +=
            (axis ? corner[axis] : rig_blocks(part->type, corner[0])) * part->stride[axis];
    }
    return emit_copy(t, source, part);
}

bool rig_from_concat(rig_translation *t, int variant) {
    (void)variant;
    int64_t corner[RIG_RANK] = {0};
    int axis = t->from->params.ints[0];
    if (axis < 0 || axis >= RIG_RANK || !t->src[1] || !emit_part(t, t->src[0], corner))
        return false;
    corner[axis] = t->src[0]->shape[axis];
    return emit_part(t, t->src[1], corner);
}

// The slice of t->dst that is `length` long from `start` on `axis`, and leaves out the padding of
// the later axes.
static rig_tensor *slice(rig_translation *t, int axis, int64_t start, int64_t length) {
    rig_tensor *part = rig_add_view(t->graph, t->dst->name, t->dst);
    for (ptrdiff_t each = axis; part && each < RIG_RANK; each++) {
        part->shape[each] = each == axis ? length : t->src[0]->shape[each];
        part->offset +=
            (each == axis ? start : t->from->params.ints[2 * each]) * part->stride[each];
    }
    return part;
}

// Fills one axis's margins from the opposite ends of what is already there.
static bool wrap_around(rig_translation *t, int axis, int64_t before, int64_t after) {
    int64_t length = t->src[0]->shape[axis];
    const int64_t moves[2][3] = {{before, length, 0}, {after, before, before + length}};
    for (int i = 0; i < 2; i++) {
        int64_t count = moves[i][0], from = moves[i][1], to = moves[i][2];
        if (count == 0)
            continue;
        rig_tensor *source = count > 0 && count <= length ? slice(t, axis, from, count) : NULL;
        if (!source || !emit_copy(t, source, slice(t, axis, to, count)))
            return false;
    }
    return true;
}

static bool fill_margins(rig_translation *t, int axis, int64_t before, int64_t after) {
    const int64_t margins[2][2] = {{0, before}, {before + t->src[0]->shape[axis], after}};
    for (int i = 0; i < 2; i++) {
        if (margins[i][1] == 0)
            continue;
        rig_translation margin = *t;
        margin.dst = slice(t, axis, margins[i][0], margins[i][1]);
        rig_expr zero = {0};
        if (!margin.dst || !rig_emit_map(&margin, &zero, rig_expr_number(&zero, 0)))
            return false;
    }
    return true;
}

bool rig_from_pad(rig_translation *t, int variant) {
    (void)variant;
    const int32_t *amounts = t->from->params.ints; // before and after, for each axis
    int32_t is_circular = amounts[8];
    if ((uint32_t)is_circular > 1 || rig_is_quantised(t->dst->type) ||
        !emit_part(t, t->src[0], (int64_t[]){amounts[0], amounts[2], amounts[4], amounts[6]}))
        return false;
    for (int axis = 0; axis < RIG_RANK; axis++, amounts += 2)
        if (!(is_circular ? wrap_around : fill_margins)(t, axis, amounts[0], amounts[1]))
            return false;
    return true;
}
