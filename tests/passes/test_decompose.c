#include "diagnostics/conformance/cases.h"
#include "diagnostics/conformance/suite.h"
#include "support/mock_driver.h"
#include "support/testing.h"

static bool decline_rowwise(const rig_node *node, rig_offer *offer, rig_why *why) {
    (void)offer;
    return (node->op != RIG_OP_NORM && node->op != RIG_OP_SOFTMAX) ||
           rig_decline(why, "only maps and reductions");
}

static rig_device *asking_device(void) {
    return device_for(mock_driver((mock_habits){.accept = decline_rowwise, .decomposes = true}));
}

TEST(a_gate_becomes_part_of_its_matmul) {
    rig_program *program =
        checked("x = input f32 [8,3]\nw = const f32 [8,5]\nup = input f32 [5,3]\n"
                "gate = matmul w x\ny = glu gate up kind=shifted alpha=1.7 limit=0.5\noutput y\n");
    assert_int_equal(node_count(program), 1);
}

TEST(norms_and_softmaxes_stay_whole_unless_the_device_asks) {
    static const char text[] =
        "x = input f32 [9,3]\nn = norm x kind=layer\ny = softmax n\noutput y\n";
    assert_int_equal(node_count(checked(text)), 2);
    rig_program *program = compiled(asking_device(), text);
    assert_int_equal(program->plan->n_steps, 1);
    assert_int_equal(node_named(program, "y")->op, RIG_OP_MAP);
    expect_matches_reference(program, RIG_AS_F32);
}

static void count_rowwise(void *data, const rig_outcome *outcome) {
    if (outcome->verdict == RIG_FAILED)
        fail_msg("%s\n%s", outcome->why, outcome->graph);
    bool is_rowwise = strcmp(outcome->family, "norm") == 0 ||
                      strcmp(outcome->family, "softmax") == 0 ||
                      strcmp(outcome->family, "extreme values") == 0;
    *(int *)data += is_rowwise && outcome->verdict == RIG_PASSED;
}

TEST(the_pieces_pass_conformance) {
    int n_passed = 0;
    expect_ok(rig_run_conformance(asking_device(), count_rowwise, &n_passed, &last_why));
    assert_int_equal(n_passed, 42); // all but the four with ALiBi
}

TEST(alibi_is_held_back_with_a_reason) {
    rig_program *program = compiled(
        asking_device(),
        "x = input f32 [4,2,2]\nm = input f32 [4,2]\ny = softmax x m max_bias=8\noutput y\n");
    expect_text(plan_text(program), "decompose held back: no map gives each head's ALiBi slope");
}
