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
