#include "diagnostics/conformance/agreement.h"
#include "support/mock_driver.h"
#include "support/testing.h"

static const char two_layers[] = "x = input f32 [256,64]\n"
                                 "w = const f32 [256,256]\n"
                                 "a = matmul w x\n"
                                 "n = norm a\n"
                                 "y = matmul w n\n"
                                 "output y\n";

static bool accept_matmuls(const rig_node *node, rig_offer *offer, rig_why *why) {
    offer->seconds = 1e-6;
    return node->op == RIG_OP_MATMUL || rig_decline(why, "only matmuls run here");
}

static bool prefer_matmuls(const rig_node *node, rig_offer *offer, rig_why *why) {
    (void)why;
    offer->seconds = node->op == RIG_OP_MATMUL ? 1e-6 : 20e-6;
    return true;
}

static rig_program *placed(mock_habits habits) {
    rig_program *program = compiled(device_for(mock_driver(habits)), two_layers);
    expect_matches_reference(program, RIG_AS_F32);
    return program;
}

TEST(a_declined_node_goes_to_the_cpu_with_the_devices_reason) {
    rig_program *program = placed((mock_habits){.accept = accept_matmuls});
    assert_int_equal(program->plan->n_steps, 3);
    assert_int_equal(node_named(program, "y")->notes->place, RIG_ON_DEVICE);
    expect_text(plan_text(program), "# cpu: only matmuls run here");
}

TEST(a_slow_node_leaves_the_device_when_that_is_free) {
    assert_int_equal(node_named(placed((mock_habits){.accept = prefer_matmuls}), "n")->notes->place,
                     RIG_ON_CPU);
}

TEST(a_slow_node_stays_when_leaving_costs_more) {
    rig_program *program = placed((mock_habits){.accept = prefer_matmuls, .launch_seconds = 40e-6});
    assert_int_equal(program->plan->n_steps, 1);
    assert_int_equal(node_named(program, "n")->notes->place, RIG_ON_DEVICE);
    expect_text(plan_text(program), "changing sides for it would cost more");
}

TEST(a_slow_bus_keeps_everything_on_the_cpu) {
    rig_program *program =
        placed((mock_habits){.accept = prefer_matmuls, .seconds_per_byte = 1e-8});
    assert_int_equal(program->plan->n_steps, 1);
    assert_int_equal(program->plan->steps[0].place, RIG_ON_CPU);
}
