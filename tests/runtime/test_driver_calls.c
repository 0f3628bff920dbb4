// When a driver's optional entries are called.
#include "drivers/drivers.h"
#include "support/testing.h"

static int n_prepared, n_bound, n_released, n_packed, n_freed;

static bool ask_for_layout(void *device, const rig_node *node, rig_offer *offer, rig_why *why) {
    (void)device, (void)why;
    offer->layout = node->op == RIG_OP_MATMUL ? 7 : 0;
    return true;
}

static rig_status pack(void *device, rig_context *context, const rig_node *node, uint32_t layout,
                       void **out_packed, rig_why *why) {
    (void)device, (void)context, (void)node, (void)why;
    assert_int_equal(layout, 7);
    n_packed++;
    *out_packed = &n_packed;
    return RIG_OK;
}

static void free_packed(void *packed) {
    n_freed += packed == &n_packed;
}

static rig_status prepare(void *device, const rig_region *region, void **out_program,
                          rig_why *why) {
    (void)device, (void)region, (void)why;
    n_prepared++;
    *out_program = &n_prepared;
    return RIG_OK;
}

static rig_status bind(void *device, const rig_region *region, void *program, rig_why *why) {
    (void)device, (void)why;
    n_bound += program == &n_prepared && region->nodes[0]->packed == &n_packed &&
               region->nodes[0]->packed_layout == 7;
    return RIG_OK;
}

static void release(void *device, void *program) {
    (void)device;
    n_released += program == &n_prepared;
}

TEST(a_weight_is_packed_once_for_all_its_nodes_and_again_when_rewritten) {
    static rig_driver driver;
    driver = rig_cpu_driver;
    driver.accept = ask_for_layout;
    driver.pack = pack;
    driver.free_packed = free_packed;
    driver.prepare = prepare;
    driver.bind = bind;
    driver.release = release;
    const rig_graph *graph = parsed(
        "x = input f32 [2]\nw = const f32 [2,2]\nh = matmul w x\ny = matmul w h\noutput y\n");
    rig_program *program;
    expect_ok(rig_program_compile(device_for(&driver), graph, &program, &last_why));
    expect_ok(rig_program_run(program, &last_why));
    int n_bound_at_first = n_bound;
    expect_ok(rig_program_write(program, "x", (float[2]){1}, 8, &last_why));
    expect_ok(rig_program_run(program, &last_why));
    assert_true(n_packed == 1 && n_freed == 0 && n_bound == n_bound_at_first && n_bound > 0);

    expect_ok(rig_program_write(program, "w", (float[4]){1}, 16, &last_why));
    expect_ok(rig_program_run(program, &last_why));
    assert_true(n_packed == 2 && n_freed == 1 && n_bound == n_bound_at_first + 1);
    rig_program_free(program);
    assert_true(n_freed == 2 && n_prepared == 1 && n_released == 1);
}
