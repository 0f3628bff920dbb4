// The running sums along each row.
#include "ir/ops/op.h"

static bool cumsum_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    return has_floats(node->src[0], why) && give_like(shape, node->src[0]);
}

static rig_sum cumsum_sum(const rig_node *node) {
    return (rig_sum){RIG_SUM_IN_F32, node->src[0]->shape[0]};
}

static bool cumsum_row(const rig_node *node, rig_row row, double *out, double *work) {
    (void)work;
    rig_ref_read_row(node->src[0], row, out);
    for (int64_t i = 1; i < node->src[0]->shape[0]; i++)
        out[i] += out[i - 1];
    return true;
}

static void cases(rig_suite *suite) {
    rig_begin_family(suite, "iota and cumsum", RIG_AS_F32);
    rig_case(suite, "x = input f32 [64,5,2]\ny = cumsum x\noutput y\n");
    rig_case(suite, "x = input f16 [3,7,2]\np = permute x [1,0,2]\ny = cumsum p\noutput y\n");
    rig_case(suite, "positive = input f32 [4099,2]\ny = cumsum positive then mul _ 2\noutput y\n");
    rig_case(suite, "nan_rows = input f32 [300,4]\ny = cumsum nan_rows\noutput y\n");
    rig_case(suite, "not_finite = input f32 [4,30]\ny = cumsum not_finite\noutput y\n");
}

const rig_op_info rig_op_cumsum = {
    .name = "cumsum",
    .class = RIG_CLASS_REDUCTION,
    .n_required = 1,
    .n_sources = 1,
    .shape_rule = cumsum_shape,
    .sum = cumsum_sum,
    .reference_row = cumsum_row,
    .cases = cases,
    .forms = FORMS({"rows", "x = input f32 [64,5,4,2]\ny = cumsum x"}),
};
