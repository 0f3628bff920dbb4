// The kernels that use cooperative matrices, on data that F16 finds hard.
#include "diagnostics/conformance/samples.h"
#include "drivers/gpu/checks.h"
#include "formats/formats.h"
#include "support/hidden_cells.h"
#include "util/util.h"

#include <math.h>

static void expect_precision(const rig_device *device, rig_program *program, const char *text) {
    rig_choices choices = {0};
    rig_gpu_describe(device->state, node_named(program, "y"), &choices);
    expect_text(choices.precision.text, text);
    assert_int_equal(counter("kernel_faults"), 0);
}

static void expect_right_in_matrices(const char *text) {
    rig_device *device = tested_gpu();
    rig_program *program = on_device(device, text);
    expect_matches_reference(program, RIG_AS_F16);
    expect_precision(device, program, "cooperative matrices");
}

TEST(matrices_multiply_each_kind_of_weight) {
    static const char *const types[] = {"q4_k", "q6_k", "iq2_xs", "mxfp4", "bf16", "f8_e4m3"};
    for (size_t i = 0; i < RIG_COUNT_OF(types); i++) {
        char text[128];
        snprintf(text, sizeof text,
                 "w = const %s [256,21]\nx = input f32 [256,11]\ny = matmul w x\noutput y\n",
                 types[i]);
        expect_right_in_matrices(text);
    }
}

TEST(matrices_take_ragged_sizes_epilogues_and_experts) {
    expect_right_in_matrices("w = const f16 [203,140]\nx = input f32 [203,70]\n"
                             "bias = const f32 [140]\nold = input f32 [140,70]\n"
                             "y = matmul w x then add _ bias, mul %0 old\noutput y\n");
    expect_right_in_matrices("cache = state f16 [40,70,2]\nx = input f32 [40,33,4]\n"
                             "y = matmul cache x precise=1\noutput y\n");
    expect_right_in_matrices("w = const q4_0 [96,35,3]\nx = input f32 [96,1,40]\n"
                             "ids = input i32 [2,40]\ny = matmul_id w x ids\noutput y\n");
}

enum { LENGTH = 128, N_ROWS = 12, N_TOKENS = 10 };

typedef struct product {
    float w[N_ROWS][LENGTH], x[N_TOKENS][LENGTH];
} product;

static void randomise(product *p, float weight_size, float activation_size) {
    uint64_t seed = 3;
    for (int i = 0; i < N_ROWS * LENGTH; i++) {
        p->w[i / LENGTH][i % LENGTH] = weight_size * rig_random_float(&seed);
        p->x[i / LENGTH % N_TOKENS][i % LENGTH] = activation_size * rig_random_float(&seed);
    }
}

// Each token is held to the bound by itself.
static void expect_accurate(rig_type type, product *p, const char *precision) {
    char text[128];
    snprintf(text, sizeof text,
             "w = const %s [%d,%d]\nx = input f32 [%d,%d]\ny = matmul w x\noutput y\n",
             rig_formats[type]->name, LENGTH, N_ROWS, LENGTH, N_TOKENS);
    rig_device *device = tested_gpu();
    rig_program *program = on_device(device, text);
    float stored[N_ROWS * LENGTH], y[N_TOKENS][N_ROWS];
    rig_quantize(type, p->w[0], stored, RIG_COUNT_OF(stored));
    rig_dequantize(type, stored, p->w[0], RIG_COUNT_OF(stored));
    expect_ok(rig_program_write(program, "w", stored, rig_row_size(type, RIG_COUNT_OF(stored)),
                                &last_why));
    expect_ok(rig_program_write(program, "x", p->x, sizeof p->x, &last_why));
    expect_ok(rig_program_run(program, &last_why));
    expect_ok(rig_program_read(program, "y", y, sizeof y, &last_why));
    for (int token = 0; token < N_TOKENS; token++) {
        double squared_error = 0, squared_result = 0;
        for (int row = 0; row < N_ROWS; row++) {
            double exact = 0;
            for (int i = 0; i < LENGTH; i++)
                exact += (double)p->w[row][i] * p->x[token][i];
            squared_error += pow(y[token][row] - exact, 2);
            squared_result += exact * exact;
        }
        assert_true(sqrt(squared_error) <= 0x1p-10 * sqrt(squared_result));
    }
    expect_precision(device, program, precision);
}

TEST(matrices_keep_factors_that_are_beyond_the_range_of_f16) {
    static const float sizes[][2] = {{3e6F, 1e9F}, {1e-4F, 1e-12F}, {1, 1e30F}, {1, 0}};
    product p;
    for (size_t i = 0; i < RIG_COUNT_OF(sizes); i++) {
        randomise(&p, sizes[i][0], sizes[i][1]);
        expect_accurate(RIG_TYPE_Q8_0, &p, "cooperative matrices");
    }
}

TEST(matrices_redo_a_token_whose_outlier_would_flush_the_rest) {
    product p;
    randomise(&p, 1, 1);
    for (int row = 0; row < N_ROWS; row++)
        p.w[row][40] = 0;
    p.x[2][40] = 1e14F;
    p.x[7][40] = 3e4F;
    expect_accurate(RIG_TYPE_Q8_0, &p, "cooperative matrices");
}

TEST(matrices_are_not_given_a_weight_whose_outlier_would_flush_the_rest) {
    product p;
    randomise(&p, 1, 1);
    p.w[3][40] = 1e14F;
    for (int token = 0; token < N_TOKENS; token++)
        p.x[token][40] = 0;
    expect_accurate(RIG_TYPE_BF16, &p, "F32 products");
}

TEST(matrices_attend_with_ragged_keys_sinks_caps_and_long_heads) {
    static const struct {
        int head, value, n_tokens, n_keys;
        const char *rest;
    } cases[] = {{64, 64, 21, 203, "mask scale=0.3"},
                 {80, 48, 9, 72, "mask sinks max_bias=8 softcap=2 then mul _ 2"},
                 {256, 256, 5, 40, "scale=0.1"}};
    for (size_t i = 0; i < RIG_COUNT_OF(cases); i++) {
        char text[400];
        snprintf(
            text, sizeof text,
            "q = input f32 [%d,%d,4]\nk = state f16 [%d,%d,2]\nv = state f16 [%d,%d,2]\n"
            "mask = input f16 [%d,%d]\nsinks = const f32 [4]\ny = attention q k v %s\noutput y\n",
            cases[i].head, cases[i].n_tokens, cases[i].head, cases[i].n_keys, cases[i].value,
            cases[i].n_keys, cases[i].n_keys, cases[i].n_tokens, cases[i].rest);
        expect_right_in_matrices(text);
    }
}

// The scores are in the hundreds, so queries that were rounded to F16 would be far out.
TEST(matrices_attend_with_queries_beyond_f16) {
    expect_right_in_matrices("some = input f32 [64,12]\nq = mul some 1e7\nk = state f16 [64,80]\n"
                             "v = state f16 [64,80]\ny = attention q k v scale=1e-5\noutput y\n");
}

TEST(matrices_keep_one_sequences_overflow_from_the_others) {
    expect_hidden_cells_to_be_ignored(tested_gpu(), 11, RIG_TYPE_F16, "");
}
