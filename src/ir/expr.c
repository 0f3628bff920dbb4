#include "ir/expr.h"

#include "util/half.h"

const char *const rig_fn_names[RIG_FN_COUNT + 1] = {
    [RIG_FN_ADD] = "add",
    [RIG_FN_SUB] = "sub",
    [RIG_FN_MUL] = "mul",
    [RIG_FN_DIV] = "div",
    [RIG_FN_MIN] = "min",
    [RIG_FN_MAX] = "max",
    [RIG_FN_NEG] = "neg",
    [RIG_FN_ABS] = "abs",
    [RIG_FN_SIGN] = "sign",
    [RIG_FN_STEP] = "step",
    [RIG_FN_SQRT] = "sqrt",
    [RIG_FN_EXP] = "exp",
    [RIG_FN_EXPM1] = "expm1",
    [RIG_FN_LOG] = "log",
    [RIG_FN_SIN] = "sin",
    [RIG_FN_COS] = "cos",
    [RIG_FN_TANH] = "tanh",
    [RIG_FN_SIGMOID] = "sigmoid",
    [RIG_FN_RELU] = "relu",
    [RIG_FN_ELU] = "elu",
    [RIG_FN_SILU] = "silu",
    [RIG_FN_GELU] = "gelu",
    [RIG_FN_GELU_ERF] = "gelu_erf",
    [RIG_FN_GELU_QUICK] = "gelu_quick",
    [RIG_FN_SOFTPLUS] = "softplus",
    [RIG_FN_HARDSIGMOID] = "hardsigmoid",
    [RIG_FN_HARDSWISH] = "hardswish",
    [RIG_FN_FLOOR] = "floor",
    [RIG_FN_CEIL] = "ceil",
    [RIG_FN_ROUND] = "round",
    [RIG_FN_TRUNC] = "trunc",
    [RIG_FN_WHERE] = "where",
};

rig_fn rig_fn_named(const char *name) {
    int fn = 0;
    while (fn < RIG_FN_COUNT && strcmp(name, rig_fn_names[fn]) != 0)
        fn++;
    return (rig_fn)fn;
}

static bool same_term(rig_term x, rig_term y) {
    return x.kind == y.kind && x.fn == y.fn && x.a == y.a && x.b == y.b &&
           rig_float_bits(x.number) == rig_float_bits(y.number);
}

static int add_term(rig_expr *expr, rig_term term) {
    for (int i = 0; i < expr->n_terms; i++)
        if (same_term(expr->terms[i], term))
            return i;
    if (expr->n_terms == RIG_MAX_TERMS) {
        expr->too_large = true;
        return 0;
    }
    expr->terms[expr->n_terms] = term;
    return expr->n_terms++;
}

int rig_expr_result(rig_expr *expr) {
    return add_term(expr, (rig_term){.kind = RIG_TERM_RESULT});
}

int rig_expr_arg(rig_expr *expr, rig_tensor *tensor) {
    int index = 0;
    while (index < expr->n_args && expr->args[index] != tensor)
        index++;
    if (index == RIG_MAX_ARGS) {
        expr->too_large = true;
        return 0;
    }
    if (index == expr->n_args)
        expr->args[expr->n_args++] = tensor;
    return add_term(expr, (rig_term){.kind = RIG_TERM_ARG, .a = index});
}

int rig_expr_number(rig_expr *expr, float number) {
    return add_term(expr, (rig_term){.kind = RIG_TERM_NUMBER, .number = number});
}

int rig_expr_call(rig_expr *expr, rig_fn fn, int a, int b) {
    return add_term(
        expr,
        (rig_term){.kind = RIG_TERM_CALL, .fn = fn, .a = a, .b = rig_fn_is_binary(fn) ? b : a});
}

int rig_expr_unary(rig_expr *expr, rig_fn fn, int a) {
    return rig_expr_call(expr, fn, a, a);
}

int rig_expr_with_number(rig_expr *expr, rig_fn fn, int a, float number) {
    return rig_expr_call(expr, fn, a, rig_expr_number(expr, number));
}

int rig_expr_clamp(rig_expr *expr, int a, float least, float most) {
    return rig_expr_with_number(expr, RIG_FN_MAX, rig_expr_with_number(expr, RIG_FN_MIN, a, most),
                                least);
}

static int glu(rig_expr *expr, const rig_glu_params *params, int gate, int up) {
    if (params->kind != RIG_GLU_PLAIN) {
        gate = rig_expr_with_number(expr, RIG_FN_MIN, gate, params->limit);
        up = rig_expr_clamp(expr, up, -params->limit, params->limit);
    }
    if (params->kind != RIG_GLU_SHIFTED)
        return rig_expr_call(expr, RIG_FN_MUL, rig_expr_unary(expr, params->fn, gate), up);
    int steeper = rig_expr_with_number(expr, RIG_FN_MUL, gate, params->alpha);
    gate = rig_expr_call(expr, RIG_FN_MUL, gate, rig_expr_unary(expr, RIG_FN_SIGMOID, steeper));
    return rig_expr_call(expr, RIG_FN_MUL, gate, rig_expr_with_number(expr, RIG_FN_ADD, up, 1));
}

int rig_expr_compound(rig_expr *expr, const rig_node *node) {
    enum { X, MEAN, VARIANCE, GAIN, BIAS, COUNT };
    int terms[COUNT] = {0};
    for (int i = 0; i < COUNT && node->src[i]; i++)
        terms[i] = rig_expr_arg(expr, node->src[i]);
    if (node->op == RIG_OP_GLU)
        return glu(expr, &node->params.glu, terms[0], terms[1]);
    int centred = rig_expr_call(expr, RIG_FN_SUB, terms[X], terms[MEAN]);
    int spread = rig_expr_with_number(expr, RIG_FN_ADD, terms[VARIANCE], node->params.norm.eps);
    int normal =
        rig_expr_call(expr, RIG_FN_DIV, centred, rig_expr_unary(expr, RIG_FN_SQRT, spread));
    return rig_expr_call(expr, RIG_FN_ADD, rig_expr_call(expr, RIG_FN_MUL, normal, terms[GAIN]),
                         terms[BIAS]);
}

static int copy_term(rig_expr *expr, rig_term term, rig_tensor *const *args,
                     const int *renumbered) {
    switch (term.kind) {
    case RIG_TERM_ARG:
        return rig_expr_arg(expr, args[term.a]);
    case RIG_TERM_CALL:
        return rig_expr_call(expr, term.fn, renumbered[term.a], renumbered[term.b]);
    default:
        return add_term(expr, term);
    }
}

int rig_expr_include(rig_expr *expr, const rig_node *node, const rig_value *replaced,
                     int replacement) {
    if (node->n_terms == 0)
        return rig_expr_result(expr);
    int renumbered[RIG_MAX_TERMS] = {0};
    for (int i = 0; i < node->n_terms; i++) {
        rig_term term = node->terms[i];
        bool is_replaced = term.kind == RIG_TERM_ARG && node->arg[term.a]->value == replaced;
        renumbered[i] = is_replaced ? replacement : copy_term(expr, term, node->arg, renumbered);
    }
    return renumbered[node->n_terms - 1];
}

bool rig_expr_attach(rig_graph *graph, rig_node *node, const rig_expr *expr, int last) {
    if (expr->too_large)
        return false;
    bool needed[RIG_MAX_TERMS] = {false};
    needed[last] = true;
    for (int i = last; i >= 0; i--)
        if (needed[i] && expr->terms[i].kind == RIG_TERM_CALL)
            needed[expr->terms[i].a] = needed[expr->terms[i].b] = true;

    rig_expr kept = {0};
    int renumbered[RIG_MAX_TERMS] = {0};
    for (int i = 0; i <= last; i++)
        if (needed[i])
            renumbered[i] = copy_term(&kept, expr->terms[i], expr->args, renumbered);

    node->n_terms = expr->terms[last].kind == RIG_TERM_RESULT ? 0 : kept.n_terms;
    node->terms = rig_arena_copy(&graph->arena, kept.terms, node->n_terms * sizeof(rig_term));
    node->n_args = kept.n_args;
    memcpy(node->arg, kept.args, sizeof kept.args);
    return node->terms != NULL;
}
