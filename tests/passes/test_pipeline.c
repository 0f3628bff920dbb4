#include "support/mock_driver.h"
#include "support/testing.h"

static const char text[] = "x = input f32 [8,2]\nn = norm x eps=1\ny = neg n\noutput y\n";

static rig_status compile_with_edit(rig_pass_edit edit, rig_program **out_program) {
    static rig_pass_edit edits[2];
    edits[0] = edit;
    rig_device *device = device_for(mock_driver((mock_habits){.pass_edits = edits}));
    return rig_program_compile(device, parsed(text), out_program, &last_why);
}

TEST(a_driver_can_leave_a_pass_out) {
    rig_program *program;
    expect_ok(compile_with_edit((rig_pass_edit){.name = "fuse"}, &program));
    assert_int_equal(node_count(program), 2);
    rig_program_free(program);
    assert_int_equal(compile_with_edit((rig_pass_edit){.name = "place"}, &program), RIG_INVALID);
}

static void halve_eps(void *device, const rig_region *graph) {
    (void)device;
    assert_int_equal(graph->n_nodes, 2);
    graph->nodes[0]->params.norm.eps /= 2;
}

TEST(a_driver_can_add_a_pass) {
    rig_program *program;
    expect_ok(compile_with_edit((rig_pass_edit){"halve", halve_eps, "fuse"}, &program));
    expect_text(plan_text(program), "eps=0.5");
    rig_program_free(program);
}

static void break_graph(void *device, const rig_region *graph) {
    (void)device;
    graph->nodes[0]->op = RIG_OP_REDUCE;
}

TEST(a_fault_names_the_pass_that_made_it) {
    rig_program *program;
    assert_int_equal(compile_with_edit((rig_pass_edit){"vandal", break_graph, "place"}, &program),
                     RIG_INVALID);
    expect_text(last_why.text, "after the vandal pass: n: ");
}
