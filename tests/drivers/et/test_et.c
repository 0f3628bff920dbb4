// The driver, on et-sim. Every run there is also a test that the cache checker finds nothing.
#include "diagnostics/conformance/suite.h"
#include "formats/formats.h"
#include "simulator.h"
#include "support/hidden_cells.h"
#include "util/half.h"
#include "util/util.h"

// ---- Results ----------------------------------------------------------------------------------

static void tally(void *data, const rig_outcome *outcome) {
    ((int *)data)[outcome->verdict]++;
    if (outcome->verdict == RIG_FAILED)
        print_error("%s%s\n", outcome->graph, outcome->why);
}

TEST(conformance_holds_on_any_shires) {
    static const char *const masks[] = {"ffffffff", "80000000", "0x40100206"};
    for (size_t i = 0; i < RIG_COUNT_OF(masks); i++) {
        int counts[RIG_VERDICT_COUNT] = {0};
        expect_ok(rig_run_conformance(simulator(masks[i]), tally, counts, &last_why));
        assert_int_equal(counts[RIG_FAILED], 0);
        assert_true(counts[RIG_PASSED] >= 380);
    }
}

// Values share memory from layer to layer, so every kind of read is later overwritten.
static const char *layers(int width, int n_tokens) {
    static char text[8192];
    int at = snprintf(text, sizeof text,
                      "x0 = input f32 [%d,%d]\nmask = input f16 [%d,%d]\n"
                      "at = input i32 [%d]\n",
                      width, n_tokens, n_tokens, n_tokens, n_tokens);
    for (int i = 0; i < 3; i++) {
        char layer[1024];
        snprintf(layer, sizeof layer,
                 "w# = const f16 [%d,%d]\nb# = const f32 [%d]\n"
                 "n# = norm x# kind=layer eps=1e-5\np# = matmul w# n#\n"
                 "h# = reshape p# [%d,2,%d]\nr# = rope h# at kind=halves dims=8 ratio=0.5\n"
                 "q# = permute r# [0,2,1]\nk# = copy q# as f16\nv# = permute h# [0,2,1]\n"
                 "a# = attention q# k# v# mask scale=0.002\nf# = reshape a# [%d,%d]\n"
                 "g# = gelu f#, add %%0 b#\nx%d = add g# x#\n",
                 width, width, width, width / 2, n_tokens, width, n_tokens, i + 1);
        for (char *mark; (mark = strchr(layer, '#'));)
            *mark = (char)('0' + i);
        at += snprintf(text + at, sizeof text - at, "%s", layer);
    }
    snprintf(text + at, sizeof text - at, "output x3\n");
    return text;
}

TEST(any_card_runs_layers_that_reuse_memory_in_one_launch) {
    static const int sizes[][2] = {{128, 1}, {70, 1}, {128, 20}, {70, 19}, {96, 3}};
    rig_device *device = simulator("0x15");
    for (size_t i = 0; i < RIG_COUNT_OF(sizes); i++) {
        uint64_t before = counter("et_launches");
        rig_program *program = run_whole(device, layers(sizes[i][0], sizes[i][1]), 1e-6);
        assert_int_equal(counter("et_launches") - before, 1);
        assert_int_equal(commands_of(program)->list.n_shires > 1, sizes[i][1] > 16);
    }
}

TEST(one_token_of_a_wide_model_is_shared_among_shires) {
    rig_program *program = run_whole(simulator("0x15"), layers(512, 1), 1e-6);
    assert_true(commands_of(program)->list.n_shires > 1);
}

TEST(a_cast_into_short_rows_reads_nothing_past_its_source) {
    run_whole(
        simulator("1"),
        "x = input f32 [48]\nall = state f16 [4,16]\nsome = view all f16 [3,16] strides=[2,8]\n"
        "y = copy x into some\n",
        0);
}

TEST(a_batch_of_several_uneven_bands_is_evicted_band_by_band) {
    run_whole(simulator(""), layers(64, 141), 1e-6);
}

TEST(rows_longer_than_a_harts_buffer_are_taken_in_parts) {
    run_whole(simulator("1"),
              "x = state f32 [5003,3]\nmask = input f16 [5003,3]\n"
              "n = norm x kind=layer eps=1e-5\nm = reduce x kind=max\n"
              "s = softmax x mask scale=3 into x\noutput n\noutput m\n",
              1e-10);
}

TEST(many_queries_are_taken_in_batches) {
    rig_program *program = run_whole(simulator(""),
                                     "q = input f32 [8,150,8]\nk = input f16 [8,4100]\n"
                                     "mask = input f16 [4100,150]\n"
                                     "y = attention q k k mask scale=0.4\noutput y\n",
                                     1e-9);
    assert_int_equal(count_in_a_run(program, "et_commands"), 1 + 2 * 3);
}

// One query takes the vector unit, and several the tensor unit.
TEST(any_card_keeps_an_infinity_or_nan_in_the_cache_from_queries_that_do_not_see_it) {
    rig_device *device = simulator("1");
    expect_hidden_cells_to_be_ignored(device, 1, RIG_TYPE_F32, "");
    expect_hidden_cells_to_be_ignored(device, 3, RIG_TYPE_F32, "");
    expect_hidden_cells_to_be_ignored(device, 20, RIG_TYPE_F32, "softcap=2");
}

TEST(every_f16_survives_being_widened_and_narrowed) {
    enum { COUNT = 1 << 16 };
    static uint16_t halves[COUNT], narrowed[COUNT];
    static float widened[COUNT], between[COUNT];
    rig_program *program = compiled(simulator(""), "h = input f16 [65536]\nf = input f32 [65536]\n"
                                                   "wide = copy h as f32\nnarrow = copy f as f16\n"
                                                   "output wide\noutput narrow\n");
    for (int i = 0; i < COUNT; i++) {
        halves[i] = (uint16_t)i;
        between[i] = (rig_from_f16(i) + rig_from_f16(i + (i % 3 != 0))) / 2;
    }
    expect_ok(rig_program_write(program, "h", halves, sizeof halves, &last_why));
    expect_ok(rig_program_write(program, "f", between, sizeof between, &last_why));
    assert_int_equal(count_in_a_run(program, "et_commands"), 2);
    expect_ok(rig_program_read(program, "wide", widened, sizeof widened, &last_why));
    expect_ok(rig_program_read(program, "narrow", narrowed, sizeof narrowed, &last_why));
    for (int i = 0; i < COUNT; i++) {
        float wanted = rig_from_f16(i);
        assert_true(isnan(wanted) ? isnan(widened[i])
                                  : rig_float_bits(wanted) == rig_float_bits(widened[i]));
        assert_true(isnan(between[i]) ? isnan(rig_from_f16(narrowed[i]))
                                      : narrowed[i] == rig_to_f16(between[i]));
    }
}

// ---- Synchronisation --------------------------------------------------------------------------

TEST(only_dependencies_get_barriers_and_evictions) {
    rig_device *device = simulator("");
    const char *inputs =
        "x = input f32 [256,32]\nw = const q8_0 [256,256]\nu = const f16 [256,256]\n";
    char text[256];
    snprintf(text, sizeof text, "%sy = matmul w x\nz = matmul u x\noutput y\noutput z\n", inputs);
    rig_program *apart = run_whole(device, text, 1e-9);
    assert_int_equal(count_in_a_run(apart, "et_barriers"), 0);
    assert_int_equal(count_in_a_run(apart, "et_evictions"), 0);
    snprintf(text, sizeof text, "%sy = matmul w x\nz = matmul u y\noutput z\n", inputs);
    assert_int_equal(count_in_a_run(run_whole(device, text, 1e-9), "et_barriers"), 1);
}

// Runs a program whose commands have been tampered with.
static rig_status run_changed(rig_program *program) {
    commands_of(program)->is_current = false;
    return rig_program_run(program, &last_why);
}

static const char overwriting[] = "s = state f32 [512,64]\n"
                                  "t = permute s [1,0]\n"
                                  "before = reduce s kind=sum\n"
                                  "shifted = add t 1 into t\n"
                                  "y = gelu s\n"
                                  "after = reduce y kind=sum\n"
                                  "output before\noutput after\n";

TEST(the_checker_catches_an_eviction_removed_from_a_plan) {
    rig_program *program = run_whole(simulator(""), overwriting, 1e-9);
    rig_et_entry *entries = commands_of(program)->list.entries;
    et_operand *read = &entries[0].command->src[0], *written = &entries[2].command->dst;
    assert_true(read->caching == ET_EVICTED && written->caching == ET_EVICTED);

    read->caching = ET_KEPT;
    assert_int_equal(run_changed(program), RIG_DEVICE_ERROR);
    expect_text(last_why.text, "through a stale copy");
    read->caching = ET_EVICTED;
    written->caching = ET_KEPT;
    assert_int_equal(run_changed(program), RIG_DEVICE_ERROR);
    expect_text(last_why.text, "has written and not evicted");
    written->caching = ET_EVICTED;
    expect_ok(run_changed(program));
}

TEST(a_plan_is_uploaded_once_and_follows_the_staging_memory) {
    rig_device *device = simulator("");
    rig_program *small = run_whole(device, layers(70, 5), 1e-6);
    assert_int_equal(count_in_a_run(small, "et_command_bytes"), 0);
    run_whole(device, layers(70, 90), 1e-6);
    assert_true(count_in_a_run(small, "et_command_bytes") > 0);
    expect_matches_reference(small, 1e-6);
}

// ---- Bad input --------------------------------------------------------------------------------

static void expect_bad_index(rig_device *device, const char *text, const void *index, size_t size) {
    rig_program *program = compiled(device, text);
    expect_ok(rig_program_write(program, "at", index, size, &last_why));
    assert_int_equal(rig_program_run(program, &last_why), RIG_INVALID);
    expect_text(last_why.text, "y was given an index that is out of range");
    expect_ok(rig_program_write(program, "at", &(int64_t){0}, size, &last_why));
    assert_int_equal(count_in_a_run(program, "et_launches"), 1);
}

TEST(any_card_names_the_node_with_an_index_out_of_range) {
    rig_device *device = simulator("1");
    expect_bad_index(device,
                     "t = input f32 [8,3]\nat = input i32 [1]\ny = gather t at\n"
                     "z = reduce y kind=sum\noutput z\n",
                     &(int32_t){3}, 4);
    expect_bad_index(device,
                     "x = input f32 [8]\nat = input i64 [1]\ns = state f16 [8,3]\n"
                     "y = copy x into s rows at\n",
                     &(int64_t){INT64_C(1) << 32}, 8);
}

TEST(a_declined_node_has_its_reason) {
    rig_program *program =
        compiled(simulator(""), "w = input q4_k [256,4]\nx = input f32 [256]\ny = matmul w x\n"
                                "long = input f32 [4096,1,1]\nat = input i32 [1]\n"
                                "r = rope long at dims=8 ratio=0.5\noutput y\noutput r\n");
    expect_text(plan_text(program), "w is q4_k, so needs to be a constant");
    expect_text(plan_text(program), "the rows of long are 4096 long, need to be at most 2048");
}

TEST(a_mask_needs_shires_that_exist) {
    static const char *const masks[] = {"0", "0x100000000", "-1", "all", "3 4"};
    simulator(" 0X3 ");
    for (size_t i = 0; i < RIG_COUNT_OF(masks); i++) {
        rig_device *device;
        setenv("OUTRIGGER_ET_SHIRES", masks[i], 1);
        assert_int_equal(rig_device_open("et-sim", &device, &last_why), RIG_INVALID);
        expect_text(last_why.text, "needs a hexadecimal mask");
    }
}

// Packed beside 60000, the small weights would stay subnormal, and the chip would read zeros.
TEST(small_f16_weights_survive_beside_a_huge_one) {
    rig_program *program = compiled(simulator("1"), "w = const f16 [32]\nx = input f32 [32]\n"
                                                    "y = matmul w x\noutput y\n");
    assert_int_equal(node_named(program, "y")->notes->place, RIG_ON_DEVICE);
    uint16_t w[32];
    float x[32], y;
    for (int i = 0; i < 32; i++) {
        w[i] = rig_to_f16(i == 0 ? 60000 : 0x1p-20F);
        x[i] = i == 0 ? 0 : 1;
    }
    expect_ok(rig_program_write(program, "w", w, sizeof w, &last_why));
    expect_ok(rig_program_write(program, "x", x, sizeof x, &last_why));
    expect_ok(rig_program_run(program, &last_why));
    expect_ok(rig_program_read(program, "y", &y, sizeof y, &last_why));
    assert_true(y == 31 * 0x1p-20F);
}

// ---- Instruction counts -----------------------------------------------------------------------

// On one shire and with set-up, as the counts for llama.cpp's own ET backend were taken.
static void expect_at_most(double limit, const char *name, const char *text, double n_units) {
    rig_program *program = run_whole(simulator("1"), text, 1e-9);
    double each = (double)count_in_a_run(program, "et_instructions") / n_units;
    print_message("%s: %.4g instructions each\n", name, each);
    assert_true(each > 0 && each <= limit);
}

TEST(vision_kernels_take_fewer_instructions_than_upstreams) {
    expect_at_most(2.49, "NORM",
                   "x = input f32 [768,64]\ny = norm x kind=layer eps=1e-6\noutput y\n", 768 * 64);
    expect_at_most(0.6 * 3.07, "GELU", "x = input f32 [3072,16]\ny = gelu x\noutput y\n",
                   3072 * 16);
    expect_at_most(0.2 * 23.6, "IM2COL",
                   "x = input f32 [128,128,3]\n"
                   "y = unfold x width=16 height=16 stride0=16 stride1=16 as f16\noutput y\n",
                   128 * 128 * 3);
}

static void expect_matmuls_within(double limit, int n_tokens) {
    for (rig_type type = RIG_TYPE_F32; type < RIG_TYPE_COUNT; type++) {
        if (rig_is_integer(type))
            continue;
        char name[32], text[128];
        snprintf(name, sizeof name, "%s by %d", rig_formats[type]->name, n_tokens);
        snprintf(text, sizeof text,
                 "w = const %s [768,64]\nx = input f32 [768,%d]\ny = matmul w x\noutput y\n",
                 rig_formats[type]->name, n_tokens);
        uint64_t before = counter("et_tensor_operations");
        expect_at_most(limit, name, text, 768.0 * 64 * n_tokens);
        assert_int_equal(counter("et_tensor_operations") > before, n_tokens > 1);
    }
}

TEST(batches_run_on_the_tensor_unit) {
    expect_matmuls_within(0.1, 64);
}

TEST(single_rows_do_not_run_on_the_tensor_unit) {
    expect_matmuls_within(1.6, 1);
}
