// What a driver may call: the expression interpreter and the unpackers.
#include "diagnostics/conformance/agreement.h"
#include "drivers/drivers.h"
#include "support/testing.h"

static const rig_services *given;
static int n_epilogues;
static bool withholds_values;

static rig_status open_device(const rig_services *services, int index, void **out_device,
                              rig_device_info *info, rig_why *why) {
    given = services;
    return rig_cpu_driver.open(services, index, out_device, info, why);
}

// Step 1 of a REDUCE that sums packed rows of floats, into the workspace.
static rig_status run(void *device, const rig_region *region, void *program, rig_context *context,
                      rig_why *why) {
    (void)device, (void)program;
    assert_int_equal(region->n_nodes, 1);
    const rig_node *node = region->nodes[0];
    const rig_tensor *x = node->src[0];
    float *sums = present(context->workspace(context, sizeof(float) * rig_elements(node->result)));
    memset(sums, 0, sizeof(float) * rig_elements(node->result));
    for (int64_t i = 0; i < rig_elements(x); i++)
        sums[i / x->shape[0]] += ((const float *)x->host)[i];
    n_epilogues++;
    return context->epilogue(context, node, withholds_values ? NULL : sums, why);
}

static rig_device *summing_device(void) {
    static rig_driver driver;
    driver = rig_cpu_driver;
    driver.name = "summer";
    driver.open = open_device;
    driver.run = run;
    n_epilogues = 0;
    withholds_values = false;
    return device_for(&driver);
}

TEST(the_epilogue_reads_values_from_the_workspace_and_reshapes_them) {
    rig_program *program =
        compiled(summing_device(), "x = input f32 [3,5000,2,2]\nb = input f32 [1,1,2]\n"
                                   "y = reduce x kind=sum then mul b 2, add %0 _, tanh %1 "
                                   "as f16 [100,200]\noutput y\n");
    rig_program_set_threads(program, 2);
    expect_matches_reference(program, RIG_AS_F16);
    assert_int_equal(n_epilogues, 1);
}

TEST(the_epilogue_scatters_and_refuses_a_bad_index) {
    rig_program *program =
        compiled(summing_device(), "x = input f32 [2,2]\nat = input i32 [2]\nc = state f32 [1,3]\n"
                                   "y = reduce x kind=sum then neg _ into c rows at\n");
    float stored[3] = {9, 9, 9};
    expect_ok(rig_program_write(program, "c", stored, sizeof stored, &last_why));
    expect_ok(rig_program_write(program, "x", (float[]){1, 2, 3, 4}, 16, &last_why));
    expect_ok(rig_program_write(program, "at", (int32_t[]){2, 0}, 8, &last_why));
    expect_ok(rig_program_run(program, &last_why));
    expect_ok(rig_program_read(program, "c", stored, sizeof stored, &last_why));
    assert_true(stored[0] == -7 && stored[1] == 9 && stored[2] == -3 && n_epilogues == 1);

    expect_ok(rig_program_write(program, "at", (int32_t[]){3, 0}, 8, &last_why));
    assert_int_equal(rig_program_run(program, &last_why), RIG_INVALID);
    expect_text(last_why.text, "y was given an index that is out of range");
}

TEST(the_epilogue_of_an_op_needs_its_values) {
    rig_program *program =
        compiled(summing_device(), "x = input f32 [2,2]\ny = reduce x kind=sum\noutput y\n");
    withholds_values = true;
    assert_int_equal(rig_program_run(program, &last_why), RIG_INVALID);
    expect_text(last_why.text, "the epilogue of y needs its op's result");
}

TEST(a_driver_can_unpack_and_dequantize_a_block) {
    summing_device();
    // A scale of 0.5 and an offset of 1, then codes of 3 for the first 16 and 10 for the rest.
    _Alignas(2) uint8_t block[20] = {0x00, 0x38, 0x00, 0x3c};
    memset(block + 4, 0xa3, 16);
    assert_int_equal(given->format(RIG_TYPE_Q4_1)->block_size, sizeof block);
    rig_unpacked sub;
    given->unpack(RIG_TYPE_Q4_1, block, 16, &sub);
    assert_true(sub.levels[15] == 10 && sub.scale == 0.5F && sub.offset == 1);
    float weights[32];
    given->dequantize(RIG_TYPE_Q4_1, block, weights, 32);
    assert_true(weights[0] == 2.5F && weights[31] == 6);
}
