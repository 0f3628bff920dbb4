// Tests of the vulkan driver's own memory.
#include "support/testing.h"
#include "util/util.h"

TEST(vulkan_keeps_many_blocks_in_few_allocations) {
    rig_device *device = device_named("vulkan");
    uint64_t n_before = counter("allocations");
    static void *blocks[5000];
    for (size_t i = 0; i < RIG_COUNT_OF(blocks); i++)
        expect_ok(rig_device_alloc(device, 1000, &blocks[i], &last_why));
    assert_in_range(counter("allocations") - n_before, 1, 5);
    for (size_t i = 0; i < RIG_COUNT_OF(blocks); i++)
        rig_device_free(device, blocks[i]);
    assert_int_equal(rig_device_alloc(device, (size_t)1 << 40, blocks, &last_why), RIG_NO_MEMORY);
}

// From the second run on, the result is fetched along with the run.
TEST(vulkan_never_gives_a_result_that_it_fetched_before_a_change) {
    setenv("OUTRIGGER_LIMITS", "minimum", 1);
    rig_device *device = device_named("vulkan");
    unsetenv("OUTRIGGER_LIMITS");
    rig_program *program = compiled(device, "y = state f32 [4]\nnext = add y 1 into y\n");
    float y[4] = {0};
    expect_ok(rig_program_write(program, "y", y, sizeof y, &last_why));
    for (int run = 1; run <= 3; run++) {
        uint64_t n_before = counter("waits");
        expect_ok(rig_program_run(program, &last_why));
        expect_ok(rig_program_read(program, "y", y, sizeof y, &last_why));
        assert_true(y[3] == (float)run);
        assert_true(run == 1 || counter("waits") == n_before + 1);
    }
    const rig_address address = node_named(program, "next")->dst->device;
    expect_ok(rig_program_run(program, &last_why));
    expect_ok(rig_device_copy(device, true, address, (float[]){7, 7, 7, 7}, sizeof y, &last_why));
    expect_ok(rig_device_copy(device, false, address, y, sizeof y, &last_why));
    assert_true(y[3] == 7);
}

TEST(vulkan_stages_transfers_in_order_whatever_their_size) {
    enum { SIZE = 40 << 20 };
    setenv("OUTRIGGER_LIMITS", "minimum", 1);
    rig_device *device = device_named("vulkan");
    unsetenv("OUTRIGGER_LIMITS");
    static unsigned char sent[SIZE], received[SIZE];
    for (size_t i = 0; i < SIZE; i++)
        sent[i] = (unsigned char)rig_mix(1, i);
    void *block;
    expect_ok(rig_device_alloc(device, SIZE, &block, &last_why));
    expect_ok(rig_device_copy(device, true, (rig_address){block, 0}, sent, SIZE, &last_why));
    for (size_t i = 0; i < 100; i++) { // apart at first, and then overlapping
        size_t offset = i < 50 ? 7 * i : i;
        expect_ok(rig_device_copy(device, true, (rig_address){block, offset},
                                  memset(sent + offset, (int)i, 3), 3, &last_why));
    }
    expect_ok(rig_device_copy(device, false, (rig_address){block, 0}, received, SIZE, &last_why));
    assert_true(memcmp(sent, received, SIZE) == 0 && counter("bytes_staged") >= 2 * (uint64_t)SIZE);
    rig_device_free(device, block);
}
