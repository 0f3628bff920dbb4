// Data on which a kernel that is right for ordinary numbers may overflow, vanish or lose a NaN.
#include "diagnostics/conformance/cases.h"
#include "ir/expr.h"
#include "util/util.h"

static void functions(rig_suite *suite) {
    static const char *const tails[] = {"silu", "gelu", "gelu_erf", "gelu_quick"};
    rig_begin_family(suite, "infinities and NaN", RIG_AS_F32);
    for (rig_fn fn = 0; fn < RIG_FN_COUNT; fn++)
        rig_case(suite,
                 "not_finite = input f32 [37,3,2]\n"
                 "positive = input f32 [37,3,2]\n"
                 "y = %s not_finite %s\n"
                 "output y\n",
                 rig_fn_names[fn], rig_fn_is_binary(fn) ? "positive" : "");

    rig_begin_family(suite, "extreme values", RIG_AS_F32);
    for (size_t i = 0; i < RIG_COUNT_OF(tails); i++)
        rig_case(suite,
                 "positive = input f32 [50]\ny = mul positive -1e37, %s %%0, add %%1 1\noutput y\n",
                 tails[i]);
    rig_case(suite, "a = input f32 [50]\ny = mul a 1e9, sin %%0\nz = mul a 1e30, cos %%0\n"
                    "output y\noutput z\n");
    rig_case(suite, "positive = input f32 [50]\ny = mul positive 1.5e38, div 1e38 %%0\noutput y\n");
}

static void rows(rig_suite *suite) {
    static const char *const kinds[] = {"rms", "layer", "l2"};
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
    rig_case(suite, "a = input f32 [70,3]\ny = softmax a scale=1.1e30\noutput y\n");

    // Equal terms all round the same way, and some devices cut a long loop short.
    rig_begin_family(suite, "long rows", RIG_AS_F32);
    rig_case(suite,
             "flat = input f32 [600000]\nx = mul flat 0.1\ny = reduce x kind=sum\noutput y\n");
    rig_case(suite, "positive = input f32 [200000]\ny = norm positive kind=layer\noutput y\n");
}

static void products(rig_suite *suite) {
    static const char *const types[] = {"f16", "q8_0", "q4_k"};
    rig_begin_family(suite, "NaN in a product", RIG_AS_INT8);
    for (size_t i = 0; i < RIG_COUNT_OF(types); i++)
        rig_case(suite,
                 "w = const %s [256,32]\nnan_rows = input f32 [256,8]\ny = matmul w nan_rows\n"
                 "output y\n",
                 types[i]);
    rig_case(suite, "nan_rows = input f32 [32,4]\n"
                    "k = state f16 [32,40]\n"
                    "v = state f16 [32,40]\n"
                    "mask = input f16 [40,4]\n"
                    "y = attention nan_rows k v mask scale=0.4\n"
                    "output y\n");
}

void rig_extreme_cases(rig_suite *suite) {
    functions(suite);
    rows(suite);
    products(suite);
}
