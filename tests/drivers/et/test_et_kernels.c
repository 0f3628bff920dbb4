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
