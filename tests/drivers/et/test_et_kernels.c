// Sorts, recurrent layers and images on et-sim, in the shapes that conformance does not reach.
#include "simulator.h"
#include "util/util.h"

#include <math.h>

// ---- Sorts ------------------------------------------------------------------------------------

TEST(any_card_sorts_long_rows_by_merging_runs) {
    static const struct {
        int length, n_kept, n_commands;
    } sizes[] = {{512, 8, 1}, {513, 513, 3}, {4100, 4100, 4}, {4097, 1, 4}, {5000, 100, 4}};
    rig_device *device = simulator("0x15");
    for (size_t i = 0; i < RIG_COUNT_OF(sizes); i++) {
        char text[128];
        snprintf(text, sizeof text,
                 "x = input bf16 [%d,2]\ny = argsort x descending=1 shape=[%d,2]\noutput y\n",
                 sizes[i].length, sizes[i].n_kept);
        assert_int_equal(commands_of(run_whole(device, text, 0))->list.count, sizes[i].n_commands);
    }
}

TEST(a_sort_reads_and_stores_with_any_strides) {
    run_whole(simulator("0x15"),
              "x = input f32 [3,700]\nh = relu x\nt = permute h [1,0]\ns = state i32 [3,9]\n"
              "u = permute s [1,0]\ny = argsort t descending=1 shape=[9,3] into u\n"
              "z = neg x into h\noutput h\n",
              0);
}

TEST(any_card_sorts_subnormals_and_puts_nan_last) {
    const float x[] = {NAN, 0, 2e-40F, -INFINITY, -0.0F, 1e-40F, -NAN, INFINITY, -1e-40F, 0};
    const int32_t rising[] = {3, 8, 1, 4, 9, 5, 2, 7, 0, 6},
                  falling[] = {7, 2, 5, 1, 4, 9, 8, 3, 0, 6};
    int32_t found[RIG_COUNT_OF(x)];
    rig_program *program = compiled(simulator("1"), "x = input f32 [10]\nup = argsort x\n"
                                                    "down = argsort x descending=1\n"
                                                    "output up\noutput down\n");
    expect_ok(rig_program_write(program, "x", x, sizeof x, &last_why));
    assert_int_equal(count_in_a_run(program, "et_commands"), 2);
    expect_ok(rig_program_read(program, "up", found, sizeof found, &last_why));
    assert_memory_equal(found, rising, sizeof found);
    expect_ok(rig_program_read(program, "down", found, sizeof found, &last_why));
    assert_memory_equal(found, falling, sizeof found);
}

// ---- Attention to a list of cells -------------------------------------------------------------

TEST(chosen_cells_may_be_quantised_and_in_several_caches) {
    run_whole(simulator("0x15"),
              "q = input f32 [32,3,4,4]\nk = state q8_0 [32,50,2,2]\nv = state f16 [20,50,1]\n"
              "mask = input f16 [24,5,2]\ncells = input i32 [24,4]\n"
              "y = attention q k v mask - cells scale=0.2 max_bias=4 then mul _ 2\noutput y\n",
              1e-11);
}

TEST(a_negative_cell_is_left_out) {
    rig_program *program = compiled(simulator("1"), "q = input f32 [1]\nk = input f32 [1,3]\n"
                                                    "cells = input i32 [4]\n"
                                                    "y = attention q k k - - cells\noutput y\n");
    const float k[] = {NAN, 3, 5};
    const int32_t cells[] = {-7, 2, -1, 1};
    float y = 0;
    expect_ok(rig_program_write(program, "q", &y, sizeof y, &last_why));
    expect_ok(rig_program_write(program, "k", k, sizeof k, &last_why));
    expect_ok(rig_program_write(program, "cells", cells, sizeof cells, &last_why));
    assert_int_equal(count_in_a_run(program, "et_launches"), 1);
    expect_ok(rig_program_read(program, "y", &y, sizeof y, &last_why));
    assert_true(y == 4);
}

// ---- Recurrent layers -------------------------------------------------------------------------

// Two layers of two sequences on the same caches, so that each state is stored and then read again.
static const char *recurrent_layers(int n_keys, int n_tokens, int n_snapshots) {
    static char text[4096];
    int width = 2 * n_keys, size = n_keys * width;
    int at = snprintf(text, sizeof text,
                      "x0 = input f32 [%d,%d,2]\nw = const f32 [4,%d]\nids = input i32 [2]\n"
                      "taps = state f32 [3,%d,2]\ncache = state f32 [%d,3,%d]\n"
                      "table = view cache f32 [%d,3]\ncells = view cache f32 [%d,2] offset=%d\n"
                      "s = view cache f32 [%d,2,%d] strides=[4,%d,%d] offset=%d\n",
                      width, n_tokens, width, width, size, n_snapshots, size, size, 4 * size, size,
                      n_snapshots, 4 * size, 12 * size, 4 * size);
    for (int i = 0; i < 2; i++) {
        char layer[1024];
        snprintf(layer, sizeof layer,
                 "r# = reorder table ids into cells\nt# = permute x# [1,0,2]\n"
                 "c#, taps = ssm_conv t# w taps then silu _\nv# = reshape c# [%d,2,%d,2]\n"
                 "k# = norm v# kind=l2 eps=1e-6\nm# = reduce v# kind=mean\n"
                 "g# = abs m#, neg %%0\na# = sigmoid m#\n"
                 "y#, s = recurrence k# k# v# g# s a# kind=delta then add _ v#\n"
                 "f# = reshape y# [%d,%d,2]\nx%d = add f# x#\n",
                 n_keys, n_tokens, width, n_tokens, i + 1);
        for (char *mark; (mark = strchr(layer, '#'));)
            *mark = (char)('0' + i);
        at += snprintf(text + at, sizeof text - at, "%s", layer);
    }
    snprintf(text + at, sizeof text - at, "output x2\n");
    return text;
}

TEST(any_card_runs_recurrent_layers_that_reuse_memory_in_one_launch) {
    static const int sizes[][3] = {{64, 1, 1}, {21, 19, 3}, {40, 2, 2}};
    rig_device *device = simulator("0x15");
    for (size_t i = 0; i < RIG_COUNT_OF(sizes); i++)
        run_whole(device, recurrent_layers(sizes[i][0], sizes[i][1], sizes[i][2]), 1e-10);
}

TEST(a_recurrence_takes_more_keys_than_the_registers_and_more_tokens_than_a_tile) {
    rig_device *device = simulator("0x15");
    run_whole(device, recurrent_layers(171, 3, 2), 1e-10);
    run_whole(device, recurrent_layers(8, 1100, 2), 1e-10);
}

TEST(tokens_that_share_a_line_with_the_result_are_copied_first) {
    rig_program *program = run_whole(simulator("1"),
                                     "all = state f32 [10]\nk = view all f32 [5]\n"
                                     "out = view all f32 [5] offset=20\ns = state f32 [25]\n"
                                     "y, s = recurrence k k k k s kind=gla into out\n",
                                     1e-12);
    assert_int_equal(commands_of(program)->list.count, 4 + 1);
}

static uint64_t bytes_moved_by(rig_program *program, int32_t id) {
    expect_ok(rig_program_write(program, "ids", &id, sizeof id, &last_why));
    return count_in_a_run(program, "et_memory_bytes");
}

TEST(a_reorder_touches_only_rows_that_move_and_reports_a_bad_id) {
    enum { ROW_SIZE = 4 << 18 };
    rig_program *program = compiled(simulator("1"), "cache = state f32 [262144,2]\n"
                                                    "ids = input i32 [1]\n"
                                                    "first = view cache f32 [262144]\n"
                                                    "y = reorder cache ids into first\n");
    assert_true(bytes_moved_by(program, 0) < ROW_SIZE / 16);
    assert_true(bytes_moved_by(program, 1) >= 2 * (uint64_t)ROW_SIZE);
    expect_ok(rig_program_write(program, "ids", &(int32_t){2}, sizeof(int32_t), &last_why));
    assert_int_equal(rig_program_run(program, &last_why), RIG_INVALID);
    expect_text(last_why.text, "y was given an index that is out of range");
}

// One layer of Qwen3.5-0.8B.
TEST(the_delta_rule_spreads_over_every_hart) {
    static const struct {
        int n_tokens;
        double most_each; // instructions for an element of state and a token
    } sizes[] = {{1, 10}, {16, 2}};
    for (size_t i = 0; i < RIG_COUNT_OF(sizes); i++) {
        int n_tokens = sizes[i].n_tokens;
        char text[256];
        snprintf(text, sizeof text,
                 "k = input f32 [128,16,%d]\ng = input f32 [1,16,%d]\ns = state f32 [262144]\n"
                 "y, s = recurrence k k k g s g kind=delta\noutput y\n",
                 n_tokens, n_tokens);
        rig_program *program = compiled(simulator(""), text);
        uint64_t total = count_in_a_run(program, "et_instructions");
        uint64_t longest = count_in_a_run(program, "et_longest_path");
        double each = (double)total / 262144 / n_tokens;
        print_message("%d tokens: %.3g instructions each\n", n_tokens, each);
        assert_true(each > 0 && each <= sizes[i].most_each);
        assert_true(longest <= total / 2000);
    }
}

// ---- Images -----------------------------------------------------------------------------------

TEST(only_a_convolution_of_many_filters_takes_the_tensor_unit) {
    rig_device *device = simulator("0x15");
    rig_program *grouped = run_whole(device,
                                     "w = const f16 [3,3,2,15]\nx = input f32 [20,9,6,2]\n"
                                     "y = conv w x width=3 height=3 pad0=1\noutput y\n",
                                     1e-12);
    assert_true(count_in_a_run(grouped, "et_tensor_operations") > 0);
    rig_program *depthwise = run_whole(device,
                                       "w = const f16 [3,3,1,6]\nx = input f32 [20,9,6,2]\n"
                                       "y = conv w x width=3 height=3 pad0=1\noutput y\n",
                                       1e-12);
    assert_int_equal(count_in_a_run(depthwise, "et_tensor_operations"), 0);
    assert_int_equal(count_in_a_run(depthwise, "et_commands"), 1);
}

// Nearly every tap is in the padding, which the reference skips.
TEST(a_large_image_is_unfolded_in_bands) {
    rig_program *program =
        run_whole(simulator("0x15"),
                  "w = const f32 [64,64,1,3]\nx = input f32 [5,7]\n"
                  "y = conv w x width=64 height=64 stride1=2 pad0=50 pad1=54\noutput y\n",
                  1e-12);
    assert_int_equal(commands_of(program)->list.count, 1 + 2 * 2);
}

TEST(any_card_runs_image_layers_that_reuse_memory_in_one_launch) {
    run_whole(simulator("0x15"),
              "x = input f32 [37,21,4]\nw = const f16 [3,3,4,12]\nd = const f32 [3,3,1,12]\n"
              "bias = const f32 [1,1,12]\nu = const f32 [1,1,6,8]\n"
              "a = conv w x width=3 height=3 pad0=1 pad1=1 then add _ bias, relu %0\n"
              "b = conv d a width=3 height=3 pad0=1 pad1=1 then add _ a\n"
              "c = pool b kind=max width=2 height=2 stride0=2 stride1=2\n"
              "e = resize c kind=linear shape=[37,21,12]\n"
              "f = pool e kind=mean_inside width=3 height=3 pad0=1 pad1=1 then add _ b\n"
              "y = conv u f\noutput y\n",
              1e-11);
}

TEST(windows_wider_than_a_harts_buffer_are_taken_in_parts) {
    run_whole(simulator("1"),
              "x = input f16 [9000,2]\nw = const f32 [1500]\n"
              "a = pool x kind=mean width=5000 stride0=1500 pad0=700\n"
              "b = pool x kind=max width=3 dilation0=3000 stride0=7 pad0=100\n"
              "c = conv w x width=1500 dilation0=2 stride0=300\n"
              "d = resize x kind=antialiased shape=[40,3]\ne = resize x kind=cubic shape=[3,1]\n"
              "output a\noutput b\noutput c\noutput d\noutput e\n",
              1e-10);
}
