// A gather within a cache of recurrent states, which brings each sequence's to where it is updated.
#include "ir/ops/op.h"

static bool reorder_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_tensor *table = node->src[0], *ids = node->src[1], *dst = node->dst;
    if (node->n_terms > 0 || node->rows)
        return rig_decline(why, "a reorder takes no expression and does not scatter");
    return has_f32_rows(table, why) &&
           has_shape(table, table->shape[0], table->shape[1], 1, 1, why) &&
           has_type(ids, RIG_TYPE_I32, why) && has_shape(ids, ids->shape[0], 1, 1, 1, why) &&
           (!dst || (has_f32_rows(dst, why) &&
                     has_shape(dst, table->shape[0], ids->shape[0], 1, 1, why))) &&
           give(shape, table->shape[0], ids->shape[0], 1, 1);
}

static rig_sum reorder_sum(const rig_node *node) {
    (void)node;
    return (rig_sum){RIG_SUM_NONE, 0};
}

static bool reorder_whole(const rig_node *node, double *const *results, double *work) {
    for (rig_row row = first_row; row.i < node->result->shape[1]; row.i++)
        if (!rig_ops[RIG_OP_GATHER]->reference_row(
                node, row, results[0] + row.i * node->result->shape[0], work))
            return false;
    return true;
}

static void cases(rig_suite *suite) {
    // Among so few rows, ids meet their own place, each other's, and one another.
    static const struct {
        int width, n_rows, first, n_moved;
    } sizes[] = {{3000, 1, 0, 1}, {300, 4, 2, 1},  {48, 2, 0, 2}, {5001, 3, 0, 3},
                 {7, 9, 1, 8},    {64, 40, 0, 40}, {16, 4, 4, 0}};
    rig_begin_family(suite, "recurrence and reorder", RIG_EXACT);
    for (size_t i = 0; i < RIG_COUNT_OF(sizes); i++)
        rig_case(suite,
                 "cache = state f32 [%d,%d]\n"
                 "ids = input i32 [%d]\n"
                 "cells = view cache f32 [%d,%d] offset=%d\n"
                 "y = reorder cache ids into cells\n",
                 sizes[i].width, sizes[i].n_rows, sizes[i].n_moved, sizes[i].width,
                 sizes[i].n_moved, 4 * sizes[i].width * sizes[i].first);
    rig_case(suite, "t = input f32 [70,5]\nids = input i32 [6]\ny = reorder t ids\noutput y\n");
}

const rig_op_info rig_op_reorder = {
    .name = "reorder",
    .n_required = 2,
    .n_sources = 2,
    .in_place = RIG_OVER_ROWS_OF_SOURCE,
    .indices = {.source = 1, .into = 0, .axis = 1},
    .shape_rule = reorder_shape,
    .sum = reorder_sum,
    .reference_whole = reorder_whole,
    .cases = cases,
    .forms = FORMS({"rows", "table = input f32 [64,11]\n"
                            "ids = input i32 [7]\n"
                            "y = reorder table ids"}),
};
