#include "drivers/drivers.h"
#include "engine/evaluate.h"
#include "runtime/execute.h"
#include "support/mock_driver.h"
#include "support/testing.h"

// Runs a graph of x = [2] and y, with the two numbers in its text, and gives y.
static float run_with(rig_program *program, const char *format, float first, float second) {
    char text[256];
    snprintf(text, sizeof text, format, first, second);
    rig_graph *graph = parsed(text);
    for (int i = 0; i < graph->n_values; i++)
        graph->values[i]->memory = program->graph->values[i]->memory;
    float value = 2;
    expect_ok(rig_program_write(program, "x", &value, sizeof value, &last_why));
    expect_ok(rig_plan_for(program->session, graph, 0, &program->plan, &last_why));
    expect_ok(rig_plan_execute(program->plan, program->session, &last_why));
    expect_ok(rig_program_read(program, "y", &value, sizeof value, &last_why));
    return value;
}

static rig_program *compiled_with(rig_device *device, const char *format, float first,
                                  float second) {
    char text[256];
    snprintf(text, sizeof text, format, first, second);
    return compiled(device, text);
}

static const char normed[] =
    "x = input f32 [1]\nn = norm x kind=rms eps=%g\ny = mul n %g\noutput y\n";

TEST(parameters_and_numbers_follow_their_nodes_through_fusion) {
    rig_program *program = compiled_with(device_named("cpu"), normed, 1, 1);
    assert_int_equal(kernel_count(program), 1);
    assert_float_equal(run_with(program, normed, 12, 3), 1.5, 1e-6);
    assert_float_equal(run_with(program, normed, 60, -8), -2, 1e-6);
    assert_int_equal(program->session->n_plans, 1);
}

TEST(nodes_that_were_merged_part_when_their_numbers_do) {
    static const char text[] =
        "x = input f32 [1]\na = mul x %g\nb = mul x %g\ny = sub a b, add %%0 a\noutput y\n";
    rig_program *program = compiled_with(device_named("cpu"), text, 1, 1);
    assert_true(run_with(program, text, 5, 5) == 10);
    assert_int_equal(program->session->n_plans, 1);
    assert_true(run_with(program, text, 5, 1) == 18);
    assert_true(run_with(program, text, 1, 5) == -6);
    assert_int_equal(program->session->n_plans, 2);
}

TEST(a_scalar_that_a_pass_has_calculated_with_needs_a_new_plan) {
    static const char gated[] =
        "x = input f32 [1]\ng = glu x x kind=limited fn=relu limit=%g\ny = mul g %g\noutput y\n";
    rig_program *program = compiled_with(device_named("cpu"), gated, 1, 1);
    assert_float_equal(run_with(program, gated, 1, 3), 3, 1e-6);
    assert_int_equal(program->session->n_plans, 1);
    assert_float_equal(run_with(program, gated, 1.5F, 3), 6.75, 1e-6);
    assert_int_equal(program->session->n_plans, 2);
}

static float prepared_number;

static rig_status keep_number(void *device, const rig_region *region, void **out_program,
                              rig_why *why) {
    (void)device, (void)why;
    const rig_node *node = region->nodes[region->n_nodes - 1];
    for (int i = 0; i < node->n_terms; i++)
        if (node->terms[i].kind == RIG_TERM_NUMBER)
            prepared_number = node->terms[i].number;
    *out_program = NULL;
    return RIG_OK;
}

TEST(a_driver_that_reads_scalars_as_it_prepares_is_prepared_again) {
    static rig_driver driver;
    driver = rig_ref_driver;
    driver.prepare = keep_number;
    rig_program *program = compiled_with(device_for(&driver), normed, 1, 1);
    run_with(program, normed, 1, 7);
    assert_true(prepared_number == 7);
    assert_int_equal(program->session->n_plans, 1);
}
