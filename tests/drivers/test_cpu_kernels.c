// Every instruction set, at the values where its narrow sums come nearest to overflowing.
#include "diagnostics/conformance/agreement.h"
#include "diagnostics/conformance/compare.h"
#include "diagnostics/conformance/samples.h"
#include "diagnostics/conformance/suite.h"
#include "drivers/cpu/ops.h"
#include "formats/formats.h"
#include "os/cpu_features.h"
#include "support/hidden_cells.h"
#include "support/testing.h"
#include "support/vnni.h"
#include "util/util.h"

#include <math.h>

enum { MOST_ELEMENTS = 1 << 15 };

static rig_device *cpu_with(const rig_cpu_isa *isa) {
    rig_device *cpu = device_named("cpu");
    cpu->state = (void *)isa;
    return cpu;
}

static void check_isa(const rig_cpu_isa *isa, void (*check)(rig_device *cpu)) {
    uint64_t before = emulated_instructions();
    if (!can_run_or_emulate(isa))
        return;
    check(cpu_with(isa));
    assert_true(rig_cpu_has(isa->needs) || emulated_instructions() > before);
}

static void for_each_isa(void (*check)(rig_device *cpu)) {
    for (const rig_cpu_isa *const *isa = rig_all_isas; *isa; isa++)
        check_isa(*isa, check);
#if defined(HAS_SIMDE_KERNELS)
    extern const rig_cpu_isa rig_isa_simde;
    check_isa(&rig_isa_simde, check);
#endif
}

// For float kernels, which the emulated sets share with one of these.
static void for_each_native_isa(void (*check)(rig_device *cpu)) {
    for (int i = 0; rig_supported_isa(i); i++)
        check(cpu_with(rig_supported_isa(i)));
}

// One graph on both devices. Its result is y.
typedef struct pair {
    rig_graph *graph;
    rig_program *programs[2];
} pair;

__attribute__((format(printf, 3, 4))) static pair compile_pair(rig_device *cpu, rig_device *ref,
                                                               const char *format, ...) {
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    pair p;
    expect_ok(rig_graph_parse(text, &p.graph, &last_why));
    expect_ok(rig_program_compile_with(cpu, p.graph, &(rig_options){0}, &p.programs[0], &last_why));
    expect_ok(
        rig_program_compile_with(ref, p.graph, &rig_literal_options, &p.programs[1], &last_why));
    return p;
}

static void free_pair(pair p) {
    rig_program_free(p.programs[0]);
    rig_program_free(p.programs[1]);
    rig_graph_free(p.graph);
}

static void write_bytes(pair p, const char *name, const void *bytes, size_t size) {
    for (int side = 0; side < 2; side++)
        expect_ok(rig_program_write(p.programs[side], name, bytes, size, &last_why));
}

static void write_floats(pair p, const char *name, rig_type type, const float *values,
                         int64_t count) {
    static float encoded[MOST_ELEMENTS];
    rig_quantize(type, values, encoded, count);
    write_bytes(p, name, encoded, rig_row_size(type, count));
}

// Each is `centre` plus up to `spread` either way. They last until the next call.
static float *numbers(int64_t count, float centre, float spread) {
    static float values[MOST_ELEMENTS];
    static uint64_t seed;
    for (int64_t i = 0; i < count; i++)
        values[i] = centre + spread * rig_random_float(&seed);
    return values;
}

// The squared error as a share of the squared result, whose NaNs must be in the same places.
static double error_of(pair p, int64_t count) {
    static float y[2][MOST_ELEMENTS];
    for (int side = 0; side < 2; side++) {
        expect_ok(rig_program_run(p.programs[side], &last_why));
        expect_ok(
            rig_program_read(p.programs[side], "y", y[side], count * sizeof(float), &last_why));
    }
    double error = 0, size = 0;
    for (int64_t i = 0; i < count; i++) {
        if (isnan(y[0][i]) && isnan(y[1][i]))
            continue;
        error += pow((double)y[0][i] - y[1][i], 2);
        size += pow(y[1][i], 2);
    }
    return error == 0 ? 0 : error / size;
}

static void expect_within(pair p, int64_t count, double tolerance, const char *what) {
    double error = error_of(p, count);
    const rig_cpu_isa *isa = p.programs[0]->session->target.devices[RIG_ON_CPU]->state;
    if (!(error <= tolerance))
        fail_msg("%s in %s: the error is %g, and %g is allowed", what, isa->name, error, tolerance);
}

static const char matmul[] =
    "w = const %s [%d,%d]\nx = input f32 [%d,%d]\ny = matmul w x\noutput y\n";
static const char matmul_of_inputs[] =
    "w = input %s [%d,%d]\nx = input f32 [%d,%d]\ny = matmul w x\noutput y\n";

// One row takes dot products, seven take each height of register tile, and the most take panels.
// Constant weights are repacked where the instruction set gains by it, and inputs never are.
static const struct {
    int n_rows;
    bool is_constant;
} products[] = {{1, true}, {7, true}, {33, true}, {1, false}, {3, false}, {33, false}};

static pair compile_product(rig_device *cpu, rig_device *ref, rig_type type, int length, int width,
                            size_t number) {
    const char *name = rig_formats[type]->name;
    int n_rows = products[number].n_rows;
    if (!products[number].is_constant)
        return compile_pair(cpu, ref, matmul_of_inputs, name, length, width, length, n_rows);
    pair p = compile_pair(cpu, ref, matmul, name, length, width, length, n_rows);
    assert_int_equal(p.programs[0]->plan->graph->nodes[0]->packed_layout,
                     rig_best_layout(cpu->state, type));
    return p;
}

// Otherwise inputs cover the same kernels.
static bool is_worth_trying(const rig_device *cpu, rig_type type, size_t number) {
    return !products[number].is_constant || rig_best_layout(cpu->state, type) != RIG_AS_STORED;
}

static void check_random_weights(rig_device *cpu) {
    rig_device *ref = device_named("ref");
    for (rig_type type = 0; type < RIG_TYPE_COUNT; type++) {
        if (!rig_is_quantised(type) && !rig_is_any_float(type))
            continue;
        int block = rig_formats[type]->block_length;
        int length = (352 + block - 1) / block * block;
        for (size_t i = 0; i < RIG_COUNT_OF(products); i++) {
            if (!is_worth_trying(cpu, type, i))
                continue;
            pair p = compile_product(cpu, ref, type, length, 19, i);
            expect_ok(rig_compare_programs(p.programs[0], p.programs[1],
                                           rig_is_any_float(type) ? RIG_AS_F16 : RIG_AS_INT8, 1,
                                           &(uint64_t){type}, &last_why));
            free_pair(p);
        }
    }
}

TEST(every_type_meets_every_count_of_rows) {
    for_each_isa(check_random_weights);
}

// Equal activations all round to 127 exactly, and rows of one byte hold every extreme of the codes.
static void check_extreme_codes(rig_device *cpu) {
    static const unsigned char fillers[] = {0x00, 0xff, 0x80, 0x7f, 0x77, 0x88};
    enum { WIDTH = sizeof fillers };
    rig_device *ref = device_named("ref");
    for (rig_type type = 0; type < RIG_TYPE_COUNT; type++) {
        if (!rig_is_quantised(type))
            continue;
        char weights[WIDTH * 2 * RIG_GROUP];
        int64_t row_size = rig_row_size(type, RIG_GROUP);
        for (int64_t at = 0; at < WIDTH * row_size; at += rig_formats[type]->block_size) {
            memset(weights + at, fillers[at / row_size], rig_formats[type]->block_size);
            rig_set_block_scales(type, weights + at, 0.25F, 0.125F);
        }
        for (size_t i = 0; i < 2 * RIG_COUNT_OF(products); i++) {
            if (!is_worth_trying(cpu, type, i / 2))
                continue;
            int n_rows = products[i / 2].n_rows;
            int64_t count = (int64_t)RIG_GROUP * n_rows;
            pair p = compile_product(cpu, ref, type, RIG_GROUP, WIDTH, i / 2);
            write_bytes(p, "w", weights, WIDTH * row_size);
            write_floats(p, "x", RIG_TYPE_F32, numbers(count, i % 2 ? 3 : -3, 0), count);
            expect_within(p, (int64_t)WIDTH * n_rows, RIG_AS_F16, rig_formats[type]->name);
            free_pair(p);
        }
    }
}

TEST(the_largest_codes_do_not_overflow) {
    for_each_isa(check_extreme_codes);
}

static void check_magnitudes(rig_device *cpu) {
    enum {
        LENGTH = 300,
        WIDTH = 9,
        N_ROWS = 14,
        N_WEIGHTS = LENGTH * WIDTH,
        N_X = LENGTH * N_ROWS,
        N_Y = WIDTH * N_ROWS
    };
    static const float sizes[][2] = {{1, 1}, {1e25F, 1e-25F}, {1e-25F, 1e25F}, {0, 1}, {1, 0}};
    pair p = compile_pair(cpu, device_named("ref"), matmul, "bf16", LENGTH, WIDTH, LENGTH, N_ROWS);
    for (size_t i = 0; i < 2 * RIG_COUNT_OF(sizes); i++) {
        // Rows that point the same way have the largest product that their lengths allow.
        float w = sizes[i / 2][0], x = sizes[i / 2][1], spread = (float)(i % 2);
        write_floats(p, "w", RIG_TYPE_BF16, numbers(N_WEIGHTS, w * (1 - spread), w * spread),
                     N_WEIGHTS);
        write_floats(p, "x", RIG_TYPE_F32, numbers(N_X, x * (1 - spread), x * spread), N_X);
        expect_within(p, N_Y, RIG_AS_F16, "bf16");
    }
    write_floats(p, "w", RIG_TYPE_BF16, numbers(N_WEIGHTS, 0, 1), N_WEIGHTS);
    float *x = numbers(N_X, 0, 1);
    x[LENGTH + 5] = NAN;
    write_floats(p, "x", RIG_TYPE_F32, x, N_X);
    expect_within(p, N_Y, RIG_AS_F16, "a row with a NaN");
    free_pair(p);
}

TEST(floats_of_any_size_keep_their_digits) {
    for_each_isa(check_magnitudes);
}

// Some models put values in the thousands where the weights are next to nothing.
static void check_outliers(rig_device *cpu) {
    enum {
        LENGTH = 512,
        WIDTH = 9,
        N_ROWS = 15,
        N_WEIGHTS = LENGTH * WIDTH,
        N_X = LENGTH * N_ROWS
    };
    pair p = compile_pair(cpu, device_named("ref"), matmul, "f16", LENGTH, WIDTH, LENGTH, N_ROWS);
    float *values = numbers(N_WEIGHTS, 0, 1);
    for (int i = 7; i < N_WEIGHTS; i += LENGTH)
        values[i] = 0;
    write_floats(p, "w", RIG_TYPE_F16, values, N_WEIGHTS);
    for (int step = 1; step < N_ROWS; step *= 4) {
        values = numbers(N_X, 0, 1);
        for (int i = 7; i < N_X; i += step * LENGTH)
            values[i] = 20000;
        write_floats(p, "x", RIG_TYPE_F32, values, N_X);
        expect_within(p, (int64_t)WIDTH * N_ROWS, RIG_AS_F16, "outliers");
    }
    free_pair(p);
}

TEST(an_outlier_does_not_spoil_its_neighbours) {
    for_each_isa(check_outliers);
}

enum { HEAD = 40, N_KEYS = 150, N_QUERIES = 18, N_CACHED = HEAD * N_KEYS, N_Q = HEAD * N_QUERIES };

static pair compile_attention(rig_device *cpu, bool is_transposed) {
    return compile_pair(cpu, device_named("ref"),
                        "q = input f32 [%d,%d]\nk = state f16 [%d,%d]\nv = state f16 [%d,%d]\n"
                        "t = permute v [1,0]\ny = attention q k %s scale=1\noutput y\n",
                        HEAD, N_QUERIES, HEAD, N_KEYS, is_transposed ? N_KEYS : HEAD,
                        is_transposed ? HEAD : N_KEYS, is_transposed ? "t" : "v");
}

static void check_attention(rig_device *cpu) {
    for (int i = 0; i < 4; i++) {
        // Equal scores and equal values are the largest sum.
        float spread = i < 2 ? 1 : 0;
        pair p = compile_attention(cpu, i % 2);
        write_floats(p, "q", RIG_TYPE_F32, numbers(N_Q, 0, spread), N_Q);
        write_floats(p, "k", RIG_TYPE_F16, numbers(N_CACHED, 0, 1), N_CACHED);
        write_floats(p, "v", RIG_TYPE_F16, numbers(N_CACHED, 1 - spread, spread), N_CACHED);
        expect_within(p, N_Q, RIG_AS_F16, "attention");
        free_pair(p);
    }

    // Qwen2's keys have a few elements like this, which its queries hardly look at.
    pair p = compile_attention(cpu, false);
    float *values = numbers(N_Q, 0, 1);
    for (int i = 0; i < N_Q; i += HEAD)
        values[i] = 0;
    write_floats(p, "q", RIG_TYPE_F32, values, N_Q);
    values = numbers(N_CACHED, 0, 1);
    for (int i = HEAD * RIG_KEY_BLOCK; i < N_CACHED; i += HEAD)
        values[i] = 2000;
    write_floats(p, "k", RIG_TYPE_F16, values, N_CACHED);
    write_floats(p, "v", RIG_TYPE_F16, numbers(N_CACHED, 0, 1), N_CACHED);
    expect_within(p, N_Q, RIG_AS_F16, "long keys");
    free_pair(p);
}

TEST(attention_is_as_exact_as_its_cache) {
    for_each_isa(check_attention);
}

// F32 errs by far less than this, so a larger error shows that the integers were used.
static void expect_integers(pair p, int64_t count, const char *what) {
    const rig_cpu_isa *isa = p.programs[0]->session->target.devices[RIG_ON_CPU]->state;
    expect_within(p, count, 0x1p-20, what);
    if (isa->i16 && !(error_of(p, count) > 1e-10))
        fail_msg("%s in %s was done in F32", what, isa->name);
}

static void check_fast_paths(rig_device *cpu) {
    enum { LENGTH = 320, WIDTH = 70, N_ROWS = 15, N_W = LENGTH * WIDTH, N_X = LENGTH * N_ROWS };
    pair p = compile_pair(cpu, device_named("ref"), matmul, "f16", LENGTH, WIDTH, LENGTH, N_ROWS);
    write_floats(p, "w", RIG_TYPE_F16, numbers(N_W, 0, 1), N_W);
    float *values = numbers(N_X, 0, 1);
    values[LENGTH + 3] = NAN;
    write_floats(p, "x", RIG_TYPE_F32, values, N_X);
    expect_integers(p, (int64_t)WIDTH * N_ROWS, "a matmul's other rows");
    free_pair(p);

    p = compile_attention(cpu, false);
    write_floats(p, "q", RIG_TYPE_F32, numbers(N_Q, 0, 0.5F), N_Q);
    write_floats(p, "k", RIG_TYPE_F16, numbers(N_CACHED, 20, 1), N_CACHED);
    write_floats(p, "v", RIG_TYPE_F16, numbers(N_CACHED, 0, 1), N_CACHED);
    expect_integers(p, N_Q, "attention to keys with a large mean");
    free_pair(p);
}

TEST(only_what_fails_its_check_leaves_the_fast_path) {
    for_each_isa(check_fast_paths);
}

// One query takes dot products, and the others one panel and two. None takes integers.
TEST(an_overflow_in_a_cache_reaches_only_the_queries_that_see_it) {
    const rig_cpu_isa *isa;
    for (int i = 0; (isa = rig_supported_isa(i)) != NULL; i++) {
        expect_hidden_cells_to_be_ignored(cpu_with(isa), 1, RIG_TYPE_F32, "");
        expect_hidden_cells_to_be_ignored(cpu_with(isa), 12, RIG_TYPE_F32, "");
        expect_hidden_cells_to_be_ignored(cpu_with(isa), 20, RIG_TYPE_F32, "softcap=2");
    }
}

static void expect_a_pass(void *data, const rig_outcome *outcome) {
    ++*(int *)data;
    if (outcome->verdict != RIG_PASSED)
        fail_msg("%s\n%s", outcome->why, outcome->graph);
}

static void check_conformance(rig_device *cpu) {
    int n_cases = 0;
    expect_ok(rig_run_conformance(cpu, expect_a_pass, &n_cases, &last_why));
    print_message("%s: %d cases\n", ((const rig_cpu_isa *)cpu->state)->name, n_cases);
}

TEST(emulated_instruction_sets_conform) {
    if (!getenv("SLOW_TESTS"))
        skip();
    for_each_isa(check_conformance);
}

// Codes that were centred for the sake of narrow sums must not leave a rounding error behind.
static void check_zero_weights(rig_device *cpu) {
    static const rig_type types[] = {RIG_TYPE_Q4_0, RIG_TYPE_Q4_1, RIG_TYPE_Q5_0, RIG_TYPE_Q5_1};
    enum { WIDTH = 16, N_WEIGHTS = RIG_GROUP * WIDTH };
    for (size_t i = 0; i < RIG_COUNT_OF(types) * RIG_COUNT_OF(products); i++) {
        rig_type type = types[i % RIG_COUNT_OF(types)];
        size_t number = i / RIG_COUNT_OF(types);
        if (!is_worth_trying(cpu, type, number))
            continue;
        pair p = compile_product(cpu, device_named("ref"), type, RIG_GROUP, WIDTH, number);
        float *values = numbers(N_WEIGHTS, 0, 0);
        for (int at = 0; at < N_WEIGHTS; at += 32)
            values[at] = 0.7F;
        write_floats(p, "w", type, values, N_WEIGHTS);
        int64_t count = (int64_t)RIG_GROUP * products[number].n_rows;
        values = numbers(count, 1, 2);
        for (int at = 0; at < count; at += 32)
            values[at] = 0;
        write_floats(p, "x", RIG_TYPE_F32, values, count);
        expect_within(p, (int64_t)WIDTH * products[number].n_rows, 0, rig_formats[type]->name);
        free_pair(p);
    }
}

TEST(weights_of_zero_give_exactly_zero) {
    for_each_isa(check_zero_weights);
}

static void check_encoders(rig_device *cpu) {
    enum { COUNT = 1024 };
    static const float specials[] = {0, -0.F, 1e-42F, 65520, -1e30F, 0.5F, -0.5F, 1.00390625F};
    const rig_cpu_isa *isa = cpu->state;
    for (rig_type type = 0; type < RIG_TYPE_COUNT; type++) {
        for (int power = -30; power < 30 && rig_can_quantize(type); power += 5) {
            float *values = numbers(COUNT, power % 2 ? 0 : ldexpf(1, power), ldexpf(1, power));
            for (size_t i = 0; i < 64 && type != RIG_TYPE_I32 && type != RIG_TYPE_I64; i++)
                values[i * i / 8] = specials[(i + i / 8) % RIG_COUNT_OF(specials)];
            memset(values + COUNT - 64, 0, 32 * sizeof(float));
            int64_t count = COUNT - (rig_is_quantised(type) ? 0 : 3);
            static double ours[COUNT], expected[COUNT];
            isa->quantize(type, values, ours, count);
            rig_quantize(type, values, expected, count);
            if (memcmp(ours, expected, rig_row_size(type, count)) != 0)
                fail_msg("%s in %s, near 2^%d", rig_formats[type]->name, isa->name, power);
        }
    }
}

TEST(vector_encoders_give_the_bits_of_the_plain_ones) {
    for_each_native_isa(check_encoders);
}

static void check_hadamard(rig_device *cpu) {
    for (int size = 8; size <= 128; size *= 2) {
        pair p = compile_pair(cpu, device_named("ref"),
                              "w = const f32 [%d,%d]\nx = input f32 [%d,5]\n"
                              "y = matmul w x hadamard=1\noutput y\n",
                              size, size, size);
        float *values = numbers((int64_t)size * size, 1 / sqrtf((float)size), 0);
        for (int i = 0; i < size * size; i++)
            values[i] *= __builtin_parity(i / size & i % size) ? -1 : 1;
        write_floats(p, "w", RIG_TYPE_F32, values, (int64_t)size * size);
        write_floats(p, "x", RIG_TYPE_F32, numbers(5L * size, 0, 1), 5L * size);
        expect_within(p, 5L * size, RIG_AS_F32, "a Hadamard transform");
        assert_int_equal(rig_is_hadamard(node_named(p.programs[0], "y")), size >= 16);
        free_pair(p);
    }
}

TEST(the_fast_hadamard_transform_is_the_product_with_its_matrix) {
    for_each_native_isa(check_hadamard);
}
