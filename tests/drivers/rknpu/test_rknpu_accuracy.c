#include "diagnostics/conformance/samples.h"
#include "diagnostics/conformance/suite.h"
#include "drivers/rknpu/board.h"
#include "drivers/rknpu/pipelines.h"
#include "drivers/rknpu/rotation.h"
#include "support/hidden_cells.h"
#include "support/npu.h"
#include "util/util.h"

#include <math.h>

static void count_outcome(void *data, const rig_outcome *outcome) {
    ((int *)data)[outcome->verdict]++;
    if (outcome->verdict == RIG_FAILED)
        print_error("%s\n%s\n", outcome->why, outcome->graph);
}

static void expect_conformance(const char *chip, const char *pipeline) {
    enum { FEWEST_PASSES = 258 };
    set_variables("RKNPU_DEVICE=%s RKNPU_HYBRID=%s", chip, pipeline);
    rig_device *device;
    int counts[RIG_VERDICT_COUNT] = {0};
    uint64_t runs = counter("sim_runs");
    expect_ok(rig_device_open("rknpu-sim", &device, &last_why));
    expect_ok(rig_run_conformance(device, count_outcome, counts, &last_why));
    rig_device_close(device);
    if (counts[RIG_FAILED] > 0 || counts[RIG_PASSED] < FEWEST_PASSES)
        fail_msg("%s %s: %d passed, %d failed", chip, pipeline, counts[RIG_PASSED],
                 counts[RIG_FAILED]);
    assert_true(counter("sim_runs") - runs > 2 * (uint64_t)FEWEST_PASSES);
    assert_int_equal(counter("sim_misuses"), 0);
}

// A run takes seconds, so the rest of the pairs are left to `make test-full`.
TEST(every_chip_and_pipeline_conforms) {
    static const char *const pairs[][2] = {
        {"RK3588", ""},
        {"RK3576", "W4A16_HADAMARD"},
        {"RK3588", "W4A8_HADAMARD"},
        {"RK3576", "W4A4_STANDARD"},
        {"RK3562", "W8A8_STANDARD"},
        {"RK3566", "W16A16_HADAMARD"},
    };
#if defined(__SANITIZE_ADDRESS__)
    size_t count = 2;
#else
    size_t count = RIG_COUNT_OF(pairs);
#endif
    for (size_t i = 0; i < count; i++)
        expect_conformance(pairs[i][0], pairs[i][1]);
    for (const rig_npu_chip *chip = rig_npu_chips; getenv("SLOW_TESTS") && chip->name; chip++)
        expect_conformance(chip->name, "");
    for (int i = 0; getenv("SLOW_TESTS") && i < RIG_NPU_PIPELINES; i++)
        expect_conformance(i % 2 ? "RK3588" : "RK3576", rig_npu_pipelines[i].name);
}

typedef struct problem {
    int k, n, m;
    float *w, *x, *y;
    bool is_an_expert;
    int n_ignored; // of the first results in each row
} problem;

static problem new_problem(int k, int n, int m) {
    return (problem){k,
                     n,
                     m,
                     present(calloc((size_t)k * n, 4)),
                     present(calloc((size_t)k * m, 4)),
                     present(calloc((size_t)n * m, 4)),
                     false,
                     0};
}

static void free_problem(problem *p) {
    free(p->w);
    free(p->x);
    free(p->y);
}

static void solve(const problem *p) {
    char text[160];
    if (p->is_an_expert)
        snprintf(text, sizeof text,
                 "w = const f32 [%d,%d,1]\nx = input f32 [%d,1,%d]\nids = input i32 [1,%d]\n"
                 "y = matmul_id w x ids\noutput y\n",
                 p->k, p->n, p->k, p->m, p->m);
    else
        snprintf(text, sizeof text,
                 "w = const f32 [%d,%d]\nx = input f32 [%d,%d]\ny = matmul w x\noutput y\n", p->k,
                 p->n, p->k, p->m);
    rig_program *program = npu_program(text);
    expect_ok(rig_program_write(program, "w", p->w, sizeof(float) * p->k * p->n, &last_why));
    expect_ok(rig_program_write(program, "x", p->x, sizeof(float) * p->k * p->m, &last_why));
    expect_ok(rig_program_run(program, &last_why));
    expect_ok(rig_program_read(program, "y", p->y, sizeof(float) * p->n * p->m, &last_why));
    assert_false(program->session->has_given_back);
    free_npu_program(program);
}

static double error_of(const problem *p, const char *pipeline, const float *exact) {
    set_variables("RKNPU_HYBRID=%s OUTRIGGER_RKNPU_SIM=wrap RKNPU_DEVICE=%s", pipeline,
                  strstr(pipeline, "W4A16") ? "RK3576" : "RK3588");
    uint64_t on_npu = counter("weight_operations_on_device");
    solve(p);
    assert_true(counter("weight_operations_on_device") > on_npu);
    double error = 0, size = 0;
    for (int i = 0; i < p->n * p->m; i++) {
        if (i % p->n < p->n_ignored)
            continue;
        error += pow(p->y[i] - exact[i], 2);
        size += pow(exact[i], 2);
    }
    return sqrt(error / size);
}

// For free().
static float *exact_answer(const problem *p) {
    problem copy = *p;
    copy.y = present(malloc(sizeof(float) * p->n * p->m));
    set_variables("RKNPU_HYBRID=CPU_STANDARD");
    solve(&copy);
    return copy.y;
}

// Bailey's polar method.
static float student(uint64_t *seed, float freedom) {
    for (;;) {
        float u = rig_random_float(seed), v = rig_random_float(seed), w = u * u + v * v;
        if (w < 1 && w > 0)
            return u * sqrtf(freedom * (powf(w, -2 / freedom) - 1) / w);
    }
}

// Heavy tails, rows of different sizes, and perhaps six channels 20 to 100 times the rest.
static void draw(problem *p, bool has_outliers, uint64_t *seed) {
    for (int64_t row = 0; row < p->n; row++) {
        float size = expf(0.4F * student(seed, 1000));
        for (int64_t i = 0; i < p->k; i++)
            p->w[row * p->k + i] = size * student(seed, 5);
    }
    for (int i = 0; i < p->k * p->m; i++)
        p->x[i] = student(seed, 8);
    for (int i = 0; has_outliers && i < 6; i++) {
        int64_t channel = rig_random_below(seed, p->k);
        float factor = 60 + 40 * rig_random_float(seed);
        for (int64_t row = 0; row < p->m; row++)
            p->x[row * p->k + channel] *= factor;
    }
}

TEST(rotated_pipelines_meet_their_stated_errors_on_heavy_tailed_data) {
    enum { N_DRAWS = 3 };
    static const char *const names[] = {"W8A8_HADAMARD", "W4A8_HADAMARD", "W4A4_HADAMARD"};
    static const double limits[] = {0.015, 0.125, 0.17};
    static const int lengths[] = {2560, 2560, 4096, 8960};
    uint64_t seed = 1;
    for (size_t set = 0; set < RIG_COUNT_OF(lengths); set++) {
        problem p = new_problem(lengths[set], 768, 64);
        double errors[3] = {0};
        for (int i = 0; i < N_DRAWS; i++) {
            draw(&p, set > 0, &seed);
            float *exact = exact_answer(&p);
            for (int j = 0; j < 3; j++)
                errors[j] += error_of(&p, names[j], exact) / N_DRAWS;
            free(exact);
        }
        free_problem(&p);
        for (int j = 0; j < 3; j++) {
            print_message("K %d%s, %s: %.2f%%\n", lengths[set], set ? " with outliers" : "",
                          names[j], 100 * errors[j]);
            assert_true(errors[j] <= limits[j]);
        }
    }
}

// Each gives the factors for one channel's weights and for its activations.
TEST(one_massive_channel_does_not_spoil_the_rest) {
    static const float factors[][2] = {{0, 3000}, {1e-3F, 3000}, {1, 3000},
                                       {1000, 0}, {1000, 1e-3F}, {1000, 1}};
    problem p = new_problem(2048, 768, 16);
    uint64_t seed = 7;
    for (size_t i = 0; i < RIG_COUNT_OF(factors); i++) {
        draw(&p, false, &seed);
        for (int64_t row = 0; row < p.n; row++)
            p.w[row * p.k + 77] *= factors[i][0];
        for (int64_t row = 0; row < p.m; row++)
            p.x[row * p.k + 77] *= factors[i][1];
        float *exact = exact_answer(&p);
        assert_true(error_of(&p, "W8A8_HADAMARD", exact) <= 0.015);
        assert_true(error_of(&p, "W4A8_HADAMARD", exact) <= 0.125);
        free(exact);
    }
    free_problem(&p);
}

// As at a model's first token: the activation meets one huge weight, whose result would hide the
// error in all the rest. The other weights of its column are small, which no gain can know.
TEST(a_massive_activation_on_a_huge_weight_leaves_the_other_results_right) {
    problem p = new_problem(1536, 256, 4);
    p.n_ignored = 1;
    uint64_t seed = 8;
    for (int is_an_expert = 0; is_an_expert < 2; is_an_expert++) {
        draw(&p, false, &seed);
        p.is_an_expert = is_an_expert;
        for (int64_t row = 0; row < p.n; row++)
            p.w[row * p.k + 900] = row == 0 ? 40 : p.w[row * p.k + 900] / 100;
        p.x[900] = 3000;
        float *exact = exact_answer(&p);
        assert_true(error_of(&p, "W8A8_HADAMARD", exact) <= 0.015);
        assert_true(error_of(&p, "W4A8_HADAMARD", exact) <= 0.125);
        assert_true(error_of(&p, "W4A16_HADAMARD", exact) <= 0.125);
        free(exact);
    }
    free_problem(&p);
}

// As in GPT-2's output matrix. Two such channels cancel here, so that they hide no error.
TEST(massive_activations_on_weights_that_all_rows_share_cost_nothing) {
    problem p = new_problem(768, 256, 4);
    uint64_t seed = 9;
    draw(&p, false, &seed);
    for (int64_t row = 0; row < p.n; row++)
        for (int64_t i = 0; i < p.k; i++)
            p.w[row * p.k + i] =
                i < 2 ? 0.5F + p.w[row * p.k + i] / 1000 : p.w[row * p.k + i] + (float)(i % 3 - 1);
    for (int64_t row = 0; row < p.m; row++) {
        p.x[row * p.k] = 500;
        p.x[row * p.k + 1] = -500;
    }
    float *exact = exact_answer(&p);
    assert_true(error_of(&p, "W8A8_HADAMARD", exact) <= 0.015);
    free(exact);
    free_problem(&p);
}

static void attend(const float *q, const float *k, const float *v, float *y) {
    enum { SIZE = sizeof(float) * 64 * 64 };
    set_variables(" ");
    rig_program *program =
        npu_program("q = input f32 [64,64]\nk = state f32 [64,64]\nv = state f32 [64,64]\n"
                    "y = attention q k v scale=0.125\noutput y\n");
    uint64_t attentions = counter("npu_attentions");
    expect_ok(rig_program_write(program, "q", q, SIZE, &last_why));
    expect_ok(rig_program_write(program, "k", k, SIZE, &last_why));
    expect_ok(rig_program_write(program, "v", v, SIZE, &last_why));
    expect_ok(rig_program_run(program, &last_why));
    expect_ok(rig_program_read(program, "y", y, SIZE, &last_why));
    assert_int_equal(counter("npu_attentions"), attentions + 1);
    free_npu_program(program);
}

// Scaling a channel of q up and of k down changes nothing, and scaling one of v changes only its
// own.
TEST(a_massive_channel_in_attention_does_not_spoil_the_rest) {
    static float q[64 * 64], k[64 * 64], v[64 * 64], plain[64 * 64], y[64 * 64];
    uint64_t seed = 10;
    for (int i = 0; i < 64 * 64; i++) {
        q[i] = student(&seed, 8);
        k[i] = student(&seed, 8);
        v[i] = student(&seed, 8);
    }
    attend(q, k, v, plain);
    for (int i = 5; i < 64 * 64; i += 64) {
        q[i] *= 3000;
        k[i] /= 3000;
        v[i] *= 3000;
    }
    attend(q, k, v, y);
    for (int i = 0; i < 64 * 64; i++)
        assert_true(fabsf((i % 64 == 5 ? y[i] / 3000 : y[i]) - plain[i]) < 0.01F);
}

TEST(int16_sums_cannot_overflow_even_when_rows_are_parallel) {
    problem p = new_problem(8192, 64, 1);
    uint64_t seed = 2, overflows = counter("sim_overflows");
    for (int is_constant = 0; is_constant < 2; is_constant++) {
        for (int i = 0; i < p.k * p.n; i++)
            p.w[i] = p.x[i % p.k] = is_constant ? 1 : i < p.k ? student(&seed, 1000) : p.w[i - p.k];
        for (int i = p.k * p.n / 2; i < p.k * p.n; i++) // or the mean row would take it all
            p.w[i] = -p.w[i];
        float *exact = exact_answer(&p);
        for (int i = 0; i < RIG_NPU_PIPELINES; i++)
            assert_true(error_of(&p, rig_npu_pipelines[i].name, exact) < 0.05);
        free(exact);
    }
    free_problem(&p);
    assert_int_equal(counter("sim_overflows"), overflows);
}

TEST(values_beyond_the_range_of_f16_are_scaled_into_it) {
    problem p = new_problem(64, 32, 2);
    uint64_t seed = 3;
    for (int is_tiny = 0; is_tiny < 2; is_tiny++) {
        for (int i = 0; i < p.k * p.n; i++)
            p.w[i] = p.x[i % (p.k * p.m)] = (is_tiny ? 1e-9F : 1e9F) * rig_random_float(&seed);
        float *exact = exact_answer(&p);
        assert_true(error_of(&p, "W16A16_STANDARD", exact) < 1e-3);
        assert_true(error_of(&p, "W16A16_HADAMARD", exact) < 1e-3);
        free(exact);
    }
    free_problem(&p);
}

TEST(a_nan_spoils_its_own_row_and_no_other) {
    problem p = new_problem(64, 32, 3);
    uint64_t seed = 4;
    draw(&p, false, &seed);
    memset(p.x + 2 * (size_t)p.k, 0, p.k * sizeof(float));
    p.x[5] = NAN;
    for (int i = 0; i < RIG_NPU_PIPELINES; i++) {
        set_variables("RKNPU_HYBRID=%s", rig_npu_pipelines[i].name);
        solve(&p);
        for (int j = 0; j < p.n; j++)
            assert_true(isnan(p.y[j]) && isfinite(p.y[p.n + j]) && p.y[2 * p.n + j] == 0);
    }
    free_problem(&p);
}

TEST(rotation_keeps_products_and_pads_little) {
    uint64_t seed = 5;
    for (int length = 1; length < 40000; length += 1 + length / 3) {
        int64_t padded = rig_npu_rotatable_length(length);
        assert_true(padded >= length && (length < 384 || padded < 1.09 * length));
        float *a = present(calloc(4 * padded, sizeof(float))), *b = a + 2 * padded;
        double before = 0, after = 0;
        for (int i = 0; i < length; i++) {
            a[i] = rig_random_float(&seed);
            b[i] = a[i] + rig_random_float(&seed) / 2;
            before += a[i] * b[i];
        }
        rig_npu_rotation *rotation = present(rig_npu_rotation_new((int)padded, 7));
        const float *x = rig_npu_rotate(rotation, a, a + padded);
        const float *y = rig_npu_rotate(rotation, b, b + padded);
        for (int i = 0; i < padded; i++)
            after += x[i] * y[i];
        assert_true(fabs(after - before) < 1e-5 * (1 + fabs(before)));
        free(rotation);
        free(a);
    }
}

static uint64_t hash_of_results(const char *pipeline, const char *cores, int n_threads) {
    set_variables("RKNPU_HYBRID=%s RKNPU_CORES=%s", pipeline, cores);
    rig_program *program = npu_program("x = input f32 [8448,40]\n"
                                       "w = const q4_0 [8448,224]\n"
                                       "k = state f16 [32,600,7]\n"
                                       "p = matmul w x\n"
                                       "q = view p f32 [32,40,7] strides=[4,896,128]\n"
                                       "y = attention q k k scale=0.01\n"
                                       "output y\n");
    rig_program_set_threads(program, n_threads);
    uint64_t seed = 6, hash = 0, attentions = counter("npu_attentions");
    static uint32_t bytes[8448 * 40];
    for (int i = 0; i < 3; i++) {
        const rig_value *value = program->graph->values[i];
        rig_fill_sample(program->graph, value, 1, &seed, bytes);
        expect_ok(rig_program_write(program, value->whole->name, bytes, value->size, &last_why));
    }
    expect_ok(rig_program_run(program, &last_why));
    expect_ok(rig_program_read(program, "y", bytes, sizeof(float) * 224 * 40, &last_why));
    free_npu_program(program);
    assert_int_equal(counter("npu_attentions"), attentions + 1);
    for (int i = 0; i < 224 * 40; i++)
        hash = rig_mix(hash, bytes[i]);
    return hash;
}

TEST(results_depend_on_neither_the_run_nor_the_cores_nor_the_threads) {
    static const char *const others[] = {"0-2", "0,2", "1"};
    uint64_t last = 0;
    for (int i = 0; i < RIG_W4A16_ROTATED; i++) {
        uint64_t hash = hash_of_results(rig_npu_pipelines[i].name, "0-2", 1);
        for (int j = 0; j < 3; j++)
            assert_int_equal(hash_of_results(rig_npu_pipelines[i].name, others[j], 1 + j), hash);
        assert_int_not_equal(hash, last);
        last = hash;
    }
}

TEST(an_infinity_or_nan_in_the_cache_reaches_only_the_queries_that_see_it) {
    set_variables("OUTRIGGER_PLACE=all");
    rig_device *device = device_named("rknpu-sim");
    uint64_t attentions = counter("npu_attentions");
    int n_runs = expect_hidden_cells_to_be_ignored(device, 32, RIG_TYPE_F32, "") +
                 expect_hidden_cells_to_be_ignored(device, 32, RIG_TYPE_F32, "softcap=2");
    assert_int_equal(counter("npu_attentions"), attentions + n_runs);
}
