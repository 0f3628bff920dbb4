// Products as large as a small model's, since some devices decline or mishandle nothing else.
#include "diagnostics/conformance/cases.h"
#include "formats/formats.h"
#include "util/util.h"

static void matmuls(rig_suite *suite) {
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

static void attention(rig_suite *suite) {
    static const struct {
        const char *type;
        int n_keys;
        const char *rest;
    } cases[] = {{"f16", 64, "scale=0.3"},
                 {"f16", 1100, "mask scale=0.3"},
                 {"q8_0", 90, "mask sinks max_bias=8"},
                 {"f32", 90, "mask softcap=2 then mul _ 2"}};
    rig_begin_family(suite, "attention to a prompt", RIG_AS_INT8);
    for (size_t i = 0; i < RIG_COUNT_OF(cases); i++)
        rig_case(suite,
                 "q = input f32 [32,33,4]\n"
                 "k = state %s [32,%d,2]\n"
                 "v = state %s [32,%d,2]\n"
                 "mask = input f16 [%d,33]\n"
                 "sinks = const f32 [4]\n"
                 "y = attention q k v %s\n"
                 "output y\n",
                 cases[i].type, cases[i].n_keys, cases[i].type, cases[i].n_keys, cases[i].n_keys,
                 cases[i].rest);
    rig_case(suite, "q = input f32 [24,40,2]\n"
                    "k = state f16 [24,70,2]\n"
                    "columns = state f16 [70,36,2]\n"
                    "v = permute columns [1,0,2]\n"
                    "y = attention q k v scale=0.4\n"
                    "output y\n");
}

static void convolutions(rig_suite *suite) {
    static const char format[] = "w = const f16 [%d,%d,3,48]\n"
                                 "x = input f32 [48,24,3,2]\n"
                                 "bias = const f32 [1,1,48]\n"
                                 "c = conv w x width=%d height=%d %s\n"
                                 "y = add c bias\n"
                                 "output y\n";
    rig_begin_family(suite, "wide convolution", RIG_AS_INT8);
    rig_case(suite, format, 8, 8, 8, 8, "stride0=8 stride1=8");
    rig_case(suite, format, 3, 2, 3, 2, "stride0=2 pad0=2 pad1=1 dilation0=2");
}

void rig_model_sized_cases(rig_suite *suite) {
    matmuls(suite);
    attention(suite);
    convolutions(suite);
}
