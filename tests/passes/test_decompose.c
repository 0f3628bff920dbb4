#include "diagnostics/conformance/agreement.h"
#include "support/mock_driver.h"
#include "support/testing.h"

static bool decline_rowwise(const rig_node *node, rig_offer *offer, rig_why *why) {
    (void)offer;
    return (node->op != RIG_OP_NORM && node->op != RIG_OP_SOFTMAX) ||
           rig_decline(why, "only maps and reductions");
}

TEST(a_gate_becomes_part_of_its_matmul) {
    rig_program *program =
        checked("x = input f32 [8,3]\nw = const f32 [8,5]\nup = input f32 [5,3]\n"
                "gate = matmul w x\ny = glu gate up kind=shifted alpha=1.7 limit=0.5\noutput y\n");
    assert_int_equal(node_count(program), 1);
}

TEST(norms_and_softmaxes_stay_whole_and_go_to_the_cpu_if_declined) {
    static const char text[] =
        "x = input f32 [9,3]\nn = norm x kind=layer\ny = softmax n\noutput y\n";
    assert_int_equal(node_count(checked(text)), 2);
    rig_program *program =
        compiled(device_for(mock_driver((mock_habits){.accept = decline_rowwise})), text);
    assert_int_equal(node_named(program, "y")->op, RIG_OP_SOFTMAX);
    assert_int_equal(node_named(program, "y")->notes->place, RIG_ON_CPU);
    expect_matches_reference(program, RIG_AS_F32);
}
