// Solves a lower triangular system by forward substitution.
#include "ir/ops/op.h"

static bool solve_tri_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_tensor *a = node->src[0], *b = node->src[1];
    if (node->n_terms > 0)
        return rig_decline(why, "a triangular solve takes no expression");
    return has_floats(a, why) && has_floats(b, why) &&
           has_shape(a, b->shape[1], b->shape[1], b->shape[2], b->shape[3], why) &&
           give_like(shape, b);
}

static bool solve_tri_whole(const rig_node *node, double *const *results, double *coefficients) {
    const rig_tensor *b = node->src[1];
    int64_t width = b->shape[0];
    for (int64_t number = 0; number < rig_row_count(b); number++) {
        rig_row row = rig_row_numbered(b, number);
        double *out = results[0] + number * width;
        const double *solved = out - row.i * width;
        rig_ref_read_row(node->src[0], row, coefficients);
        rig_ref_read_row(b, row, out);
        for (int64_t column = 0; column < width; column++) {
            for (int64_t earlier = 0; earlier < row.i; earlier++)
                out[column] -= coefficients[earlier] * solved[earlier * width + column];
            out[column] /= coefficients[row.i];
        }
    }
    return true;
}

// The diagonal outweighs the rest, so that the systems are well conditioned.
static void cases(rig_suite *suite) {
    static const int sizes[][2] = {{1, 1}, {13, 37}, {64, 16}};
    rig_begin_family(suite, "solve_tri", RIG_AS_F32);
    for (size_t i = 0; i < RIG_COUNT_OF(sizes); i++) {
        int n = sizes[i][0];
        rig_case(suite,
                 "a = state f32 [%d,%d,2]\n"
                 "diagonal = view a f32 [%d,2] strides=[%d,%d]\n"
                 "raised = add diagonal 9 into diagonal\n"
                 "b = input f32 [%d,%d,2]\n"
                 "y = solve_tri a b\n"
                 "output y\n",
                 n, n, n, 4 * (n + 1), 4 * n * n, sizes[i][1], n);
    }
    // The one NaN is above the diagonal.
    rig_case(suite, "nan_rows = input f32 [3,3]\n"
                    "a = add nan_rows 3\n"
                    "b = input f16 [3,5]\n"
                    "p = permute b [1,0]\n"
                    "y = solve_tri a p\n"
                    "output y\n");
}

const rig_op_info rig_op_solve_tri = {
    .name = "solve_tri",
    .class = RIG_CLASS_OPAQUE,
    .n_required = 2,
    .n_sources = 2,
    .shape_rule = solve_tri_shape,
    .reference_whole = solve_tri_whole,
    .cases = cases,
    .forms = FORMS({"small", "positive = input f32 [3,3,4,2]\n"
                             "b = input f32 [32,3,4,2]\n"
                             "y = solve_tri positive b"}),
    .magnifies_errors = true,
};
