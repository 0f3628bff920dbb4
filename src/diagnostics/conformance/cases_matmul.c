#include "diagnostics/conformance/cases.h"
#include "formats/formats.h"
#include "util/util.h"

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

static void indexed(rig_suite *suite, rig_type type) {
    rig_begin_family(suite, "indexed matmul", RIG_AS_INT8);
    for (int i = 0; i < 3; i++)
        rig_case(suite,
                 "w = const %s [256,35,4]\n"
                 "x = input f32 [256,%d,%d]\n"
                 "all = input i32 [4,%d]\n"
                 "ids = view all i32 [2,%d] strides=[4,16]\n"
                 "y = matmul_id w x ids\n"
                 "output y\n",
                 rig_formats[type]->name, 1 + i % 2, 1 + 3 * i * i, 1 + 3 * i * i, 1 + 3 * i * i);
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

void rig_matmul_cases(rig_suite *suite) {
    for (rig_type type = RIG_TYPE_F32; type < RIG_TYPE_COUNT; type++) {
        if (rig_is_integer(type))
            continue;
        plain(suite, type);
        indexed(suite, type);
        if (rig_is_quantised(type))
            largest_codes(suite, type);
    }
    batched(suite);
    fused(suite);
}
