#include "diagnostics/conformance/agreement.h"
#include "support/testing.h"

static float run_with(rig_program *program, const char *name, float value) {
    expect_ok(rig_program_write(program, name, &value, sizeof value, &last_why));
    expect_ok(rig_program_run(program, &last_why));
    expect_ok(rig_program_read(program, "y", &value, sizeof value, &last_why));
    return value;
}

TEST(weights_are_folded_once_and_again_when_rewritten) {
    for (int i = 0; i < 2; i++) {
        rig_program *program =
            compiled(device_named(i ? "ref" : "cpu"),
                     "x = input f32 [1]\nw = const f32 [1]\nother = const f32 [1]\n"
                     "a = mul w w\nb = reduce a\ny = add x b, add %0 other\noutput y\n");
        assert_int_equal(kernel_count(program), 1);
        uint64_t before = counter("folds");
        assert_true(run_with(program, "w", 3) == 9);
        assert_true(run_with(program, "x", 1) == 10);
        assert_true(run_with(program, "other", 100) == 110);
        assert_int_equal(counter("folds") - before, 1);
        assert_true(run_with(program, "w", 4) == 117);
        assert_int_equal(counter("folds") - before, 2);
    }
}

TEST(a_result_much_larger_than_its_weights_is_not_kept) {
    rig_program *program = checked("x = input f32 [8,100]\nw = const f32 [8]\nr = map "
                                   "shape=[8,100] then w\ny = matmul r x\noutput y\n");
    expect_text(plan_text(program),
                "fold held back: keeping it would take 3200 bytes, for weights of 32");
}

#define NORMED_CONV                                                                                \
    "x = input f32 [9,7,3]\nw = const f16 [3,3,3,4]\nmean = const f32 [1,1,4]\n"                   \
    "positive = const f32 [1,1,4]\ngain = const f32 [1,1,4]\nbias = const f32 [1,1,4]\n"           \
    "c = conv w x width=3 height=3\ny = batch_norm c mean positive gain bias eps=0.01\noutput y\n"

TEST(a_batch_norm_leaves_only_a_bias_on_its_convolution) {
    rig_program *program = checked(NORMED_CONV);
    const rig_node *conv = node_named(program, "y");
    assert_int_equal(kernel_count(program), 1);
    assert_int_equal(conv->op, RIG_OP_CONV);
    assert_int_equal(conv->src[0]->value->role, RIG_ROLE_FOLDED);
    assert_int_equal(conv->n_terms, 3);
    assert_int_equal(conv->terms[2].fn, RIG_FN_ADD);
    expect_matches_reference(program, RIG_AS_F32); // with other weights
}

TEST(a_convolution_that_is_also_wanted_unscaled_keeps_its_filters) {
    expect_text(plan_text(checked(NORMED_CONV "output c\n")),
                "absorb held back: c is also used unscaled");
}

TEST(a_scale_that_repeats_a_convolution_stays_out_of_its_filters) {
    expect_text(plan_text(checked("x = input f32 [5,4,3]\nw = const f32 [1,1,3,2]\n"
                                  "gain = const f32 [1,1,6]\nc = conv w x\ny = mul c gain\n"
                                  "output y\n")),
                "absorb held back: gain is not one number for each filter");
}
