#include "diagnostics/conformance/cases.h"
#include "util/util.h"

typedef struct sizes {
    int head, value_head, n_keys, n_tokens, n_heads, n_kv_heads;
} sizes;

// Laid out as llama.cpp does, with each token's heads side by side.
static void attention_case(rig_suite *suite, const char *type, sizes s, const char *rest) {
    rig_case(suite,
             "queries = input f32 [%d,%d,%d]\n"
             "keys = state %s [%d,%d,%d]\n"
             "values = state %s [%d,%d,%d]\n"
             "mask = input f16 [%d,%d]\n"
             "sinks = const f32 [%d]\n"
             "q = permute queries [0,2,1]\n"
             "k = permute keys [0,2,1]\n"
             "v = permute values [0,2,1]\n"
             "y = attention q k v %s\n"
             "output y\n",
             s.head, s.n_heads, s.n_tokens, type, s.head, s.n_kv_heads, s.n_keys, type,
             s.value_head, s.n_kv_heads, s.n_keys, s.n_keys, s.n_tokens + 1, s.n_heads, rest);
}

static void caches(rig_suite *suite) {
    static const char *const types[] = {"f16", "q8_0", "q4_0", "f32", "bf16"};
    static const sizes shapes[] = {
        {64, 64, 600, 1, 6, 2}, {32, 32, 77, 3, 2, 2}, {32, 64, 290, 23, 3, 1}};
    for (size_t t = 0; t < RIG_COUNT_OF(types); t++)
        for (size_t i = 0; i < RIG_COUNT_OF(shapes); i++)
            attention_case(suite, types[t], shapes[i], "mask scale=0.4");
}

static void variants(rig_suite *suite) {
    static const char *const rests[] = {"scale=0.3", "mask max_bias=8", "mask softcap=2",
                                        "mask sinks", "scale=0.3 then mul _ 2"};
    static const sizes shapes[] = {
        {20, 12, 130, 1, 5, 1}, {40, 40, 70, 17, 2, 2}, {16, 16, 1, 1, 1, 1}};
    for (size_t r = 0; r < RIG_COUNT_OF(rests); r++)
        for (size_t i = 0; i < RIG_COUNT_OF(shapes); i++)
            attention_case(suite, "f16", shapes[i], rests[r]);
    for (int tokens = 1; tokens < 20; tokens += 11)
        rig_case(suite,
                 "q = input f32 [16,%d,4,2]\n"
                 "k = state f16 [16,50,2]\n"
                 "v = state f16 [16,50,2]\n"
                 "mask = input f16 [24,%d,4,2]\n"
                 "cells = input i32 [24,2]\n"
                 "y = attention q k v mask - cells\n"
                 "output y\n",
                 tokens, tokens);
}

static void separate_nodes(rig_suite *suite) {
    for (int tokens = 1; tokens < 20; tokens += 11)
        rig_case(suite,
                 "queries = input f32 [32,4,%d]\n"
                 "keys = state f16 [32,2,300]\n"
                 "v = state f16 [300,32,2]\n"
                 "mask = input f32 [300,%d]\n"
                 "q = permute queries [0,2,1]\n"
                 "k = permute keys [0,2,1]\n"
                 "scores = matmul k q\n"
                 "weights = softmax scores mask scale=0.4\n"
                 "heads = matmul v weights\n"
                 "merged = permute heads [0,2,1]\n"
                 "y = copy merged as f32 [128,%d]\n"
                 "output y\n",
                 tokens, tokens, tokens);
}

static void transposed_values(rig_suite *suite) {
    static const char *const types[] = {"f16", "f32", "bf16"};
    for (int i = 0; i < 6; i++)
        rig_case(suite,
                 "q = input f32 [24,%d,2]\n"
                 "k = state f16 [24,530]\n"
                 "columns = state %s [530,72]\n"
                 "mask = input f32 [530,12]\n"
                 "v = permute columns [1,0]\n"
                 "y = attention q k v mask scale=0.4\n"
                 "output y\n",
                 i < 3 ? 1 : 12, types[i % 3]);
}

void rig_attention_cases(rig_suite *suite) {
    rig_begin_family(suite, "attention", RIG_AS_INT8);
    caches(suite);
    variants(suite);
    transposed_values(suite);
    separate_nodes(suite);
}
