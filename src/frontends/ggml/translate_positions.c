// ggml's ops that make or use positions.
#include "frontends/ggml/translate_steps.h"

#include <math.h>

bool rig_from_arange(rig_translation *t, int variant) {
    (void)variant;
    enum { START, STOP, STEP };
    const float *params = t->from->params.floats;
    rig_tensor steps =
        rig_step_with_number(t, RIG_FN_MUL, rig_step_iota(t, t->dst->shape), params[STEP]);
    return rig_step_finish(t, rig_step_with_number(t, RIG_FN_ADD, steps, params[START]));
}

// Turning back is turning by the opposite positions.
bool rig_from_rope_back(rig_translation *t, int variant) {
    if (!t->src[1] || t->src[1]->type != RIG_TYPE_I32)
        return false;
    rig_tensor opposite =
        rig_step_unary(t, RIG_FN_NEG, rig_step_packed(t, *t->src[1], RIG_TYPE_F32));
    rig_translation forwards = *t;
    forwards.src[1] = rig_step_operand(t, rig_step_packed(t, opposite, RIG_TYPE_I32));
    return rig_from_rope(&forwards, variant);
}

// Each timestep's row is cosines, then sines, and then zeros if there is room left.
bool rig_from_timestep_embedding(rig_translation *t, int variant) {
    (void)variant;
    int64_t half = t->from->params.ints[0] / 2, n_left = t->dst->shape[0] - 2 * half;
    if (half < 0 || n_left < 0)
        return false;
    rig_tensor powers = rig_step_iota(t, SHAPE_OF(half, 1, 1, 1));
    powers = rig_step_with_number(t, RIG_FN_MUL, powers, -logf((float)t->from->params.ints[1]));
    powers = rig_step_with_number(t, RIG_FN_DIV, powers, (float)half);
    rig_tensor frequencies = rig_step_unary(t, RIG_FN_EXP, powers);
    rig_tensor timesteps = transposed(*t->src[0]);
    for (int i = 0; i < 2; i++) {
        rig_expr expr = {0};
        int frequency = rig_expr_arg(&expr, rig_step_operand(t, frequencies));
        int angle = rig_expr_call(&expr, RIG_FN_MUL, frequency,
                                  rig_expr_arg(&expr, rig_step_operand(t, timesteps)));
        rig_step_map(t, &expr, rig_expr_unary(&expr, i ? RIG_FN_SIN : RIG_FN_COS, angle),
                     sliced(*t->dst, 0, i * half, half));
    }
    if (n_left > 0)
        rig_step_fill(t, 0, sliced(*t->dst, 0, 2 * half, n_left));
    return true;
}

// table [C,2n-1] -> [C,n,n], in which key i of query j has row n-1-i+j.
bool rig_from_get_rel_pos(rig_translation *t, int variant) {
    (void)variant;
    rig_tensor table = *t->src[0];
    if (table.type != t->dst->type || !rig_is_float(table.type))
        return false;
    rig_tensor windows =
        with_axis(sliced(table, 1, 0, t->dst->shape[1]), 2, t->dst->shape[2], table.stride[1]);
    rig_step_reverse(t, windows, *t->dst);
    return true;
}

// Each row of scores is a square of keys, which gets a bias for each column and one for each row.
bool rig_from_add_rel_pos(rig_translation *t, int variant) {
    (void)variant;
    if (!t->src[1] || !t->src[2] || !rig_same_shape(t->src[1], t->src[2]))
        return false;
    int64_t side = t->src[1]->shape[0], n_queries = rig_row_count(t->src[1]);
    if (side * side * n_queries != rig_elements(t->src[0]))
        return false;
    rig_tensor sum =
        reshaped(rig_step_packed(t, *t->src[0], RIG_TYPE_F32), SHAPE_OF(side, side, n_queries, 1));
    for (int i = 1; i <= 2; i++) {
        rig_tensor bias =
            reshaped(rig_step_packed(t, *t->src[i], RIG_TYPE_F32), SHAPE_OF(side, 1, n_queries, 1));
        sum = rig_step_binary(t, RIG_FN_ADD, sum, i == 1 ? bias : transposed(bias));
    }
    return rig_step_finish(t, sum);
}
