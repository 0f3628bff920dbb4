// Hyper-connections, which keep several residual streams [E,n,T] and mix them around each layer.
#include "frontends/ggml/translate_steps.h"

// From [n,T] to [1,n,T], so that a stream's weight repeats along its row.
static rig_tensor for_each_stream(rig_tensor weights) {
    return permuted(weights, 3, 0, 1, 2);
}

// The matrices [n,n,T] that mix the streams. Their logits follow two rows of n other weights.
bool rig_from_hyper_mixing(rig_translation *t, int variant) {
    (void)variant;
    float eps = t->from->params.floats[0];
    int64_t n = t->dst->shape[0], n_iterations = t->from->params.ints[1];
    if (!t->src[1] || !t->src[2] || n_iterations < 1 || n_iterations > INT32_MAX / 2 ||
        t->src[0]->shape[0] != (2 + n) * n)
        return false;
    rig_tensor logits = rig_step_binary(t, RIG_FN_MUL, sliced(*t->src[0], 0, 2 * n, n * n),
                                        sliced(*t->src[1], 0, 2, 1));
    logits = rig_step_binary(t, RIG_FN_ADD, logits, sliced(*t->src[2], 0, 2 * n, n * n));
    logits = reshaped(logits, t->dst->shape);

    rig_params softmax = {.words = {0}}, sinkhorn = {.words = {0}};
    softmax.score.scale = 1;
    sinkhorn.sinkhorn = (rig_sinkhorn_params){(int32_t)(2 * n_iterations - 1), eps};
    rig_tensor shares = rig_step_value(t, RIG_TYPE_F32, logits.shape);
    rig_step_node(t, RIG_OP_SOFTMAX, &softmax, &logits, NULL, shares);
    shares = rig_step_with_number(t, RIG_FN_ADD, shares, eps);
    return rig_step_node(t, RIG_OP_SINKHORN, &sinkhorn, &shares, NULL, *t->dst);
}

// A weighted sum of the streams. The scale and the gate came later than the op, so without a gate
// a scale of 0 is one that was never set.
bool rig_from_hyper_merge(rig_translation *t, int variant) {
    (void)variant;
    float scale = t->from->params.floats[0];
    bool is_gated = t->from->params.ints[1] != 0;
    if (!t->src[1])
        return false;
    rig_tensor weights =
        is_gated ? rig_step_unary(t, RIG_FN_SIGMOID, *t->src[1]) : for_each_stream(*t->src[1]);
    rig_tensor sum = rig_step_sum_along(t, rig_step_binary(t, RIG_FN_MUL, *t->src[0], weights), 1);
    if (is_gated || (scale != 0 && scale != 1))
        sum = rig_step_with_number(t, RIG_FN_MUL, sum, scale);
    return rig_step_finish(t, sum);
}

// Each new stream is a share of the layer's output x [E,T], plus a mix of the old streams. With no
// matrix, each keeps its own.
bool rig_from_hyper_spread(rig_translation *t, int variant) {
    (void)variant;
    const rig_tensor *streams = t->src[1], *mixing = t->src[3];
    if (!streams || !t->src[2])
        return false;
    rig_tensor sum = rig_step_binary(t, RIG_FN_MUL, permuted(*t->src[0], 0, 2, 1, 3),
                                     for_each_stream(*t->src[2]));
    if (!mixing)
        return rig_step_finish(t, rig_step_binary(t, RIG_FN_ADD, sum, *streams));
    for (int64_t from = 0; from < streams->shape[1]; from++) {
        rig_tensor shares = transposed(sliced(*mixing, 1, from, 1));
        rig_tensor part = rig_step_binary(t, RIG_FN_MUL, sliced(*streams, 1, from, 1), shares);
        sum = rig_step_binary(t, RIG_FN_ADD, sum, part);
    }
    return rig_step_finish(t, sum);
}
