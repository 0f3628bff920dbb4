#include "diagnostics/conformance/cases.h"
#include "util/util.h"

static const int lengths[] = {1, 7, 64, 1025};

static void norms(rig_suite *suite) {
    static const char *const kinds[] = {"rms", "layer", "l2"};
    rig_begin_family(suite, "norm", RIG_AS_F32);
    for (size_t k = 0; k < RIG_COUNT_OF(kinds); k++) {
        for (size_t i = 0; i < RIG_COUNT_OF(lengths); i++)
            rig_case(
                suite,
                "positive = input f32 [%d,5,2]\ny = norm positive kind=%s eps=1e-5\noutput y\n",
                lengths[i], kinds[k]);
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
}

static void reductions(rig_suite *suite) {
    rig_begin_family(suite, "reduce", RIG_AS_F32);
    for (size_t i = 0; i < RIG_COUNT_OF(lengths); i++)
        rig_case(suite,
                 "positive = input f32 [%d,4,3]\n"
                 "p = permute positive [1,0,2]\n"
                 "y = reduce positive kind=sum\n"
                 "z = reduce p kind=mean\n"
                 "m = reduce positive kind=max\n"
                 "output y\noutput z\noutput m\n",
                 lengths[i]);
}

static void softmaxes(rig_suite *suite) {
    static const char *const variants[] = {"", "mask scale=0.5", "mask max_bias=8", "mask sinks",
                                           "- sinks softcap=5"};
    rig_begin_family(suite, "softmax", RIG_AS_F32);
    for (size_t v = 0; v < RIG_COUNT_OF(variants); v++)
        for (size_t i = 0; i < RIG_COUNT_OF(lengths); i++)
            rig_case(suite,
                     "wide = input f32 [%d,3,6,2]\n"
                     "mask = input %s [%d,4,1,2]\n"
                     "sinks = const f32 [6]\n"
                     "y = softmax wide %s\n"
                     "output y\n",
                     lengths[i], i % 2 ? "f16" : "f32", lengths[i], variants[v]);
}

static void ropes(rig_suite *suite) {
    static const char *const kinds[] = {
        "adjacent", "halves", "sections section0=4 section1=6 section2=6",
        "interleaved section0=6 section1=5 section2=5", "restarting section0=8 section1=8"};
    static const char *const variants[] = {
        "dims=64 ratio=0.75", "dims=20 first=6 ratio=0.4",
        "divisors dims=32 ratio=0.56 stretch=0.25 yarn=1 ramp_start=3 ramp_end=11 gain=1.14"};
    rig_begin_family(suite, "rope", RIG_AS_F32);
    for (size_t k = 0; k < RIG_COUNT_OF(kinds); k++)
        for (size_t v = 0; v < RIG_COUNT_OF(variants); v++)
            rig_case(suite,
                     "x = input %s [64,3,5,2]\n"
                     "at = input i32 [20]\n"
                     "positive = const f32 [16]\n"
                     "divisors = add positive 1\n"
                     "y = rope x at %s kind=%s\n"
                     "output y\n",
                     v == 1 ? "f16" : "f32", variants[v], kinds[k]);
    suite->tolerance = RIG_AS_F16;
    rig_case(suite, "x = input f32 [32,4,3]\n"
                    "at = input i32 [3]\n"
                    "cells = input i64 [3]\n"
                    "cache = state f16 [128,8]\n"
                    "r = rope x at kind=halves dims=32 ratio=0.56\n"
                    "flat = reshape r [128,3]\n"
                    "y = copy flat into cache rows cells\n");
}

static void sorts(rig_suite *suite) {
    rig_begin_family(suite, "argsort", RIG_EXACT);
    for (size_t i = 0; i < RIG_COUNT_OF(lengths); i++)
        rig_case(suite,
                 "x = input bf16 [%d,3,2]\n" // few bits, and so many ties
                 "y = argsort x\n"
                 "z = argsort x descending=1 shape=[%d,3,2]\n"
                 "output y\noutput z\n",
                 lengths[i], lengths[i] / 8 + 1);
}

void rig_row_cases(rig_suite *suite) {
    norms(suite);
    reductions(suite);
    softmaxes(suite);
    ropes(suite);
    sorts(suite);
}
