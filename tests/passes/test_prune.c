#include "support/testing.h"

TEST(a_chain_that_nobody_reads_goes) {
    assert_int_equal(node_count(checked(
                         "x = input f32 [8,2]\na = norm x\nb = softmax a\ny = neg x\noutput y\n")),
                     1);
}

TEST(a_repeated_chain_is_computed_once_even_through_views) {
    rig_program *program = checked("x = input f32 [8,2]\n"
                                   "a = norm x\nva = reshape a [4,4]\nb = softmax va\n"
                                   "c = norm x\nvc = reshape c [4,4]\nd = softmax vc\n"
                                   "y = reduce b\nz = argsort d\noutput y\noutput z\n");
    assert_int_equal(node_count(program), 4);
}

TEST(different_parameters_or_slices_are_not_duplicates) {
    rig_program *program =
        checked("x = input f32 [8,2]\nl = view x f32 [8]\nr = view x f32 [8] offset=32\n"
                "a = norm l\nb = norm r\nc = norm l eps=1\ny = mul a b, add %0 c\noutput y\n");
    assert_int_equal(node_count(program), 3);
}

TEST(a_write_in_between_keeps_two_reads_apart) {
    rig_program *program = checked("s = state f32 [8]\na = softmax s\nw = neg s into s\nb = "
                                   "softmax s\ny = sub a b\noutput y\n");
    assert_int_equal(node_count(program), 3);
}

TEST(a_duplicate_that_is_later_changed_in_place_is_kept) {
    rig_program *program = checked(
        "x = input f32 [8]\na = norm x\nb = norm x\nw = neg b into b\ny = sub a b\noutput y\n");
    expect_text(plan_text(program), "prune held back: b is written again");
}
