#include "diagnostics/conformance/agreement.h"
#include "support/mock_driver.h"
#include "support/testing.h"

#define PATCHES                                                                                    \
    "x = input f32 [10,8,3,2]\nw = const f16 [27,5]\n"                                             \
    "u = unfold x width=3 height=3 stride0=2 pad1=1 as f16\np = reshape u [27,64]\n"
#define SCORES                                                                                     \
    "q = input f32 [16,3,4]\nk = state f16 [16,40,2]\nv = state f16 [40,8,2]\n"                    \
    "mask = input f32 [40,3]\ns = matmul k q\nweights = softmax s mask scale=0.25\n"

static void expect_one(rig_op op, const char *text) {
    rig_program *program = checked(text);
    assert_int_equal(node_count(program), 1);
    assert_int_equal(node_named(program, "y")->op, op);
    assert_int_equal(program->plan->slots[RIG_HOST_SPACE].count, 0);
}

TEST(a_2d_convolution_needs_no_unfolded_image) {
    expect_one(
        RIG_OP_CONV, PATCHES
        "m = matmul p w\nr = reshape m [4,8,2,5]\nt = permute r [0,1,3,2]\ny = copy t\noutput y\n");
    expect_one(RIG_OP_CONV, PATCHES "y = matmul w p\noutput y\n");
}

TEST(so_does_a_1d_one) {
    expect_one(RIG_OP_CONV, "x = input f32 [30,1,4]\nw = const f32 [12,6]\nu = unfold x width=3 "
                            "pad0=1\ny = matmul u w\noutput y\n");
}

TEST(so_does_a_depthwise_one) {
    expect_one(RIG_OP_CONV,
               "x = input f32 [6,5,1,8]\nw = const f32 [4,1,4]\nu = unfold x width=2 height=2\n"
               "p = reshape u [4,20,4,2]\ny = matmul w p\noutput y\n");
}

TEST(an_unfolded_image_that_is_wanted_stays) {
    expect_text(plan_text(checked(PATCHES "y = matmul p w\nz = reduce u\noutput y\noutput z\n")),
                "raise held back: u is also used elsewhere");
}

TEST(separate_nodes_become_attention) {
    expect_one(RIG_OP_ATTENTION, SCORES
               "h = matmul v weights\nt = permute h [0,2,1]\ny = copy t as f32 [32,3]\noutput y\n");
}

TEST(attention_is_not_raised_past_a_write_to_the_keys) {
    rig_program *program =
        checked(SCORES "cleared = mul k 0 into k\ny = matmul v weights\noutput y\n");
    expect_text(plan_text(program), "raise held back: cleared writes over k");
}

static bool decline_attention(const rig_node *node, rig_offer *offer, rig_why *why) {
    (void)offer;
    return node->op != RIG_OP_ATTENTION || rig_decline(why, "no attention here");
}

TEST(a_device_keeps_the_matmuls_of_an_op_that_it_lacks) {
    rig_device *device = device_for(mock_driver((mock_habits){.accept = decline_attention}));
    rig_program *program = compiled(device, SCORES "y = matmul v weights\noutput y\n");
    assert_int_equal(node_named(program, "y")->notes->place, RIG_ON_DEVICE);
    expect_text(plan_text(program), "raise held back: no attention here");
}
