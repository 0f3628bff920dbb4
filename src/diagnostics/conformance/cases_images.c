#include "diagnostics/conformance/cases.h"
#include "util/util.h"

static void convolutions(rig_suite *suite) {
    static const struct {
        const char *filters, *image, *window;
    } cases[] = {
        {"f32 [3,3,5,7]", "f32 [13,9,5,2]", "width=3 height=3 pad0=1 pad1=1"},
        {"f16 [3,3,30,4]", "f32 [21,7,30]", "width=3 height=3 stride0=2 stride1=2 pad0=1 pad1=1"},
        {"f16 [8,8,3,9]", "f32 [80,16,3]", "width=8 height=8 stride0=8 stride1=8"},
        {"f32 [1,1,6,110]", "f16 [5,3,6]", ""},
        {"f32 [2,3,2,6]", "f32 [11,12,4]", "width=2 height=3 dilation0=3 dilation1=2 pad0=5"},
        {"f16 [3,1,8,5]", "f32 [150,1,8,2]", "width=3 stride0=2 pad0=1"},
        {"f32 [3,3,1,6]", "f32 [19,6,6,2]", "width=3 height=3 pad0=1 pad1=1"},
        {"f16 [5,1,1,4]", "f32 [1100,1,2]", "width=5 stride0=2 pad0=4"},
    };
    rig_begin_family(suite, "convolution", RIG_AS_INT8);
    for (size_t i = 0; i < RIG_COUNT_OF(cases); i++)
        rig_case(suite, "w = const %s\nx = input %s\ny = conv w x %s\noutput y\n", cases[i].filters,
                 cases[i].image, cases[i].window);
    rig_case(suite, "stored = const f32 [4,3,3,5]\n"
                    "pixels = input f32 [4,9,8]\n"
                    "bias = const f32 [1,1,5]\n"
                    "residual = input f32 [7,6,5]\n"
                    "w = permute stored [1,2,0]\n"
                    "x = permute pixels [1,2,0]\n"
                    "c = conv w x width=3 height=3\n"
                    "y = add c bias, add %%0 residual, relu %%1\n"
                    "output y\n");
}

static const char *const windows[] = {
    "width=2 height=2 stride0=2 stride1=2", "width=3 height=3 stride0=2 stride1=2 pad0=1 pad1=1",
    "width=4 stride0=3 pad0=2", "width=9 height=2 dilation0=2 dilation1=3 pad1=1"};

static void unfoldings(rig_suite *suite) {
    rig_begin_family(suite, "unfold", RIG_EXACT);
    for (size_t i = 0; i < RIG_COUNT_OF(windows); i++)
        rig_case(suite, "x = input f32 [37,6,3,2]\ny = unfold x %s as %s\noutput y\n", windows[i],
                 i % 2 ? "f16" : "f32");
}

static void pools(rig_suite *suite) {
    static const char *const kinds[] = {"max", "mean", "mean_inside"};
    rig_begin_family(suite, "pool", RIG_AS_F32);
    for (size_t k = 0; k < RIG_COUNT_OF(kinds); k++)
        for (size_t i = 0; i < RIG_COUNT_OF(windows); i++)
            rig_case(suite, "x = input %s [37,6,3,2]\ny = pool x kind=%s %s\noutput y\n",
                     i == k ? "f16" : "f32", kinds[k], windows[i]);
}

static void resizes(rig_suite *suite) {
    static const char *const kinds[] = {"nearest", "linear", "cubic", "antialiased"};
    static const char *const sizes[] = {"shape=[34,18,2]", "shape=[5,4,4]",
                                        "shape=[23,5,2] align_corners=1"};
    rig_begin_family(suite, "resize", RIG_AS_F32);
    for (size_t k = 0; k < RIG_COUNT_OF(kinds); k++)
        for (size_t i = 0; i < RIG_COUNT_OF(sizes); i++)
            rig_case(suite, "x = input f32 [17,9,2]\ny = resize x kind=%s %s\noutput y\n", kinds[k],
                     sizes[i]);
}

void rig_image_cases(rig_suite *suite) {
    convolutions(suite);
    unfoldings(suite);
    pools(suite);
    resizes(suite);
}
