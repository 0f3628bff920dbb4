// Gated linear units and batch norm, which the decompose pass turns into maps.
#include "ir/expr.h"
#include "ir/ops/op.h"

// Sources from `first` on are floats with the shape of that one.
static bool are_alike(const rig_node *node, int first, rig_why *why) {
    if (node->n_terms > 0)
        return rig_decline(why, "%s takes no expression", rig_ops[node->op]->name);
    for (int i = first; i < rig_ops[node->op]->n_sources; i++)
        for (int axis = 0; axis < RIG_RANK; axis++)
            if (!has_floats(node->src[i], why) ||
                !has_length(node->src[i], axis, node->src[first]->shape[axis], why))
                return false;
    return true;
}

static bool glu_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    int32_t fn = node->params.glu.fn;
    if (fn < 0 || fn >= RIG_FN_COUNT || rig_fn_is_binary(fn))
        return rig_decline(why, "a gate needs a function of one operand");
    return is_choice(node->params.glu.kind, RIG_GLU_SHIFTED, why) && are_alike(node, 0, why) &&
           give_like(shape, node->src[0]);
}

static bool batch_norm_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_tensor *x = node->src[0], *mean = node->src[1];
    return has_floats(x, why) && are_alike(node, 1, why) && fills(mean, 0, x->shape[0], why) &&
           fills(mean, 1, x->shape[1], why) && fills_batch(mean, x, why) && give_like(shape, x);
}

static double glu(const rig_node *node, int64_t column, rig_row row) {
    const rig_glu_params *params = &node->params.glu;
    double gate = rig_ref_element(node->src[0], column, row),
           up = rig_ref_element(node->src[1], column, row);
    if (params->kind != RIG_GLU_PLAIN) {
        gate = rig_ref_call(RIG_FN_MIN, gate, params->limit);
        up = rig_ref_call(RIG_FN_MAX, -params->limit, rig_ref_call(RIG_FN_MIN, up, params->limit));
    }
    if (params->kind == RIG_GLU_SHIFTED)
        return gate * rig_ref_call(RIG_FN_SIGMOID, params->alpha * gate, 0) * (up + 1);
    return rig_ref_call(params->fn, gate, gate) * up;
}

static double batch_norm(const rig_node *node, int64_t column, rig_row row) {
    double x[5];
    for (int i = 0; i < 5; i++)
        x[i] = rig_ref_element(node->src[i], column % node->src[i]->shape[0],
                               rig_ref_repeated(node->src[i], row));
    return (x[0] - x[1]) / sqrt(x[2] + node->params.norm.eps) * x[3] + x[4];
}

static void glu_cases(rig_suite *suite) {
    static const char *const gates[] = {"fn=silu", "fn=gelu_erf", "kind=limited limit=7",
                                        "kind=shifted alpha=1.702 limit=7"};
    rig_begin_family(suite, "gates and batch norm", RIG_AS_F32);
    for (size_t i = 0; i < RIG_COUNT_OF(gates); i++)
        rig_case(suite,
                 "wide = input f32 [70,5]\n"
                 "gate = view wide f32 [35,5] strides=[4,280]\n"
                 "up = view wide f32 [35,5] strides=[4,280] offset=140\n"
                 "y = glu gate up %s\n"
                 "output y\n",
                 gates[i]);
}

static void batch_norm_cases(rig_suite *suite) {
    rig_begin_family(suite, "gates and batch norm", RIG_AS_F32);
    rig_case(suite, "x = input f32 [9,4,3,2]\n"
                    "mean = const f32 [1,1,3]\n"
                    "positive = const f32 [1,1,3]\n"
                    "gain = const f32 [1,1,3]\n"
                    "bias = const f16 [1,1,3]\n"
                    "y = batch_norm x mean positive gain bias eps=0.001\n"
                    "output y\n");
}

const rig_op_info rig_op_glu = {
    .name = "glu",
    .class = RIG_CLASS_OPAQUE,
    .n_required = 2,
    .n_sources = 2,
    .attributes = ATTRIBUTES(
        CHOICE("kind", glu.kind, "plain", "limited", "shifted"),
        {"fn", offsetof(rig_params, glu.fn), RIG_ATTRIBUTE_CHOICE, RIG_FN_SILU, rig_fn_names},
        FLOAT("alpha", glu.alpha, 0), FLOAT("limit", glu.limit, 0)),
    .shape_rule = glu_shape,
    .reference_element = glu,
    .cases = glu_cases,
};

const rig_op_info rig_op_batch_norm = {
    .name = "batch_norm",
    .class = RIG_CLASS_OPAQUE,
    .n_required = 5,
    .n_sources = 5,
    .attributes = ATTRIBUTES(FLOAT("eps", norm.eps, 0)),
    .shape_rule = batch_norm_shape,
    .reference_element = batch_norm,
    .cases = batch_norm_cases,
};
