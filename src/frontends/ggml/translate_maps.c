// ggml's elementwise ops, which all become expressions.
#include "frontends/ggml/host.h"
#include "frontends/ggml/translate_steps.h"

#include <string.h>

static int scaled(rig_expr *expr, int x, float factor) {
    return rig_expr_with_number(expr, RIG_FN_MUL, x, factor);
}

bool rig_from_function(rig_translation *t, int fn) {
    if (rig_fn_is_binary(fn) && !t->src[1])
        return false;
    rig_tensor *first = t->src[0];
    if (!rig_is_float(first->type) && !rig_is_integer(first->type)) // ggml can add to a weight
        first = rig_step_operand(t, rig_step_packed(t, *first, RIG_TYPE_F32));
    rig_expr expr = {0};
    int a = rig_expr_arg(&expr, first), b = t->src[1] ? rig_expr_arg(&expr, t->src[1]) : a;
    return rig_emit_map(t, &expr, rig_expr_call(&expr, fn, a, b));
}

bool rig_from_square(rig_translation *t, int variant) {
    (void)variant;
    rig_expr expr = {0};
    int x = rig_expr_arg(&expr, t->src[0]);
    return rig_emit_map(t, &expr, rig_expr_call(&expr, RIG_FN_MUL, x, x));
}

bool rig_from_scale(rig_translation *t, int variant) {
    (void)variant;
    const float *params = t->from->params.floats;
    rig_expr expr = {0};
    int y = scaled(&expr, rig_expr_arg(&expr, t->src[0]), params[0]);
    return rig_emit_map(t, &expr,
                        params[1] == 0 ? y : rig_expr_with_number(&expr, RIG_FN_ADD, y, params[1]));
}

bool rig_from_clamp(rig_translation *t, int variant) {
    (void)variant;
    const float *params = t->from->params.floats;
    rig_expr expr = {0};
    return rig_emit_map(
        t, &expr, rig_expr_clamp(&expr, rig_expr_arg(&expr, t->src[0]), params[0], params[1]));
}

bool rig_from_leaky_relu(rig_translation *t, int variant) {
    (void)variant;
    rig_expr expr = {0};
    int x = rig_expr_arg(&expr, t->src[0]), above = rig_expr_unary(&expr, RIG_FN_RELU, x);
    int below =
        scaled(&expr, rig_expr_with_number(&expr, RIG_FN_MIN, x, 0), t->from->params.floats[0]);
    return rig_emit_map(t, &expr, rig_expr_call(&expr, RIG_FN_ADD, above, below));
}

bool rig_from_fill(rig_translation *t, int variant) {
    (void)variant;
    rig_expr expr = {0};
    return rig_emit_map(t, &expr, rig_expr_number(&expr, t->from->params.floats[0]));
}

typedef struct named_fn {
    const char *name;
    rig_fn fn;
} named_fn;

// RIG_FN_COUNT if the name is not in the list, which ends with that.
static rig_fn find_fn(const named_fn *list, const char *name) {
    while (list->name && strcmp(list->name, name) != 0)
        list++;
    return list->fn;
}

// Above zero, positive * x^2 + beta * x; else negative * (expm1(min(x, eps)) - x) + beta * x.
static bool from_xielu(rig_translation *t) {
    const float *params = t->from->params.floats;
    float negative = params[1], positive = params[2], beta = params[3], eps = params[4];
    rig_expr expr = {0};
    int x = rig_expr_arg(&expr, t->src[0]), relu = rig_expr_unary(&expr, RIG_FN_RELU, x);
    int above = scaled(&expr, rig_expr_call(&expr, RIG_FN_MUL, relu, relu), positive);
    int curve =
        rig_expr_unary(&expr, RIG_FN_EXPM1, rig_expr_with_number(&expr, RIG_FN_MIN, x, eps));
    int below = scaled(&expr, rig_expr_call(&expr, RIG_FN_SUB, curve, x), negative);
    int is_above = rig_expr_unary(&expr, RIG_FN_STEP, x);
    int is_below = rig_expr_call(&expr, RIG_FN_SUB, rig_expr_number(&expr, 1), is_above);
    int either =
        rig_expr_call(&expr, RIG_FN_ADD, above, rig_expr_call(&expr, RIG_FN_MUL, below, is_below));
    return rig_emit_map(t, &expr, rig_expr_call(&expr, RIG_FN_ADD, either, scaled(&expr, x, beta)));
}

bool rig_from_unary(rig_translation *t, int variant) {
    (void)variant;
    static const named_fn functions[] = {{"SILU", RIG_FN_SILU},
                                         {"GELU", RIG_FN_GELU},
                                         {"GELU_ERF", RIG_FN_GELU_ERF},
                                         {"GELU_QUICK", RIG_FN_GELU_QUICK},
                                         {"RELU", RIG_FN_RELU},
                                         {"SIGMOID", RIG_FN_SIGMOID},
                                         {"TANH", RIG_FN_TANH},
                                         {"ABS", RIG_FN_ABS},
                                         {"SGN", RIG_FN_SIGN},
                                         {"NEG", RIG_FN_NEG},
                                         {"STEP", RIG_FN_STEP},
                                         {"ELU", RIG_FN_ELU},
                                         {"HARDSWISH", RIG_FN_HARDSWISH},
                                         {"HARDSIGMOID", RIG_FN_HARDSIGMOID},
                                         {"EXP", RIG_FN_EXP},
                                         {"EXPM1", RIG_FN_EXPM1},
                                         {"SOFTPLUS", RIG_FN_SOFTPLUS},
                                         {"FLOOR", RIG_FN_FLOOR},
                                         {"CEIL", RIG_FN_CEIL},
                                         {"ROUND", RIG_FN_ROUND},
                                         {"TRUNC", RIG_FN_TRUNC},
                                         {NULL, RIG_FN_COUNT}};
    const int32_t *params = t->from->params.ints;
    const char *name = rig_host.unary_op_name(params[0]);
    if (strcmp(name, "XIELU") == 0)
        return from_xielu(t);
    rig_fn fn = find_fn(functions, name);
    return fn != RIG_FN_COUNT && (params[1] | params[2] | params[3] | params[4]) == 0 &&
           rig_from_function(t, fn);
}

// With one source, the gate is one half of each row and what it gates is the other.
static bool split_halves(rig_translation *t, bool is_swapped) {
    const rig_tensor *both = t->src[0];
    for (int i = 0; i < 2; i++) {
        t->src[i] = rig_add_view(t->graph, both->name, both);
        if (!t->src[i])
            return false;
        t->src[i]->shape[0] /= 2;
        t->src[i]->offset += i == is_swapped ? 0 : both->shape[0] / 2 * both->stride[0];
    }
    return true;
}

bool rig_from_glu(rig_translation *t, int variant) {
    (void)variant;
    static const named_fn gates[] = {{"SWIGLU", RIG_FN_SILU},
                                     {"GEGLU", RIG_FN_GELU},
                                     {"REGLU", RIG_FN_RELU},
                                     {"GEGLU_ERF", RIG_FN_GELU_ERF},
                                     {"GEGLU_QUICK", RIG_FN_GELU_QUICK},
                                     {NULL, RIG_FN_COUNT}};
    rig_translation halves = *t;
    if (!rig_is_float(t->src[0]->type) ||
        (!t->src[1] && !split_halves(&halves, t->from->params.ints[1] != 0)))
        return false;
    const char *name = rig_host.glu_op_name(t->from->params.ints[0]);
    const float *floats = t->from->params.floats;
    rig_params params = {.words = {0}};
    if (strcmp(name, "SWIGLU_CLAMP") == 0)
        params.glu = (rig_glu_params){RIG_GLU_LIMITED, RIG_FN_SILU, 0, floats[3]};
    else if (strcmp(name, "SWIGLU_OAI") == 0)
        params.glu = (rig_glu_params){RIG_GLU_SHIFTED, RIG_FN_SILU, floats[2], floats[3]};
    else
        params.glu.fn = find_fn(gates, name);
    return rig_emit_with(&halves, RIG_OP_GLU, &params);
}
