// The public functions that add to a graph.
#include "ir/build.h"
#include "ir/ops.h"

static bool is_usable(const rig_graph *graph) {
    return graph && graph->status == RIG_OK;
}

// A NULL operand normally follows an earlier failure, which is then the one reported.
static bool has_operand(rig_graph *graph, const char *what, const rig_tensor *operand) {
    if (!is_usable(graph))
        return false;
    bool is_ours =
        operand && operand->id < graph->n_tensors && graph->tensors[operand->id] == operand;
    return is_ours ||
           rig_build_fail(graph, RIG_INVALID, what, "an operand is missing or from another graph");
}

static rig_shape filled(rig_shape shape) {
    for (int axis = 0; axis < RIG_RANK; axis++)
        if (shape.length[axis] == 0)
            shape.length[axis] = 1;
    return shape;
}

static rig_tensor *declare(rig_graph *graph, const char *name, rig_role role, rig_type type,
                           rig_shape shape) {
    if (!is_usable(graph))
        return NULL;
    if (!name)
        return rig_build_fail(graph, RIG_INVALID, "a tensor", "it needs a name");
    return rig_build_value(graph, name, role, type, filled(shape).length);
}

rig_tensor *rig_input(rig_graph *graph, const char *name, rig_type type, rig_shape shape) {
    return declare(graph, name, RIG_ROLE_INPUT, type, shape);
}

rig_tensor *rig_constant(rig_graph *graph, const char *name, rig_type type, rig_shape shape) {
    return declare(graph, name, RIG_ROLE_CONSTANT, type, shape);
}

rig_tensor *rig_state(rig_graph *graph, const char *name, rig_type type, rig_shape shape) {
    return declare(graph, name, RIG_ROLE_STATE, type, shape);
}

rig_tensor *rig_output(rig_graph *graph, const char *name, rig_tensor *result) {
    if (!has_operand(graph, "output", result))
        return NULL;
    return name ? rig_build_output(graph, name, result)
                : rig_build_fail(graph, RIG_INVALID, "output", "it needs a name");
}

rig_tensor *rig_reshape(rig_graph *graph, rig_tensor *x, rig_shape shape) {
    return has_operand(graph, "reshape", x)
               ? rig_build_reshape(graph, "reshape", x, filled(shape).length)
               : NULL;
}

rig_tensor *rig_permute(rig_graph *graph, rig_tensor *x, const int axes[RIG_RANK]) {
    const int64_t wide[RIG_RANK] = {axes[0], axes[1], axes[2], axes[3]};
    return has_operand(graph, "permute", x) ? rig_build_permute(graph, "permute", x, wide) : NULL;
}

static rig_tensor *add(rig_graph *graph, const rig_node_spec *draft) {
    const rig_op_info *op = rig_ops[draft->op];
    for (int i = 0; i < op->n_sources; i++)
        if ((i < op->n_required || draft->src[i]) && !has_operand(graph, op->name, draft->src[i]))
            return NULL;
    for (int i = 0; i < draft->expr.n_args; i++)
        if (!has_operand(graph, op->name, draft->expr.args[i]))
            return NULL;
    char name[32];
    snprintf(name, sizeof name, "%s%d", op->name, graph->n_nodes);
    return rig_build_node(graph, name, draft);
}

static rig_tensor *call(rig_graph *graph, rig_fn fn, bool is_binary, rig_tensor *a, rig_tensor *b) {
    if (!is_usable(graph))
        return NULL;
    if ((unsigned)fn >= RIG_FN_COUNT || rig_fn_is_binary(fn) != is_binary)
        return rig_build_fail(graph, RIG_INVALID, is_binary ? "rig_binary" : "rig_unary",
                              "that function takes another number of operands");
    rig_node_spec draft = {.op = RIG_OP_MAP};
    int first = rig_expr_arg(&draft.expr, a);
    draft.last_term = rig_expr_call(&draft.expr, fn, first, rig_expr_arg(&draft.expr, b));
    return add(graph, &draft);
}

rig_tensor *rig_unary(rig_graph *graph, rig_fn fn, rig_tensor *a) {
    return call(graph, fn, false, a, a);
}

rig_tensor *rig_binary(rig_graph *graph, rig_fn fn, rig_tensor *a, rig_tensor *b) {
    return call(graph, fn, true, a, b);
}

rig_tensor *rig_scale(rig_graph *graph, rig_tensor *x, float factor) {
    rig_node_spec draft = {.op = RIG_OP_MAP};
    draft.last_term =
        rig_expr_with_number(&draft.expr, RIG_FN_MUL, rig_expr_arg(&draft.expr, x), factor);
    return add(graph, &draft);
}

rig_tensor *rig_convert(rig_graph *graph, rig_tensor *x, rig_type type) {
    return add(graph, &(rig_node_spec){.op = RIG_OP_COPY, .src = {x}, .stored_type = type});
}

rig_tensor *rig_matmul(rig_graph *graph, rig_tensor *w, rig_tensor *x) {
    return add(graph, &(rig_node_spec){.op = RIG_OP_MATMUL, .src = {w, x}});
}

rig_tensor *rig_matmul_id(rig_graph *graph, rig_tensor *w, rig_tensor *x, rig_tensor *ids) {
    return add(graph, &(rig_node_spec){.op = RIG_OP_MATMUL_ID, .src = {w, x, ids}});
}

rig_tensor *rig_attention(rig_graph *graph, rig_tensor *q, rig_tensor *k, rig_tensor *v,
                          rig_tensor *mask, rig_score_params params) {
    return add(graph, &(rig_node_spec){
                          .op = RIG_OP_ATTENTION, .params.score = params, .src = {q, k, v, mask}});
}

rig_tensor *rig_softmax(rig_graph *graph, rig_tensor *x, rig_tensor *mask,
                        rig_score_params params) {
    return add(graph,
               &(rig_node_spec){.op = RIG_OP_SOFTMAX, .params.score = params, .src = {x, mask}});
}

rig_tensor *rig_norm(rig_graph *graph, rig_tensor *x, rig_norm_kind kind, float eps) {
    return add(graph, &(rig_node_spec){.op = RIG_OP_NORM, .params.norm = {kind, eps}, .src = {x}});
}

rig_tensor *rig_reduce(rig_graph *graph, rig_tensor *x, rig_reduce_kind kind) {
    return add(graph, &(rig_node_spec){.op = RIG_OP_REDUCE, .params.reduce = {kind}, .src = {x}});
}

rig_tensor *rig_rope(rig_graph *graph, rig_tensor *x, rig_tensor *positions,
                     rig_rope_params params) {
    return add(graph,
               &(rig_node_spec){.op = RIG_OP_ROPE, .params.rope = params, .src = {x, positions}});
}

rig_tensor *rig_argsort(rig_graph *graph, rig_tensor *x, bool descending) {
    return add(graph,
               &(rig_node_spec){.op = RIG_OP_ARGSORT, .params.argsort = {descending}, .src = {x}});
}

rig_tensor *rig_gather(rig_graph *graph, rig_tensor *table, rig_tensor *ids) {
    return add(graph, &(rig_node_spec){.op = RIG_OP_GATHER, .src = {table, ids}});
}

rig_tensor *rig_glu(rig_graph *graph, rig_tensor *gate, rig_tensor *up, rig_glu_params params) {
    return add(graph, &(rig_node_spec){.op = RIG_OP_GLU, .params.glu = params, .src = {gate, up}});
}

static rig_window with_steps(rig_window window) {
    for (int axis = 0; axis < 2; axis++) {
        window.stride[axis] += window.stride[axis] == 0;
        window.dilation[axis] += window.dilation[axis] == 0;
    }
    return window;
}

rig_tensor *rig_conv(rig_graph *graph, rig_tensor *w, rig_tensor *x, rig_window window) {
    if (!has_operand(graph, "conv", w))
        return NULL;
    window.size[0] = (int32_t)w->shape[0];
    window.size[1] = (int32_t)w->shape[1];
    return add(graph, &(rig_node_spec){
                          .op = RIG_OP_CONV, .params.window = with_steps(window), .src = {w, x}});
}

rig_tensor *rig_pool(rig_graph *graph, rig_tensor *x, rig_pool_kind kind, rig_window window) {
    return add(
        graph,
        &(rig_node_spec){.op = RIG_OP_POOL, .params.pool = {with_steps(window), kind}, .src = {x}});
}

rig_tensor *rig_resize(rig_graph *graph, rig_tensor *x, rig_shape shape, rig_resize_params params) {
    shape = filled(shape);
    return add(graph, &(rig_node_spec){.op = RIG_OP_RESIZE,
                                       .params.resize = params,
                                       .src = {x},
                                       .result_shape = shape.length});
}

rig_tensor *rig_batch_norm(rig_graph *graph, rig_tensor *x, rig_tensor *mean, rig_tensor *variance,
                           rig_tensor *gain, rig_tensor *bias, float eps) {
    return add(graph, &(rig_node_spec){.op = RIG_OP_BATCH_NORM,
                                       .params.norm.eps = eps,
                                       .src = {x, mean, variance, gain, bias}});
}

rig_tensor *rig_scatter(rig_graph *graph, rig_tensor *state, rig_tensor *x, rig_tensor *rows) {
    if (!has_operand(graph, "scatter", state) || !has_operand(graph, "scatter", rows))
        return NULL;
    return add(graph, &(rig_node_spec){.op = RIG_OP_COPY, .src = {x}, .into = state, .rows = rows});
}
