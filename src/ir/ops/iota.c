// Each element's place in its row.
#include "ir/ops/op.h"

static rig_sum iota_sum(const rig_node *node) {
    (void)node;
    return (rig_sum){RIG_SUM_NONE, 0};
}

static double iota_element(const rig_node *node, int64_t column, rig_row row) {
    (void)node, (void)row;
    return (double)column;
}

static void cases(rig_suite *suite) {
    rig_begin_family(suite, "iota and cumsum", RIG_EXACT);
    rig_case(suite, "y = iota shape=[5003,2]\noutput y\n");
    rig_case(suite, "row = iota shape=[19]\n"
                    "column = permute row [1,0]\n"
                    "not_finite = input f32 [19,19,2]\n"
                    "y = iota shape=[19,19,2] then sub column _, where not_finite %%0\n"
                    "output y\n");
}

const rig_op_info rig_op_iota = {
    .name = "iota",
    .class = RIG_CLASS_REDUCTION,
    .takes_shape = true,
    .sum = iota_sum,
    .reference_element = iota_element,
    .cases = cases,
    .forms = FORMS({"rows", "y = iota shape=[64,5,4,2]"}),
};
