// What every GPU driver is held to.
#include "drivers/gpu/checks.h"

#include "diagnostics/conformance/compare.h"
#include "diagnostics/conformance/random_graph.h"
#include "diagnostics/conformance/samples.h"
#include "diagnostics/conformance/suite.h"
#include "gpu/runtime/program.h"
#include "gpu/schedules/blocks.h"
#include "support/hidden_cells.h"
#include "support/scarcity.h"
#include "util/util.h"

#include <math.h>

// Compiling for a software device is slow, so `make test` takes every so many cases, from a place
// that depends on the clamp.
static uint64_t case_number, sample_step;

static bool accept_a_sample(void *device, const rig_node *node, rig_offer *offer, rig_why *why) {
    return case_number % sample_step == 0 ? rig_gpu_accept(device, node, offer, why)
                                          : rig_decline(why, "it is not in the sample");
}

static bool is_declined_by_design(const rig_outcome *outcome) {
    char name[16];
    return strcmp(outcome->family, "casts") == 0 &&
           sscanf(outcome->graph, "x = input %15s", name) == 1 &&
           !rig_can_read_as_stored(rig_type_named(name));
}

static void expect_sampled_to_pass(void *n_passed, const rig_outcome *outcome) {
    if (case_number++ % sample_step != 0)
        return;
    if (outcome->verdict != (is_declined_by_design(outcome) ? RIG_DECLINED : RIG_PASSED))
        fail_msg("%s\n%s", outcome->why, outcome->graph);
    *(int *)n_passed += outcome->verdict == RIG_PASSED;
}

static rig_device *sampling_device(void) {
    static rig_driver sampling;
    sampling = *tested_gpu()->driver;
    sampling.accept = accept_a_sample;
    return device_for(&sampling);
}

static void expect_sample_to_pass(rig_device *device) {
    case_number = limits_of(device)->class;
    sample_step = strcmp(device->name, "opencl") == 0 ? 31 : 11; // PoCL's compiler is slower still
    int n_passed = 0;
    expect_ok(rig_run_conformance(device, expect_sampled_to_pass, &n_passed, &last_why));
    assert_true(n_passed >= 668 / (int)sample_step);
}

TEST(a_sample_of_conformance_passes) {
    expect_sample_to_pass(sampling_device());
}

// No clamp gives these.
TEST(a_discrete_gpus_tiles_pass_a_sample_of_conformance) {
    rig_device *device = sampling_device();
    limits_of(device)->class = RIG_GPU_DESKTOP;
    expect_sample_to_pass(device);
}

TEST(random_graphs_agree_with_ref) {
    rig_device *device = tested_gpu(), *ref = device_named("ref");
    uint64_t n_before = counter("dispatches");
    for (uint64_t seed = 1; seed <= 40; seed++) {
        char *text = present(rig_random_graph(seed, seed % 2 ? 3 : 23));
        rig_graph *graph;
        rig_program *tested, *trusted;
        expect_ok(rig_graph_parse(text, &graph, &last_why));
        expect_ok(rig_program_compile(device, graph, &tested, &last_why));
        expect_ok(rig_program_compile_with(ref, graph, &rig_literal_options, &trusted, &last_why));
        if (rig_compare_programs(tested, trusted, RIG_AS_F16, 1, &(uint64_t){seed}, &last_why) !=
            RIG_OK)
            fail_msg("%s\n%s", last_why.text, text);
        rig_program_free(tested);
        rig_program_free(trusted);
        rig_graph_free(graph);
        free(text);
    }
    assert_true(counter("dispatches") > n_before + 200);
}

TEST(it_splits_a_weight_that_is_larger_than_a_binding) {
    rig_device *device = tested_gpu();
    limits_of(device)->binding_size = 32 << 10;
    rig_program *program = on_device(device, "w = const q4_k [512,300]\n"
                                             "experts = const q4_k [256,150,3]\n"
                                             "x = input f32 [512]\n"
                                             "ids = input i32 [2]\n"
                                             "halves = reshape x [256,2]\n"
                                             "y = matmul w x\n"
                                             "z = matmul_id experts halves ids\n"
                                             "output y\noutput z\n");
    expect_matches_reference(program, RIG_AS_F16);
    rig_choices choices = {0};
    rig_gpu_describe(device->state, node_named(program, "y"), &choices);
    expect_text(choices.layout.text, "in 3 parts");
    expect_text(choices.kernel.text, "matrix-vector");
}

// The limit is that of Mesa 22's lavapipe, for which attention is cut into more shares.
TEST(it_keeps_long_work_within_a_limit_on_loops) {
    rig_device *device = tested_gpu();
    limits_of(device)->loop_steps = 65535;
    uint64_t n_before = counter("dispatches");
    expect_matches_reference(on_device(device, "q = input f32 [8,1,8]\n"
                                               "k = state f16 [8,50000,8]\n"
                                               "y = attention q k k\n"
                                               "output y\n"),
                             RIG_AS_F16);
    assert_int_equal(counter("dispatches"), n_before + 2);
}

// The snapshots are all the last launch's, and the state reaches it through the other two.
TEST(it_takes_a_very_long_recurrence_in_stretches) {
    rig_device *device = tested_gpu();
    uint64_t n_before = counter("dispatches");
    expect_matches_reference(on_device(device, "q = input f32 [20,1,4101]\n"
                                               "v = input f32 [3,2,4101]\n"
                                               "x = input f32 [20,2,4101]\n"
                                               "gate = mul x 0.001, add %0 0.999\n"
                                               "s = state f32 [120,1,7]\n"
                                               "y, s = recurrence q q v gate s kind=gla\n"
                                               "output y\n"),
                             RIG_AS_F32);
    assert_int_equal(counter("dispatches"), n_before + 4);
}

TEST(it_cuts_a_launch_that_has_too_many_groups) {
    rig_device *device = tested_gpu();
    limits_of(device)->dispatch_groups = 3;
    uint64_t n_before = counter("dispatches");
    expect_matches_reference(on_device(device, "x = input f32 [50,10]\ny = norm x\noutput y\n"),
                             RIG_AS_F32);
    assert_int_equal(counter("dispatches"), n_before + 4);
}

TEST(it_gives_the_same_results_a_stretch_at_a_time) {
    rig_program *program = on_device(tested_gpu(), "x = input f32 [50,400]\na = norm x eps=1e-5\n"
                                                   "y = softmax a\noutput y\n");
    expect_matches_reference(program, RIG_AS_F32);
    ((rig_gpu_program *)program->plan->steps[0].program)->pace = 1e9;
    uint64_t n_before = counter("recordings");
    float x[400][50] = {{0}}, y[400][50];
    expect_ok(rig_program_write(program, "x", x, sizeof x, &last_why));
    expect_ok(rig_program_run(program, &last_why));
    expect_ok(rig_program_read(program, "y", y, sizeof y, &last_why));
    assert_true(counter("recordings") >= n_before + 2);
    for (int row = 0; row < 400; row++)
        assert_true(fabsf(y[row][row % 50] - 0.02F) < 1e-7F);
}

TEST(it_gives_a_plan_of_several_regions_one_metadata_buffer) {
    uint64_t n_before = counter("metadata_buffers");
    rig_program *program = compiled(tested_gpu(), "x = input f32 [5000]\n"
                                                  "a = neg x\n"
                                                  "order = argsort a\n"
                                                  "column = reshape a [1,5000]\n"
                                                  "y = gather column order\n"
                                                  "output y\n");
    expect_text(plan_text(program), "cpu: rows are 5000 long, and the GPU sorts at most 4096");
    assert_int_equal(program->plan->n_steps, 3);
    expect_matches_reference(program, RIG_EXACT);
    assert_int_equal(counter("metadata_buffers"), n_before + 1);
}

TEST(it_reports_an_index_that_is_out_of_range) {
    static const char *const nodes[] = {"y = gather t ids\noutput y\n",
                                        "y = copy x into t rows ids\n",
                                        "e = reshape t [8,1,4]\ny = matmul_id e x ids\noutput y\n",
                                        "c = view t f32 [8,2]\ny = reorder t ids into c\n",
                                        "y = attention x t t - - ids\noutput y\n"};
    rig_device *device = tested_gpu();
    for (size_t i = 0; i < RIG_COUNT_OF(nodes); i++) {
        char text[256];
        snprintf(text, sizeof text,
                 "t = state f32 [8,4]\nx = input f32 [8,2]\nids = input i32 [2]\n%s", nodes[i]);
        rig_program *program = on_device(device, text);
        expect_ok(rig_program_write(program, "ids", (int32_t[]){1, 4}, 8, &last_why));
        assert_int_equal(rig_program_run(program, &last_why), RIG_INVALID);
        expect_text(last_why.text, "y was given an index that is out of range");
        expect_ok(rig_program_write(program, "ids", (int32_t[]){1, 3}, 8, &last_why));
        expect_ok(rig_program_run(program, &last_why));
    }
}

// Sums pass 65,504 because of the activations, then because of the weights. The last are so small
// that F16 cannot hold their products at all.
TEST(products_beyond_the_range_of_f16_are_right) {
    static const float sizes[][2] = {{1, 3e5F}, {6e4F, 50}, {1e-4F, 1e-6F}};
    rig_device *device = tested_gpu(), *ref = device_named("ref");
    assert_true(limits_of(device)->features & RIG_GPU_HALF_ARITHMETIC);
    for (size_t i = 0; i < RIG_COUNT_OF(sizes); i++) {
        char text[512];
        snprintf(text, sizeof text,
                 "w = const f16 [200,24]\nflat = const f16 [200,24]\nq = const q8_0 [64,24]\n"
                 "some = input f32 [200,9]\nflat_some = input f32 [200,9]\n"
                 "x = mul some %g\nlevel = mul flat_some %g\n"
                 "part = view x f32 [64,9] strides=[4,800]\n"
                 "y = matmul w x f16_sums=1\nz = matmul flat level f16_sums=1\n"
                 "b = matmul q part\n"
                 "output y\noutput z\noutput b\n",
                 sizes[i][1], sizes[i][1]);
        rig_program *tested = on_device(device, text), *trusted;
        expect_ok(rig_program_compile_with(ref, tested->graph, &rig_literal_options, &trusted,
                                           &last_why));
        rig_status status = rig_compare_programs(tested, trusted, RIG_AS_INT8, sizes[i][0],
                                                 &(uint64_t){i}, &last_why);
        rig_program_free(trusted);
        expect_ok(status);
        rig_choices choices = {0};
        rig_gpu_describe(device->state, node_named(tested, "z"), &choices);
        expect_text(choices.precision.text, "F16 products");
    }
}

enum { LENGTH = 64, N_ROWS = 8, N_TOKENS = 6 };

static void expect_accurate_product(rig_device *device, float w[N_ROWS][LENGTH],
                                    float x[N_TOKENS][LENGTH]) {
    rig_program *program = on_device(device, "w = const f16 [64,8]\nx = input f32 [64,6]\n"
                                             "y = matmul w x f16_sums=1\noutput y\n");
    uint16_t halves[N_ROWS * LENGTH];
    float y[N_TOKENS][N_ROWS];
    rig_quantize(RIG_TYPE_F16, w[0], halves, RIG_COUNT_OF(halves));
    rig_dequantize(RIG_TYPE_F16, halves, w[0], RIG_COUNT_OF(halves));
    expect_ok(rig_program_write(program, "w", halves, sizeof halves, &last_why));
    expect_ok(rig_program_write(program, "x", x, N_TOKENS * sizeof *x, &last_why));
    expect_ok(rig_program_run(program, &last_why));
    expect_ok(rig_program_read(program, "y", y, sizeof y, &last_why));
    double squared_error = 0, squared_result = 0;
    for (int i = 0; i < N_TOKENS * N_ROWS; i++) {
        double exact = 0;
        for (int column = 0; column < LENGTH; column++)
            exact += (double)w[i % N_ROWS][column] * x[i / N_ROWS][column];
        squared_error += pow(y[i / N_ROWS][i % N_ROWS] - exact, 2);
        squared_result += exact * exact;
    }
    assert_true(sqrt(squared_error / squared_result) < 0x1p-11);
    rig_choices choices = {0};
    rig_gpu_describe(device->state, node_named(program, "y"), &choices);
    expect_text(choices.precision.text, "F16 products");
}

// Each side has an outlier that the other ignores, so the products which count underflow.
TEST(products_beyond_the_precision_of_f16_are_redone) {
    rig_device *device = tested_gpu();
    float w[N_ROWS][LENGTH], x[N_TOKENS][LENGTH];
    uint64_t seed = 1;
    for (int i = 0; i < N_ROWS * LENGTH; i++) {
        int row = i / LENGTH, column = i % LENGTH;
        w[row][column] = column == 5 ? 6e4F : column == 7 ? 0 : 1e-3F * rig_random_float(&seed);
        x[row % N_TOKENS][column] = column == 7 ? 1e5F : column == 5 ? 0 : rig_random_float(&seed);
    }
    expect_accurate_product(device, w, x);
}

TEST(products_beyond_f16_are_the_default_and_what_a_declared_precision_gets) {
    static const char *const declarations[] = {"", "f16_sums=1 precise=1", "f16_sums=1 bits=32"};
    rig_device *device = tested_gpu();
    for (size_t i = 0; i < RIG_COUNT_OF(declarations); i++) {
        char text[128];
        snprintf(text, sizeof text,
                 "w = const f16 [64,8]\nx = input f32 [64,6]\ny = matmul w x %s\noutput y\n",
                 declarations[i]);
        expect_matches_reference(on_device(device, text), 1e-12);
    }
}

TEST(it_keeps_one_sequences_overflow_from_the_others) {
    rig_device *device = tested_gpu();
    expect_hidden_cells_to_be_ignored(device, 1, RIG_TYPE_F32, "");
    expect_hidden_cells_to_be_ignored(device, 11, RIG_TYPE_F32, "");
}

// Under a watching_loader.c that miscompiles them. A softmax is none the worse, and passes its
// test.
TEST(miscompiled_rows_are_still_right) {
    expect_matches_reference(compiled(tested_gpu(), "x = input f32 [300,2]\na = norm x kind=layer\n"
                                                    "b = softmax x\noutput a\noutput b\n"),
                             RIG_AS_F32);
    assert_true(counter("dispatches") == 1 && counter("self_tests") == 3);
}

// A server's clients may each give an adapter a scale of their own.
TEST(it_needs_no_new_kernel_for_a_new_number) {
    rig_device *device = tested_gpu();
    uint64_t n_before = counter("pipelines");
    for (int i = 1; i <= 3; i++) {
        char text[128];
        snprintf(text, sizeof text,
                 "x = input f32 [40]\ny = mul x %d.5, add %%0 -2, max %%1 -%d, min %%2 0.25, "
                 "sub %%3 %d\noutput y\n",
                 i, 2 + i, i);
        expect_matches_reference(on_device(device, text), RIG_AS_F32);
    }
    assert_int_equal(counter("pipelines"), n_before + 1);
}

TEST(opening_without_memory_says_so_and_leaks_nothing) {
    int n_held = resources_held();
    for (int nth = 1, has_refused = true; has_refused; nth++) {
        rig_device *device;
        start_scarcity(nth, false);
        rig_status status = rig_device_open(getenv("OUTRIGGER_DEVICE"), &device, &last_why);
        has_refused = end_scarcity();
        if (status != RIG_OK)
            expect_text(last_why.text, "memory");
        rig_device_close(device);
        assert_int_equal(resources_held(), n_held);
    }
}

// Counts a run in which a call failed, but which succeeded by binding again.
static rig_status open_and_run(const rig_graph *graph, int *n_recovered) {
    rig_device *device;
    rig_program *program;
    RIG_TRY(rig_device_open(getenv("OUTRIGGER_DEVICE"), &device, &last_why));
    rig_status status = rig_program_compile(device, graph, &program, &last_why);
    float y[8];
    if (status == RIG_OK)
        status = rig_program_run(program, &last_why);
    if (status == RIG_OK)
        status = rig_program_read(program, "y", y, sizeof y, &last_why);
    bool has_call_failed = !getenv("FAILING_CALL");
    *n_recovered += has_call_failed && status == RIG_OK;
    if (program && has_call_failed)
        expect_matches_reference(program, RIG_AS_F32);
    rig_program_free(program);
    rig_device_close(device);
    return status;
}

// Under a watching_loader.c.
TEST(any_call_that_fails_gives_a_status_and_the_next_run_is_right) {
    const rig_graph *graph =
        parsed("w = const q8_0 [32,8]\nx = input f32 [32]\ny = matmul w x\noutput y\n");
    setenv("OUTRIGGER_LIMITS", "minimum", 1);
    int n_failures = 0, n_recovered = 0;
    for (int call = 1; !getenv("FAILING_CALL"); call++) {
        char number[16];
        snprintf(number, sizeof number, "%d", call);
        setenv("FAILING_CALL", number, 1);
        rig_status status = open_and_run(graph, &n_recovered);
        assert_true(status == RIG_OK || status == RIG_NO_MEMORY);
        n_failures += status != RIG_OK;
    }
    assert_true(n_failures > 0 && n_recovered > 0 && n_failures + n_recovered > 30);
}
