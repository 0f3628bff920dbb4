#include "diagnostics/conformance/agreement.h"
#include "support/mock_driver.h"
#include "support/testing.h"

#define NORM_AND_GAIN "x = input f32 [64,3]\nw = const f32 [64]\nn = norm x\ny = mul n w\n"

TEST(an_op_takes_on_the_expression_that_follows_it) {
    rig_program *program = checked(NORM_AND_GAIN "z = tanh y\noutput z\n");
    assert_int_equal(node_count(program), 1);
    assert_int_equal(node_named(program, "z")->op, RIG_OP_NORM);
}

TEST(a_diamond_becomes_one_node) {
    rig_program *program = checked("x = input f32 [16,3]\nw = const f32 [16,8]\nm = matmul w x\n"
                                   "s = sigmoid m\ny = mul m s\noutput y\n");
    assert_int_equal(node_count(program), 1);
}

TEST(a_scatter_moves_into_its_producer_through_a_reshape) {
    rig_program *program =
        checked(NORM_AND_GAIN "flat = reshape y [96,2]\nat = input i64 [2]\n"
                              "cache = state f16 [96,5]\nz = copy flat into cache rows at\n");
    assert_int_equal(node_count(program), 1);
    assert_non_null(node_named(program, "z")->rows);
}

TEST(a_result_with_a_second_reader_stays_unfused) {
    rig_program *program = checked(NORM_AND_GAIN "z = softmax n\noutput y\noutput z\n");
    assert_int_equal(node_count(program), 3);
    expect_text(plan_text(program), "n is also read elsewhere");
}

TEST(an_output_stays_unfused) {
    expect_text(plan_text(checked(NORM_AND_GAIN "output n\noutput y\n")),
                "can be read from outside");
}

TEST(a_producer_does_not_move_past_a_write_to_its_source) {
    rig_program *program = checked("s = state f32 [8]\nn = exp s\nchanged = neg s into s\n"
                                   "y = add n s\noutput y\n");
    assert_int_equal(node_count(program), 3);
    expect_text(plan_text(program), "changed writes over s");
}

TEST(a_matmul_does_not_store_over_what_it_is_reading) {
    rig_program *program = checked("s = state f32 [96,9]\nw = const f32 [96,96]\nm = matmul w s\n"
                                   "y = relu m into s\n");
    assert_int_equal(node_count(program), 2);
}

static bool accept_bare_nodes(const rig_node *node, rig_offer *offer, rig_why *why) {
    (void)offer;
    return node->op == RIG_OP_MAP || node->n_terms == 0 || rig_decline(why, "no epilogues here");
}

TEST(a_device_can_refuse_a_fused_node) {
    rig_device *device = device_for(mock_driver((mock_habits){.accept = accept_bare_nodes}));
    rig_program *program = compiled(device, NORM_AND_GAIN "output y\n");
    assert_int_equal(node_count(program), 2);
    expect_text(plan_text(program), "fuse held back: no epilogues here");
}

TEST(matmuls_that_share_an_input_are_one_kernel_with_its_norm) {
    rig_program *program =
        compiled(device_named("cpu"), NORM_AND_GAIN
                 "a = const q4_0 [64,32]\nb = const q8_0 [64,16]\n"
                 "q = matmul a y\nturned = softmax q\nk = matmul b y\noutput turned\noutput k\n");
    assert_int_equal(node_count(program), 4);
    assert_int_equal(kernel_count(program), 2);
    expect_matches_reference(program, 10 * RIG_AS_INT8); // the softmax magnifies rounding
}
