// Matrix products: of one weight, or of the experts that each row names.
#include "ir/ops/op.h"

static bool matmul_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_tensor *w = node->src[0], *x = node->src[1];
    return has_real_rows(w, why) && has_length(x, 0, w->shape[0], why) && fills_batch(w, x, why) &&
           give(shape, w->shape[1], x->shape[1], x->shape[2], x->shape[3]);
}

static bool matmul_id_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    const rig_tensor *w = node->src[0], *x = node->src[1], *ids = node->src[2];
    return has_real_rows(w, why) && has_length(w, 3, 1, why) &&
           has_length(x, 0, w->shape[0], why) && fills(x, 1, ids->shape[0], why) &&
           has_length(x, 3, 1, why) && has_type(ids, RIG_TYPE_I32, why) &&
           has_length(ids, 1, x->shape[2], why) && has_length(ids, 2, 1, why) &&
           has_length(ids, 3, 1, why) && give(shape, w->shape[1], ids->shape[0], x->shape[2], 1);
}

static rig_sum matmul_sum(const rig_node *node) {
    return (rig_sum){RIG_SUM_OF_PRODUCTS, node->src[0]->shape[0]};
}

static void multiply(const rig_tensor *w, rig_row matrix, const rig_tensor *x, rig_row x_row,
                     double *out, double *work) {
    double *activations = work, *weights = work + w->shape[0];
    rig_ref_read_row(x, x_row, activations);
    for (matrix.i = 0; matrix.i < w->shape[1]; matrix.i++) {
        rig_ref_read_row(w, matrix, weights);
        out[matrix.i] = dot(weights, activations, w->shape[0]);
    }
}

static bool matmul_row(const rig_node *node, rig_row row, double *out, double *work) {
    const rig_tensor *w = node->src[0], *x = node->src[1];
    multiply(w, grouped_row(w, 0, x, row.j, row.k), x, row, out, work);
    return true;
}

static bool matmul_id_row(const rig_node *node, rig_row row, double *out, double *work) {
    const rig_tensor *w = node->src[0], *x = node->src[1];
    int64_t expert = rig_ref_index(node->src[2], row.i, (rig_row){row.j, 0, 0});
    for (int64_t i = 0; i < w->shape[1]; i++)
        out[i] = 0;
    if (expert < 0 || expert >= w->shape[2])
        return expert == -1;
    multiply(w, (rig_row){0, expert, 0}, x, rig_ref_repeated(x, row), out, work);
    return true;
}

// A length that is not a whole number of vectors or groups, as far as the type allows.
static int awkward_length(rig_type type) {
    int block = rig_formats[type]->block_length;
    return block == 1 ? 291 : block == 32 ? 352 : 512;
}

static void plain(rig_suite *suite, rig_type type) {
    static const char format[] =
        "w = const %s [%d,%d]\nx = input f32 [%d,%d]\ny = matmul w x %s\noutput y\n";
    static const int n_tokens[] = {1, 2, 3, 6, 13};
    const char *name = rig_formats[type]->name;
    int length = awkward_length(type), shortest = rig_formats[type]->block_length;
    rig_begin_family(suite, "matmul", RIG_AS_INT8);
    for (size_t i = 0; i < RIG_COUNT_OF(n_tokens); i++)
        rig_case(suite, format, name, length, 83, length, n_tokens[i],
                 type == RIG_TYPE_F16 && n_tokens[i] == 13 ? "f16_sums=1" : "");
    rig_case(suite, format, name, shortest, 5, shortest, 110, "");
    rig_case(suite, format, name, 2048, 32, 2048, 1, "");

    // Real weights are small enough for their blocks' scales to be F16 subnormals.
    rig_begin_family(suite, "matmul of small weights", RIG_AS_INT8);
    for (int i = 0; i < 4; i++) {
        suite->magnitude = i < 2 ? 0.02F : 0.001F;
        rig_case(suite, format, name, 256, 32, 256, i % 2 ? 8 : 1, "");
    }
    rig_begin_family(suite, "precise matmul", RIG_AS_F16);
    for (int tokens = 1; tokens < 10; tokens += 6)
        rig_case(suite, format, name, length, 19, length, tokens, "precise=1");
}

static void largest_codes(rig_suite *suite, rig_type type) {
    rig_begin_family(suite, "matmul of the largest codes", RIG_AS_INT8);
    rig_case(suite,
             "flat = const %s [256,32]\n"
             "flat_one = input f32 [256,1]\n"
             "flat_many = input f32 [256,18]\n"
             "one = matmul flat flat_one\n"
             "many = matmul flat flat_many\n"
             "output one\n"
             "output many\n",
             rig_formats[type]->name);
}

static void batched(rig_suite *suite) {
    static const char *const types[] = {"f32", "f16", "q8_0", "q4_0"};
    rig_begin_family(suite, "batched matmul", RIG_AS_INT8);
    for (size_t i = 0; i < RIG_COUNT_OF(types); i++)
        for (int tokens = 1; tokens < 10; tokens += 6)
            rig_case(suite,
                     "cache = input %s [64,2,21,2]\n"
                     "q = input %s [64,6,%d,2]\n"
                     "k = permute cache [0,2,1]\n"
                     "x = permute q [0,2,1]\n"
                     "y = matmul k x\n"
                     "output y\n",
                     types[i], i == 1 && tokens > 1 ? "f16" : "f32", tokens);
    rig_case(suite, "w = const f32 [24,9]\nt = input f32 [5,24,3]\nx = permute t [1,0,2]\ny = "
                    "matmul w x\noutput y\n");
    rig_case(suite, "w = const q4_0 [64,20]\nx = input f32 [64,600]\ny = matmul w x\noutput y\n");
    rig_case(suite, "w = const q4_0 [64,20]\nx = input f32 [64,0]\ny = matmul w x\noutput y\n");
}

static void fused(rig_suite *suite) {
    rig_begin_family(suite, "fused matmul", RIG_AS_INT8);
    for (int tokens = 1; tokens < 20; tokens += 9) {
        rig_case(suite,
                 "x = input f32 [256,%d]\n"
                 "gain = const f32 [256]\n"
                 "gate = const q4_0 [256,96]\n"
                 "up = const f16 [256,96]\n"
                 "bias = const f32 [96]\n"
                 "n = norm x eps=1e-5\n"
                 "h = mul n gain\n"
                 "g = matmul gate h\n"
                 "u = matmul up h\n"
                 "y = silu g, mul %%0 u, add %%1 bias\n"
                 "output y\n",
                 tokens);
        rig_case(suite,
                 "x = input f32 [256,%d]\n"
                 "at = input i64 [%d]\n"
                 "wq = const q6_k [256,70]\n"
                 "wv = const q8_0 [256,64]\n"
                 "cache = state f16 [64,32]\n"
                 "q = matmul wq x\n"
                 "v = matmul wv x\n"
                 "stored = copy v into cache rows at\n"
                 "output q\n",
                 tokens, tokens);
    }
}

// As large as a small model's, since some devices decline or mishandle only those.
static void model_sized(rig_suite *suite) {
    rig_begin_family(suite, "model-sized matmul", RIG_AS_INT8);
    suite->magnitude = 0.05F;
    for (rig_type type = RIG_TYPE_F32; type < RIG_TYPE_COUNT; type++)
        if (!rig_is_integer(type))
            rig_case(suite,
                     "w = const %s [1536,576]\nx = input f32 [1536,3]\ny = matmul w x\noutput y\n",
                     rig_formats[type]->name);
    rig_case(suite,
             "w = const q4_0 [64,40]\nx = input f32 [64,3]\ny = matmul w x bits=8\noutput y\n");
    rig_case(suite, "w = const q8_0 [8960,40]\nx = input f32 [8960,2]\ny = matmul w x\noutput y\n");
    rig_case(suite, "w = const q4_0 [32,12400]\nx = input f32 [32,2]\ny = matmul w x\noutput y\n");
    rig_case(suite, "w = const q8_0 [64,40]\nx = input f32 [64,590]\ny = matmul w x\noutput y\n");
    rig_case(suite,
             "w = const q4_0 [64,48,2]\nx = input f32 [64,5,4,2]\ny = matmul w x\noutput y\n");
    rig_case(suite, "w = input f16 [40,70,2]\nx = input f32 [40,33,4]\ny = matmul w x\noutput y\n");
    rig_begin_family(suite, "precise matmul", RIG_AS_F16);
    rig_case(
        suite,
        "w = const q4_0 [576,40]\nx = input f32 [576,3]\ny = matmul w x precise=1\noutput y\n");
}

static void with_nan(rig_suite *suite) {
    static const char *const types[] = {"f16", "q8_0", "q4_k"};
    rig_begin_family(suite, "NaN in a product", RIG_AS_INT8);
    for (size_t i = 0; i < RIG_COUNT_OF(types); i++)
        rig_case(suite,
                 "w = const %s [256,32]\nnan_rows = input f32 [256,8]\ny = matmul w nan_rows\n"
                 "output y\n",
                 types[i]);
}

static void matmul_cases(rig_suite *suite) {
    for (rig_type type = RIG_TYPE_F32; type < RIG_TYPE_COUNT; type++) {
        if (rig_is_integer(type))
            continue;
        plain(suite, type);
        if (rig_is_quantised(type))
            largest_codes(suite, type);
    }
    batched(suite);
    fused(suite);
    model_sized(suite);
    with_nan(suite);
}

static void matmul_id_cases(rig_suite *suite) {
    rig_begin_family(suite, "indexed matmul", RIG_AS_INT8);
    for (rig_type type = RIG_TYPE_F32; type < RIG_TYPE_COUNT; type++)
        for (int i = 0; i < 3 && !rig_is_integer(type); i++)
            rig_case(suite,
                     "w = const %s [256,35,4]\n"
                     "x = input f32 [256,%d,%d]\n"
                     "all = input i32 [4,%d]\n"
                     "ids = view all i32 [2,%d] strides=[4,16]\n"
                     "y = matmul_id w x ids\n"
                     "output y\n",
                     rig_formats[type]->name, 1 + i % 2, 1 + 3 * i * i, 1 + 3 * i * i,
                     1 + 3 * i * i);
}

static const rig_attribute attributes[] = {INT("precise", matmul.precise, 0),
                                           INT("bits", matmul.bits, 0),
                                           INT("f16_sums", matmul.f16_sums, 0),
                                           INT("hadamard", matmul.hadamard, 0),
                                           {0}};

const rig_op_info rig_op_matmul = {
    .name = "matmul",
    .class = RIG_CLASS_ANCHOR,
    .n_required = 2,
    .n_sources = 2,
    .attributes = attributes,
    .shape_rule = matmul_shape,
    .sum = matmul_sum,
    .reference_row = matmul_row,
    .cases = matmul_cases,
    .forms = FORMS({"gemm", "w = const f32 [256,64]\nx = input f32 [256,9]\ny = matmul w x"},
                   {"gemv", "w = const f16 [256,64]\nx = input f32 [256]\ny = matmul w x"},
                   {"quantised", "w = const q4_0 [256,64]\nx = input f32 [256,9]\ny = matmul w x"},
                   {"batched", "w = input f16 [64,32,4,2]\n"
                               "x = input f32 [64,5,4,2]\n"
                               "y = matmul w x"}),
};

const rig_op_info rig_op_matmul_id = {
    .name = "matmul_id",
    .class = RIG_CLASS_ANCHOR,
    .n_required = 3,
    .n_sources = 3,
    .attributes = attributes,
    .indices = {.source = 2, .into = 0, .axis = 2},
    .shape_rule = matmul_id_shape,
    .sum = matmul_sum,
    .reference_row = matmul_id_row,
    .cases = matmul_id_cases,
    .forms = FORMS({"experts", "w = const q8_0 [256,32,6]\n"
                               "x = input f32 [256,2,5]\n"
                               "ids = input i32 [2,5]\n"
                               "y = matmul_id w x ids"}),
};
