// Sinkhorn's iteration, which brings the sums of a matrix's rows and columns towards 1.
#include "ir/ops/op.h"

static bool sinkhorn_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    enum { MOST_STEPS = 1024 };
    const rig_tensor *x = node->src[0];
    int32_t n_steps = node->params.sinkhorn.n_steps;
    if (n_steps < 0 || n_steps > MOST_STEPS)
        return rig_decline(why, "steps is %d, needs 0 to %d", (int)n_steps, MOST_STEPS);
    if (x->shape[0] > RIG_MAX_SINKHORN_SIZE)
        return rig_decline(why, "the rows of %s are %" PRId64 " long, need to be at most %d",
                           x->name, x->shape[0], RIG_MAX_SINKHORN_SIZE);
    return has_floats(x, why) && has_length(x, 1, x->shape[0], why) && give_like(shape, x);
}

static bool sinkhorn_row(const rig_node *node, rig_row row, double *out, double *work) {
    (void)work;
    const rig_sinkhorn_params *params = &node->params.sinkhorn;
    int64_t n = node->src[0]->shape[0];
    double matrix[RIG_MAX_SINKHORN_SIZE * RIG_MAX_SINKHORN_SIZE];
    for (int64_t i = 0; i < n; i++)
        rig_ref_read_row(node->src[0], (rig_row){i, row.j, row.k}, matrix + i * n);
    for (int step = 0; step < params->n_steps; step++) {
        int64_t along = step % 2 ? 1 : n, across = step % 2 ? n : 1;
        for (int64_t line = 0; line < n; line++) {
            double sum = params->eps;
            for (int64_t i = 0; i < n; i++)
                sum += matrix[line * across + i * along];
            for (int64_t i = 0; i < n; i++)
                matrix[line * across + i * along] /= sum;
        }
    }
    memcpy(out, matrix + row.i * n, n * sizeof(double));
    return true;
}

static void cases(rig_suite *suite) {
    rig_begin_family(suite, "sinkhorn", RIG_AS_F32);
    rig_case(suite,
             "positive = input f32 [4,4,9,2]\ny = sinkhorn positive steps=39 eps=1e-6\noutput y\n");
    rig_case(suite, "positive = input f16 [3,5,3]\n"
                    "p = permute positive [2,0,1]\n"
                    "y = sinkhorn p steps=2 eps=0.25 then mul _ p\n"
                    "output y\n");
}

const rig_op_info rig_op_sinkhorn = {
    .name = "sinkhorn",
    .class = RIG_CLASS_REDUCTION,
    .n_required = 1,
    .n_sources = 1,
    .attributes = ATTRIBUTES(INT("steps", sinkhorn.n_steps, 1), FLOAT("eps", sinkhorn.eps, 0)),
    .shape_rule = sinkhorn_shape,
    .reference_row = sinkhorn_row,
    .cases = cases,
    .forms = FORMS({"square", "positive = input f32 [4,4,5,2]\n"
                              "y = sinkhorn positive steps=3 eps=1e-6"}),
    .magnifies_errors = true,
};
