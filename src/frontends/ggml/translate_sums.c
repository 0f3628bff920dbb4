// ggml's sums, counts and norms over something other than a row.
#include "frontends/ggml/translate_steps.h"

bool rig_from_sum(rig_translation *t, int variant) {
    (void)variant;
    rig_tensor x = *t->src[0];
    if (!rig_is_float(x.type) || rig_elements(&x) > INT32_MAX)
        return false;
    rig_params params = {.words = {0}};
    params.reduce.kind = RIG_REDUCE_SUM;
    x = flattened(rig_step_packed(t, x, x.type));
    return rig_step_node(t, RIG_OP_REDUCE, &params, &x, NULL, *t->dst);
}

// The last place where a row is neither below its largest element nor NaN, or else 0.
bool rig_from_argmax(rig_translation *t, int variant) {
    (void)variant;
    rig_tensor x = *t->src[0];
    if (x.shape[0] < 1 || x.shape[0] > RIG_MOST_COUNTED)
        return false;
    rig_tensor largest = rig_step_reduce(t, RIG_REDUCE_MAX, x);
    rig_tensor places = rig_step_value(t, RIG_TYPE_F32, x.shape);
    rig_node *iota = rig_step_node(t, RIG_OP_IOTA, NULL, NULL, NULL, places);

    // An infinity less itself is NaN, which is not above 0.
    rig_expr expr = {0};
    int place = rig_expr_result(&expr), element = rig_expr_arg(&expr, t->src[0]);
    int most = rig_expr_arg(&expr, rig_step_operand(t, largest));
    int shortfall = rig_expr_call(&expr, RIG_FN_SUB, most, element);
    int if_below = rig_expr_call(&expr, RIG_FN_WHERE, place, shortfall);
    int is_number = rig_expr_call(&expr, RIG_FN_MAX, element, place);
    place = rig_expr_call(&expr, RIG_FN_SUB, place, if_below);
    place = rig_expr_call(&expr, RIG_FN_WHERE, place, is_number);
    return iota && rig_expr_attach(t->graph, iota, &expr, place) &&
           rig_step_finish(t, rig_step_reduce(t, RIG_REDUCE_MAX, places));
}

// The 16-bit halves of I32s, [2,n], each as a number. F32 would round the whole.
static rig_tensor halves_of(rig_translation *t, rig_tensor x) {
    int64_t count = 2 * rig_elements(&x);
    rig_tensor from = rig_step_packed(t, x, RIG_TYPE_I32);
    rig_tensor words = rig_step_value(t, RIG_TYPE_I32, SHAPE_OF(count, 1, 1, 1)), to = words;
    from.type = to.type = RIG_TYPE_F16; // a copy that keeps its type does not look at the bits
    rig_step_fill(t, 0, words);
    rig_step_copy(t, reshaped(from, words.shape), sliced(to, 0, 0, count));
    return rig_step_packed(t, words, RIG_TYPE_F32);
}

bool rig_from_count_equal(rig_translation *t, int variant) {
    (void)variant;
    const rig_tensor *a = t->src[0], *b = t->src[1];
    int64_t count = rig_elements(a);
    if (!b || a->type != RIG_TYPE_I32 || b->type != RIG_TYPE_I32 || !rig_same_shape(a, b) ||
        t->dst->type != RIG_TYPE_I64 || count > RIG_MOST_COUNTED)
        return false;
    rig_tensor first = halves_of(t, *a), second = halves_of(t, *b);
    rig_tensor gaps = rig_step_unary(t, RIG_FN_ABS, rig_step_binary(t, RIG_FN_SUB, first, second));
    gaps = rig_step_sum_along(t, transposed(reshaped(gaps, SHAPE_OF(2, count, 1, 1))), 1);
    rig_tensor are_equal =
        rig_step_from_number(t, RIG_FN_SUB, 1, rig_step_unary(t, RIG_FN_STEP, gaps));

    rig_tensor words = *t->dst; // of the I64, low one first
    words.type = RIG_TYPE_I32;
    words = reshaped(words, SHAPE_OF(2, 1, 1, 1));
    rig_step_fill(t, 0, words);
    rig_step_copy(t, rig_step_reduce(t, RIG_REDUCE_SUM, are_equal), sliced(words, 0, 0, 1));
    return true;
}

// A layer norm of `n_groups` groups of `length` channels each, from channel `first` on.
static void normalise_groups(rig_translation *t, rig_tensor x, int64_t first, int64_t length,
                             int64_t n_groups) {
    rig_params params = {.words = {0}};
    params.norm = (rig_norm_params){RIG_NORM_LAYER, t->from->params.floats[1]};
    int64_t size = x.shape[0] * x.shape[1] * length;
    rig_tensor groups = strided(sliced(x, 2, first, 0), (rig_axis){size, sizeof(float)},
                                (rig_axis){n_groups, size * (int64_t)sizeof(float)},
                                (rig_axis){1, 0}, rig_axis_of(&x, 3));
    rig_node *norm = rig_step_node(t, RIG_OP_NORM, &params, &groups, NULL,
                                   sliced(*t->dst, 2, first, length * n_groups));
    if (norm)
        norm->result = norm->src[0];
}

// Groups are as long as they need be to cover the channels, so the last may be shorter.
bool rig_from_group_norm(rig_translation *t, int variant) {
    (void)variant;
    int64_t n_channels = t->src[0]->shape[2], n_groups = t->from->params.ints[0];
    if (n_groups < 1 || n_channels < 1)
        return false;
    rig_tensor x = rig_step_packed(t, *t->src[0], RIG_TYPE_F32);
    int64_t length = rig_divide_up(n_channels, n_groups), n_left = n_channels % length;
    normalise_groups(t, x, 0, length, n_channels / length);
    if (n_left > 0)
        normalise_groups(t, x, n_channels - n_left, n_left, 1);
    return true;
}

// a [M,K], b [N,K] -> [M,N]: a matmul of their transposes.
bool rig_from_out_prod(rig_translation *t, int variant) {
    (void)variant;
    rig_tensor a = *t->src[0];
    if (!t->src[1] || !rig_is_float(t->src[1]->type))
        return false;
    if (!rig_is_float(a.type))
        a = rig_step_packed(t, a, RIG_TYPE_F32);
    a = rig_step_packed(t, transposed(a), a.type);
    return rig_step_finish(t, rig_step_matmul(t, a, transposed(*t->src[1])));
}
