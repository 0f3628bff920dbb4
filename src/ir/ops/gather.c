// Rows of a table, chosen by index.
#include "ir/ops/op.h"

static bool gather_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_tensor *table = node->src[0], *ids = node->src[1];
    return has_type(ids, RIG_TYPE_I32, why) && has_length(ids, 1, table->shape[2], why) &&
           has_length(ids, 2, table->shape[3], why) && has_length(ids, 3, 1, why) &&
           give(shape, table->shape[0], ids->shape[0], ids->shape[1], ids->shape[2]);
}

static bool gather_row(const rig_node *node, rig_row row, double *out, double *work) {
    (void)work;
    const rig_tensor *table = node->src[0];
    row.i = rig_ref_index(node->src[1], row.i, (rig_row){row.j, row.k, 0});
    memset(out, 0, table->shape[0] * sizeof(double));
    if (row.i < 0 || row.i >= table->shape[1])
        return row.i == -1;
    rig_ref_read_row(table, row, out);
    return true;
}

static void cases(rig_suite *suite) {
    rig_begin_family(suite, "gather", RIG_AS_F32);
    for (rig_type type = RIG_TYPE_F32; type < RIG_TYPE_COUNT; type++)
        rig_case(suite,
                 "t = const %s [256,9,2]\nids = input i32 [5,2]\ny = gather t ids\noutput y\n",
                 rig_formats[type]->name);
    rig_case(
        suite,
        "t = input f32 [1,16,3]\nids = input i32 [4,3]\ny = gather t ids then mul _ 2\noutput y\n");
    rig_case(suite, "t = const f32 [40,6]\nids = input i32 [7]\ns = state f32 [40,7]\ny = gather t "
                    "ids then add _ s into s\n");
    rig_case(suite, "t = input f32 [5000,3]\nids = input i32 [2]\ny = gather t ids\noutput y\n");
    rig_case(suite, "t = input f32 [8,3]\nids = input i32 [0]\ny = gather t ids\noutput y\n");
}

const rig_op_info rig_op_gather = {
    .name = "gather",
    .class = RIG_CLASS_INJECTIVE,
    .n_required = 2,
    .n_sources = 2,
    .in_place = RIG_OVER_ARGUMENTS,
    .indices = {.source = 1, .into = 0, .axis = 1},
    .shape_rule = gather_shape,
    .reference_row = gather_row,
    .cases = cases,
    .forms = FORMS({"rows", "table = const f32 [256,11]\n"
                            "ids = input i32 [7]\n"
                            "y = gather table ids"},
                   {"batched", "table = input f32 [32,11,3,2]\n"
                               "ids = input i32 [7,3,2]\n"
                               "y = gather table ids"}),
};
