// Graphs that must be right whether or not CLBlast, a texture or some kernel can be had.
#include "drivers/gpu/checks.h"

// Prints how often the library was called, for tests/e2e/test_opencl.py to judge.
static void expect_right(const char *text) {
    uint64_t n_before = counter("clblast_calls");
    rig_program *program = on_device(tested_gpu(), text);
    expect_matches_reference(program, RIG_AS_F32);
    printf("calls: %d\n%s", (int)(counter("clblast_calls") - n_before), plan_text(program));
}

TEST(clblast_takes_a_matmul_and_leaves_its_expression) {
    expect_right("w = const f32 [70,45]\nx = input f32 [70,33]\nb = const f32 [45]\n"
                 "p = matmul w x\ny = add p b\noutput y\n");
}

TEST(clblast_takes_views_batches_and_halves) {
    expect_right("w = const f16 [40,9,2]\n"
                 "wide = input f32 [50,7,4,2]\n"
                 "x = view wide f32 [40,6,4,2] strides=[4,200,1400,5600] offset=212\n"
                 "y = matmul w x\noutput y\n");
}

TEST(large_products_are_right) {
    expect_right("w = const f32 [512,512]\nx = input f32 [512,512]\ny = matmul w x\noutput y\n");
}

TEST(refused_textures_do_no_harm) {
    expect_right("w = const f32 [1,1,4,4]\nx = input f32 [34,1,4]\ny = conv w x\noutput y\n"
                 "q = const q8_0 [64,8]\nv = input f32 [64]\nz = matmul q v\noutput z\n");
}

// The state would show it if the first node were run twice.
TEST(stubborn_devices_still_give_the_right_answer) {
    rig_program *program = compiled(tested_gpu(), "total = state f32 [64]\n"
                                                  "x = input f32 [64]\n"
                                                  "q = const q8_0 [64,8]\n"
                                                  "more = add total x into total\n"
                                                  "z = matmul q total precise=1\n"
                                                  "output z\n");
    expect_matches_reference(program, RIG_AS_F32);
    printf("%s", plan_text(program));
}

TEST(clblast_is_cut_for_the_watchdog) {
    rig_device *device = tested_gpu();
    limits_of(device)->dispatch_groups = 1;
    uint64_t n_before = counter("clblast_calls");
    expect_matches_reference(
        on_device(device,
                  "w = const f32 [8,9]\nx = input f32 [8,1100]\ny = matmul w x\noutput y\n"),
        RIG_AS_F32);
    printf("calls: %d\n", (int)(counter("clblast_calls") - n_before));
}
