// RMS, layer and L2 norms of each row.
#include "ir/ops/op.h"

static bool norm_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    return is_choice(node->params.norm.kind, RIG_NORM_L2, why) && has_floats(node->src[0], why) &&
           give_like(shape, node->src[0]);
}

static bool norm_row(const rig_node *node, rig_row row, double *out, double *work) {
    (void)work;
    const rig_norm_params *params = &node->params.norm;
    int64_t count = node->src[0]->shape[0];
    rig_ref_read_row(node->src[0], row, out);
    double mean = params->kind == RIG_NORM_LAYER ? total(out, count) / (double)count : 0;
    for (int64_t i = 0; i < count; i++)
        out[i] -= mean;
    double squares = dot(out, out, count);
    double size = params->kind == RIG_NORM_L2 ? fmax(sqrt(squares), params->eps)
                                              : sqrt(squares / (double)count + params->eps);
    for (int64_t i = 0; i < count; i++)
        out[i] /= size;
    return true;
}

static void cases(rig_suite *suite) {
    static const char *const kinds[] = {"rms", "layer", "l2"};
    rig_begin_family(suite, "norm", RIG_AS_F32);
    for (size_t k = 0; k < RIG_COUNT_OF(kinds); k++) {
        for (size_t i = 0; i < RIG_COUNT_OF(row_lengths); i++)
            rig_case(
                suite,
                "positive = input f32 [%d,5,2]\ny = norm positive kind=%s eps=1e-5\noutput y\n",
                row_lengths[i], kinds[k]);
        rig_case(suite,
                 "x = input f32 [96,3,40]\n"
                 "w = const f32 [64]\n"
                 "v = view x f32 [64,3,40] strides=[4,384,1152] offset=128\n"
                 "n = norm v kind=%s eps=0.1\n"
                 "m = mul n w\n"
                 "y = add m w\n"
                 "output y\n",
                 kinds[k]);
    }

    rig_begin_family(suite, "extreme values", RIG_AS_F32);
    for (size_t i = 0; i < RIG_COUNT_OF(kinds); i++)
        rig_case(suite,
                 "a = input f32 [300,3]\n"
                 "huge = mul a 1e25\n"
                 "tiny = mul a 1e-25\n"
                 "y = norm huge kind=%s eps=1e-5\n"
                 "z = norm tiny kind=%s eps=0\n"
                 "output y\noutput z\n",
                 kinds[i], kinds[i]);
    rig_case(suite, "flat = input f32 [1000,2]\n"
                    "x = mul flat 1000.1\n"
                    "n = norm x kind=layer eps=1e-5\n"
                    "y = add n 1\n"
                    "output y\n");
    rig_begin_family(suite, "long rows", RIG_AS_F32);
    rig_case(suite, "positive = input f32 [200000]\ny = norm positive kind=layer\noutput y\n");
}

const rig_op_info rig_op_norm = {
    .name = "norm",
    .class = RIG_CLASS_REDUCTION,
    .n_required = 1,
    .n_sources = 1,
    .attributes =
        ATTRIBUTES(CHOICE("kind", norm.kind, "rms", "layer", "l2"), FLOAT("eps", norm.eps, 0)),
    .in_place = RIG_OVER_ANY_OPERAND,
    .shape_rule = norm_shape,
    .reference_row = norm_row,
    .cases = cases,
    .forms = FORMS({"rms", "x = input f32 [64,5,4,2]\ny = norm x kind=rms eps=1e-5"},
                   {"layer", "x = input f32 [64,5,4,2]\ny = norm x kind=layer eps=1e-5"},
                   {"l2", "x = input f32 [64,5,4,2]\ny = norm x kind=l2 eps=1e-5"}),
};
