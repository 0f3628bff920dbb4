// A node that is only an expression.
#include "ir/expr.h"
#include "ir/ops/op.h"

static bool map_shape(const rig_node *node, int64_t shape[RIG_RANK], rig_why *why) {
    (void)shape;
    return node->n_terms > 0 || rig_decline(why, "a map needs an expression");
}

static const char *const float_types[] = {"f32", "f16", "bf16"};

static void functions(rig_suite *suite) {
    rig_begin_family(suite, "functions", RIG_AS_F32);
    for (rig_fn fn = 0; fn < RIG_FN_COUNT; fn++) {
        bool needs_positive = fn == RIG_FN_SQRT || fn == RIG_FN_LOG;
        const char *second = rig_fn_is_binary(fn) ? "positive_b" : "";
        for (int is_wide = 0; is_wide < 2; is_wide++) {
            const char *name = needs_positive ? "positive" : is_wide ? "wide" : "a";
            rig_case(suite,
                     "%s = input f32 %s\n"
                     "positive_b = input f32 %s\n"
                     "y = %s %s %s\n"
                     "output y\n",
                     name, is_wide ? "[1024,3]" : "[37,3,2]", is_wide ? "[1024]" : "[37,3,2]",
                     rig_fn_names[fn], name, second);
        }
    }
}

// Each alone and in F32, so that even the smallest device is tested on what it accepts.
static void arithmetic(rig_suite *suite) {
    static const char *const shapes[] = {"[2100,3,2]", "[2100]", "[1,3]", "[1]"};
    rig_begin_family(suite, "arithmetic", RIG_AS_F32);
    for (rig_fn fn = RIG_FN_ADD; fn <= RIG_FN_DIV; fn++) {
        for (size_t i = 0; i < RIG_COUNT_OF(shapes); i++)
            rig_case(
                suite,
                "a = input f32 [2100,3,2]\npositive = const f32 %s\ny = %s a positive\noutput y\n",
                shapes[i], rig_fn_names[fn]);
        rig_case(suite,
                 "s = state f32 [5,9]\nt = permute s [1,0]\npositive = input f32 [9,5]\ny = %s t "
                 "positive into t\n",
                 rig_fn_names[fn]);
    }
}

static void repeats(rig_suite *suite) {
    static const char *const shapes[] = {"[1]",     "[12]",       "[4]",     "[1,6]",    "[12,3]",
                                         "[1,1,4]", "[12,1,4,1]", "[3,2,2]", "[1,1,1,2]"};
    rig_begin_family(suite, "repeating arguments", RIG_AS_F32);
    for (size_t i = 0; i < RIG_COUNT_OF(shapes); i++)
        rig_case(suite,
                 "a = input f32 [12,6,4,2]\n"
                 "b = const %s %s\n"
                 "y = mul a b\n"
                 "z = map shape=[12,6,4,2] then b\n"
                 "output y\noutput z\n",
                 float_types[i % 3], shapes[i]);
    rig_case(suite, "y = map shape=[5,2] then 0.25\noutput y\n");
    rig_case(suite, "a = input f32 [8,0]\ny = neg a\noutput y\n");
}

static void layouts(rig_suite *suite) {
    rig_begin_family(suite, "strided expressions", RIG_AS_F16);
    for (int i = 0; i < 2; i++)
        rig_case(suite,
                 "a = input %s [9,20,3]\n"
                 "b = input f32 [64,9,3]\n"
                 "t = permute a [1,0,2]\n"
                 "v = view b f32 [20,9,3] strides=[4,256,2304] offset=12\n"
                 "y = add t v as %s\n"
                 "output y\n",
                 float_types[i], float_types[i]);
    rig_case(suite, "s = state f32 [700,40]\nb = input f32 [700]\ny = add s b into s\n");
    rig_case(suite, "a = input f32 [9001,5]\n"
                    "b = input f32 [9001,5]\n"
                    "y = silu a, mul %%0 b, mul %%1 0.5, tanh %%2, add %%3 a, max %%4 %%0\n"
                    "output y\n");
}

// Data on which a kernel that is right for ordinary numbers may overflow, vanish or lose a NaN.
static void extremes(rig_suite *suite) {
    static const char *const tails[] = {"silu", "gelu", "gelu_erf", "gelu_quick"};
    rig_begin_family(suite, "infinities and NaN", RIG_AS_F32);
    for (rig_fn fn = 0; fn < RIG_FN_COUNT; fn++)
        rig_case(suite,
                 "not_finite = input f32 [37,3,2]\n"
                 "positive = input f32 [37,3,2]\n"
                 "y = %s not_finite %s\n"
                 "output y\n",
                 rig_fn_names[fn], rig_fn_is_binary(fn) ? "positive" : "");
    rig_case(suite, "a = input f32 [37,3]\nnot_finite = input f32 [37,3]\n"
                    "y = where a not_finite\noutput y\n");

    rig_begin_family(suite, "extreme values", RIG_AS_F32);
    for (size_t i = 0; i < RIG_COUNT_OF(tails); i++)
        rig_case(suite,
                 "positive = input f32 [50]\ny = mul positive -1e37, %s %%0, add %%1 1\noutput y\n",
                 tails[i]);
    rig_case(suite, "a = input f32 [50]\ny = mul a 1e9, sin %%0\nz = mul a 1e30, cos %%0\n"
                    "output y\noutput z\n");
    rig_case(suite, "positive = input f32 [50]\ny = mul positive 1.5e38, div 1e38 %%0\noutput y\n");
}

static void cases(rig_suite *suite) {
    functions(suite);
    arithmetic(suite);
    repeats(suite);
    layouts(suite);
    extremes(suite);
}

const rig_op_info rig_op_map = {
    .name = "map",
    .class = RIG_CLASS_ELEMENTWISE,
    .in_place = RIG_OVER_ANY_OPERAND,
    .shape_rule = map_shape,
    .cases = cases,
    .forms = FORMS({"add", "x = input f32 [64,5,4,2]\nz = input f32 [64,5,4,2]\ny = add x z"},
                   {"div", "x = input f32 [64,5,4,2]\n"
                           "positive = input f32 [64,5,4,2]\n"
                           "y = div x positive"},
                   {"silu", "x = input f32 [64,5,4,2]\ny = silu x"}),
};
