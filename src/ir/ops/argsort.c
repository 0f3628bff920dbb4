// Where each row's elements go when it is sorted.
#include "ir/ops/op.h"

#include <stdlib.h>

static bool argsort_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_tensor *x = node->src[0];
    if (node->n_terms > 0 || node->rows)
        return rig_decline(why, "an argsort takes no expression and does not scatter");
    return has_floats(x, why) && has_at_least(x, 0, shape[0], why) &&
           give(shape, shape[0], x->shape[1], x->shape[2], x->shape[3]);
}

// Items are pairs of a key and its position. NaN sorts last.
static int compare_items(const void *left, const void *right) {
    const double *a = left, *b = right;
    if (isnan(a[0]) != isnan(b[0]))
        return isnan(a[0]) ? 1 : -1;
    return a[0] < b[0] || (!(a[0] > b[0]) && a[1] < b[1]) ? -1 : 1;
}

static bool argsort_row(const rig_node *node, rig_row row, double *out, double *items) {
    const rig_tensor *x = node->src[0];
    for (int64_t i = 0; i < x->shape[0]; i++) {
        items[2 * i] = rig_ref_element(x, i, row) * (node->params.argsort.descending ? -1 : 1);
        items[2 * i + 1] = (double)i;
    }
    qsort(items, x->shape[0], 2 * sizeof(double), compare_items);
    for (int64_t i = 0; i < node->result->shape[0]; i++)
        out[i] = items[2 * i + 1];
    return true;
}

static void cases(rig_suite *suite) {
    rig_begin_family(suite, "argsort", RIG_EXACT);
    for (size_t i = 0; i < RIG_COUNT_OF(row_lengths); i++)
        rig_case(suite,
                 "x = input bf16 [%d,3,2]\n" // few bits, and so many ties
                 "y = argsort x\n"
                 "z = argsort x descending=1 shape=[%d,3,2]\n"
                 "output y\noutput z\n",
                 row_lengths[i], row_lengths[i] / 8 + 1);
}

const rig_op_info rig_op_argsort = {
    .name = "argsort",
    .class = RIG_CLASS_OPAQUE,
    .n_required = 1,
    .n_sources = 1,
    .attributes = ATTRIBUTES(INT("descending", argsort.descending, 0)),
    .takes_shape = true,
    .gives_indices = true,
    .shape_rule = argsort_shape,
    .reference_row = argsort_row,
    .cases = cases,
    .forms = FORMS({"rows", "x = input f32 [64,5,4,2]\ny = argsort x descending=1"}),
};
