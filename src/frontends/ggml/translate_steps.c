#include "frontends/ggml/translate_steps.h"

#include <math.h>

rig_tensor *rig_step_operand(rig_translation *t, rig_tensor x) {
    if (t->graph->arena.failed)
        return NULL;
    return x.id == RIG_UNLISTED ? rig_add_view(t->graph, x.name, &x) : t->graph->tensors[x.id];
}

rig_tensor rig_step_value(rig_translation *t, rig_type type, const int64_t shape[RIG_RANK]) {
    rig_tensor *made = rig_add_value(t->graph, t->from->name, RIG_ROLE_PRIVATE, type, shape);
    return made ? *made : reshaped((rig_tensor){.type = type}, shape);
}

rig_node *rig_step_node(rig_translation *t, rig_op op, const rig_params *params,
                        const rig_tensor *a, const rig_tensor *b, rig_tensor dst) {
    rig_node *node = rig_emit(t, op);
    if (!node)
        return NULL;
    if (params)
        node->params = *params;
    node->src[0] = a ? rig_step_operand(t, *a) : NULL;
    node->src[1] = b ? rig_step_operand(t, *b) : NULL;
    node->dst = rig_step_operand(t, dst);
    node->result = op == RIG_OP_COPY ? node->src[0] : node->dst;
    return t->graph->arena.failed ? NULL : node;
}

// ---- Steps that store into a tensor -----------------------------------------------------------

void rig_step_map(rig_translation *t, const rig_expr *expr, int last, rig_tensor dst) {
    rig_node *node = rig_step_node(t, RIG_OP_MAP, NULL, NULL, NULL, dst);
    if (node)
        rig_expr_attach(t->graph, node, expr, last);
}

void rig_step_fill(rig_translation *t, float number, rig_tensor dst) {
    rig_expr expr = {0};
    rig_step_map(t, &expr, rig_expr_number(&expr, number), dst);
}

static void swap_axes(rig_tensor *x, int axis) {
    rig_axis first = rig_axis_of(x, 0);
    *x = with_axis(*x, 0, x->shape[axis], x->stride[axis]);
    *x = with_axis(*x, axis, first.length, first.stride);
}

// A row costs the CPU and ET-SoC1 as much as many elements do, so a narrow strip is walked along
// its longest axis. A packed dst is left alone, so that the store can still be fused.
static void lengthen_rows(rig_tensor *x, rig_tensor *dst) {
    enum { SHORTEST = 8 };
    if (x->shape[0] >= SHORTEST || rig_is_packed(dst) || !rig_same_shape(x, dst))
        return;
    int longest = 0;
    for (int axis = 1; axis < RIG_RANK; axis++)
        longest = x->shape[axis] > x->shape[longest] ? axis : longest;
    swap_axes(x, longest);
    swap_axes(dst, longest);
}

void rig_step_copy(rig_translation *t, rig_tensor x, rig_tensor dst) {
    lengthen_rows(&x, &dst);
    rig_step_node(t, RIG_OP_COPY, NULL, &x, NULL, dst);
}

static int argument(rig_translation *t, rig_expr *expr, rig_tensor x) {
    return rig_expr_arg(expr, rig_step_operand(t, x));
}

static void store_binary(rig_translation *t, rig_fn fn, rig_tensor a, rig_tensor b,
                         rig_tensor dst) {
    rig_expr expr = {0};
    int first = argument(t, &expr, a);
    rig_step_map(t, &expr, rig_expr_call(&expr, fn, first, argument(t, &expr, b)), dst);
}

void rig_step_add_to(rig_translation *t, rig_tensor x, rig_tensor dst) {
    lengthen_rows(&x, &dst);
    store_binary(t, RIG_FN_ADD, dst, x, dst);
}

// Strides cannot be negative, so this is a gather.
void rig_step_reverse(rig_translation *t, rig_tensor x, rig_tensor dst) {
    rig_tensor ids = rig_step_iota(t, SHAPE_OF(x.shape[1], 1, 1, 1));
    ids = rig_step_from_number(t, RIG_FN_SUB, (float)(x.shape[1] - 1), ids);
    ids = rig_step_repeated(t, rig_step_packed(t, ids, RIG_TYPE_I32),
                            SHAPE_OF(x.shape[1], x.shape[2], x.shape[3], 1));
    rig_step_node(t, RIG_OP_GATHER, NULL, &x, &ids, dst);
}

bool rig_step_finish(rig_translation *t, rig_tensor result) {
    rig_step_copy(t, result, *t->dst);
    return true;
}

// ---- Steps that give a new value of F32 -------------------------------------------------------

static rig_tensor map_like(rig_translation *t, const rig_expr *expr, int last, rig_tensor like) {
    rig_tensor out = rig_step_value(t, RIG_TYPE_F32, like.shape);
    rig_step_map(t, expr, last, out);
    return out;
}

rig_tensor rig_step_unary(rig_translation *t, rig_fn fn, rig_tensor a) {
    rig_expr expr = {0};
    return map_like(t, &expr, rig_expr_unary(&expr, fn, argument(t, &expr, a)), a);
}

rig_tensor rig_step_binary(rig_translation *t, rig_fn fn, rig_tensor a, rig_tensor b) {
    int64_t shape[RIG_RANK];
    for (int axis = 0; axis < RIG_RANK; axis++)
        shape[axis] = a.shape[axis] && b.shape[axis] ? rig_max(a.shape[axis], b.shape[axis]) : 0;
    rig_tensor out = rig_step_value(t, RIG_TYPE_F32, shape);
    store_binary(t, fn, a, b, out);
    return out;
}

rig_tensor rig_step_with_number(rig_translation *t, rig_fn fn, rig_tensor a, float number) {
    rig_expr expr = {0};
    return map_like(t, &expr, rig_expr_with_number(&expr, fn, argument(t, &expr, a), number), a);
}

rig_tensor rig_step_from_number(rig_translation *t, rig_fn fn, float number, rig_tensor b) {
    rig_expr expr = {0};
    int first = rig_expr_number(&expr, number);
    return map_like(t, &expr, rig_expr_call(&expr, fn, first, argument(t, &expr, b)), b);
}

rig_tensor rig_step_mask(rig_translation *t, rig_tensor x, rig_tensor keeps) {
    rig_tensor drops = rig_step_unary(t, RIG_FN_NEG, keeps);
    rig_tensor penalty = rig_step_from_number(t, RIG_FN_WHERE, INFINITY, drops);
    return rig_step_binary(t, RIG_FN_SUB, rig_step_binary(t, RIG_FN_WHERE, x, keeps), penalty);
}

rig_tensor rig_step_iota(rig_translation *t, const int64_t shape[RIG_RANK]) {
    rig_tensor out = rig_step_value(t, RIG_TYPE_F32, shape);
    rig_step_node(t, RIG_OP_IOTA, NULL, NULL, NULL, out);
    return out;
}

rig_tensor rig_step_reduce(rig_translation *t, rig_reduce_kind kind, rig_tensor x) {
    rig_params params = {.words = {0}};
    params.reduce.kind = kind;
    rig_tensor out = rig_step_value(t, RIG_TYPE_F32, sliced(x, 0, 0, 1).shape);
    rig_step_node(t, RIG_OP_REDUCE, &params, &x, NULL, out);
    return out;
}

rig_tensor rig_step_matmul(rig_translation *t, rig_tensor w, rig_tensor x) {
    rig_params params = {.words = {0}};
    params.matmul = (rig_matmul_params){.precise = 1, .bits = 32};
    rig_tensor out = rig_step_value(t, RIG_TYPE_F32, sliced(x, 0, 0, w.shape[1]).shape);
    rig_step_node(t, RIG_OP_MATMUL, &params, &w, &x, out);
    return out;
}

// ---- Steps that give x itself if that will do -------------------------------------------------

rig_tensor rig_step_packed(rig_translation *t, rig_tensor x, rig_type type) {
    if (x.type == type && rig_is_packed(&x))
        return x;
    rig_tensor out = rig_step_value(t, type, x.shape);
    rig_step_copy(t, x, out);
    return out;
}

// By copies, since an expression would round large integers.
static rig_tensor repeat_along(rig_translation *t, rig_tensor x, int axis, int64_t length) {
    int64_t inner = 1, outer = 1;
    for (int each = 0; each < RIG_RANK; each++)
        *(each <= axis ? &inner : &outer) *= x.shape[each];
    rig_tensor runs = reshaped(rig_step_packed(t, x, x.type), SHAPE_OF(inner, 1, outer, 1));
    rig_tensor out = rig_step_value(t, x.type, sliced(x, axis, 0, length).shape);
    rig_step_copy(t, with_axis(runs, 1, length / x.shape[axis], 0), out);
    return out;
}

rig_tensor rig_step_repeated(rig_translation *t, rig_tensor x, const int64_t shape[RIG_RANK]) {
    for (int axis = 0; axis < RIG_RANK; axis++)
        if (x.shape[axis] > 1 && x.shape[axis] != shape[axis])
            x = repeat_along(t, x, axis, shape[axis]);
    for (int axis = 0; axis < RIG_RANK; axis++)
        if (x.shape[axis] == 1)
            x = with_axis(x, axis, shape[axis], shape[axis] == 1 ? x.stride[axis] : 0);
    return x;
}

rig_tensor rig_step_padded(rig_translation *t, rig_tensor x, const int64_t corner[RIG_RANK],
                           const int64_t shape[RIG_RANK]) {
    if (memcmp(x.shape, shape, sizeof x.shape) == 0)
        return x;
    rig_tensor out = rig_step_value(t, x.type, shape), inside = out;
    for (int axis = 0; axis < RIG_RANK; axis++)
        inside = sliced(inside, axis, corner[axis], x.shape[axis]);
    rig_step_fill(t, 0, out);
    rig_step_copy(t, x, inside);
    return out;
}

// Adds up the first `count` slices that are `length` long, and `total` unless that is NULL.
static rig_tensor add_slices(rig_translation *t, const rig_tensor *total, rig_tensor x, int axis,
                             int64_t length, int64_t count) {
    rig_expr expr = {0};
    int sum = total ? argument(t, &expr, *total) : count ? -1 : rig_expr_number(&expr, 0);
    for (int64_t i = 0; i < count; i++) {
        int term = argument(t, &expr, sliced(x, axis, i * length, length));
        sum = sum < 0 ? term : rig_expr_call(&expr, RIG_FN_ADD, sum, term);
    }
    return map_like(t, &expr, sum, sliced(x, axis, 0, length));
}

// Each round adds the quarters of the axis. A reduce would have to read across the rows.
rig_tensor rig_step_sum_along(rig_translation *t, rig_tensor x, int axis) {
    enum { WAYS = 4, MOST_ROUNDS = 16 };
    rig_tensor leftovers[MOST_ROUNDS];
    int n_leftovers = 0;
    for (int64_t length; (length = x.shape[axis]) > WAYS;) {
        if (length % WAYS)
            leftovers[n_leftovers++] = sliced(x, axis, length - length % WAYS, length % WAYS);
        x = add_slices(t, NULL, x, axis, length / WAYS, WAYS);
    }
    if (x.shape[axis] != 1)
        x = add_slices(t, NULL, x, axis, 1, x.shape[axis]);
    for (int i = 0; i < n_leftovers; i++)
        x = add_slices(t, &x, leftovers[i], axis, 1, leftovers[i].shape[axis]);
    return x;
}
