// The sum, mean or largest of each row.
#include "ir/ops/op.h"

static bool reduce_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_tensor *x = node->src[0];
    return is_choice(node->params.reduce.kind, RIG_REDUCE_MAX, why) && has_floats(x, why) &&
           give(shape, 1, x->shape[1], x->shape[2], x->shape[3]);
}

static rig_sum reduce_sum(const rig_node *node) {
    bool is_max = node->params.reduce.kind == RIG_REDUCE_MAX;
    return (rig_sum){is_max ? RIG_SUM_NONE : RIG_SUM_IN_F32, node->src[0]->shape[0]};
}

static bool reduce_row(const rig_node *node, rig_row row, double *out, double *work) {
    rig_reduce_kind kind = node->params.reduce.kind;
    int64_t count = node->src[0]->shape[0];
    rig_ref_read_row(node->src[0], row, work);
    double largest = -INFINITY;
    for (int64_t i = 0; i < count; i++)
        largest = fmax(largest, work[i]);
    *out = kind == RIG_REDUCE_MAX
               ? largest
               : total(work, count) / (kind == RIG_REDUCE_MEAN ? (double)count : 1);
    return true;
}

static void cases(rig_suite *suite) {
    rig_begin_family(suite, "reduce", RIG_AS_F32);
    for (size_t i = 0; i < RIG_COUNT_OF(row_lengths); i++)
        rig_case(suite,
                 "positive = input f32 [%d,4,3]\n"
                 "p = permute positive [1,0,2]\n"
                 "y = reduce positive kind=sum\n"
                 "z = reduce p kind=mean\n"
                 "m = reduce positive kind=max\n"
                 "output y\noutput z\noutput m\n",
                 row_lengths[i]);
    // Equal terms all round the same way, and some devices cut a long loop short.
    rig_begin_family(suite, "long rows", RIG_AS_F32);
    rig_case(suite,
             "flat = input f32 [600000]\nx = mul flat 0.1\ny = reduce x kind=sum\noutput y\n");
}

const rig_op_info rig_op_reduce = {
    .name = "reduce",
    .class = RIG_CLASS_REDUCTION,
    .n_required = 1,
    .n_sources = 1,
    .attributes = ATTRIBUTES(CHOICE("kind", reduce.kind, "sum", "mean", "max")),
    .shape_rule = reduce_shape,
    .sum = reduce_sum,
    .reference_row = reduce_row,
    .cases = cases,
    .forms = FORMS({"sum", "x = input f32 [64,5,4,2]\ny = reduce x kind=sum"},
                   {"max", "x = input f32 [64,5,4,2]\ny = reduce x kind=max"}),
};
