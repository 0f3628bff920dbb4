// The layout and scope passes, and the sharing of textures.
#include "diagnostics/conformance/agreement.h"
#include "engine/evaluate.h"
#include "ir/shapes.h"
#include "runtime/execute.h"
#include "support/mock_driver.h"
#include "support/surroundings.h"

#define OPERANDS "x = input f32 [6,5,3]\nv = const f16 [1,1,3,6]\nw = const f32 [1,1,6,6]\n"

static const char chain[] = OPERANDS "a = conv v x\n"
                                     "p = pool a kind=max width=2\n"
                                     "b = conv w p\n"
                                     "c = conv w b\n"
                                     "y = add c p\n"
                                     "output y\n";

static bool packs_windows_and_maps(const rig_node *node, rig_offer *offer, rig_why *why) {
    (void)offer;
    return node->op != RIG_OP_NORM || !rig_has_packed_layout(node) ||
           rig_decline(why, "norms are plain");
}

static rig_program *packed(mock_habits habits, const char *text) {
    habits.packs_channels = true;
    habits.accept = habits.accept ? habits.accept : packs_windows_and_maps;
    rig_program *program = compiled(device_for(mock_driver(habits)), text);
    expect_matches_reference(program, RIG_AS_F32);
    return program;
}

static int conversions(const rig_program *program, rig_place place) {
    int count = 0;
    for (int i = 0; i < node_count(program); i++) {
        const rig_node *node = program->plan->graph->nodes[i];
        count += rig_is_conversion(node) && node->notes->place == place;
    }
    return count;
}

TEST(conversions_that_meet_cancel_and_those_of_weights_are_folded) {
    set_variables("OUTRIGGER_SKIP=scope");
    rig_program *program = packed((mock_habits){0}, chain);
    assert_int_equal(conversions(program, RIG_ON_DEVICE), 2);
    assert_int_equal(conversions(program, RIG_AT_BIND), 2);
    assert_int_equal(node_named(program, "b")->src[0]->layout, RIG_LAYOUT_OIHW4O);
    assert_int_equal(node_named(program, "y")->arg[0]->layout, RIG_LAYOUT_NCHW4C);
    set_variables("%s", "");
    expect_matches_reference(program, RIG_AS_F32); // with new weights
}

TEST(under_strict_the_device_packs_the_weights) {
    set_variables("OUTRIGGER_STRICT=1");
    rig_program *program = packed((mock_habits){0}, chain);
    set_variables("%s", "");
    assert_int_equal(conversions(program, RIG_AT_BIND), 0);
    assert_int_equal(conversions(program, RIG_ON_DEVICE), 3);
}

TEST(a_border_is_folded_into_its_producer_if_that_has_no_other_reader) {
    rig_program *program =
        packed((mock_habits){0}, OPERANDS "e = exp x\na = conv v e\n"
                                          "n = norm a\ny = conv w n\noutput y\n");
    assert_int_equal(node_named(program, "e")->dst->layout, RIG_LAYOUT_NCHW4C);
    assert_int_equal(node_named(program, "a")->dst->layout, RIG_LAYOUT_PLAIN);
    assert_int_equal(conversions(program, RIG_ON_DEVICE), 1); // after the norm
}

TEST(a_value_that_is_read_both_ways_is_kept_in_both) {
    rig_program *program = packed((mock_habits){0}, OPERANDS "a = conv v x\nn = norm a\n"
                                                             "y = conv w a\noutput n\noutput y\n");
    assert_ptr_equal(node_named(program, "y")->src[1], node_named(program, "a")->dst);
    assert_int_equal(node_named(program, "n")->src[0]->layout, RIG_LAYOUT_PLAIN);
}

TEST(a_twin_is_not_used_once_its_value_is_rewritten_or_through_another_view) {
    rig_program *program = packed((mock_habits){0}, "s = state f32 [5,5,6]\n"
                                                    "w = const f32 [1,1,6,6]\n"
                                                    "a = conv w s\n"
                                                    "n = norm s into s\n"
                                                    "b = conv w s\n"
                                                    "turned = permute s [1,0]\n"
                                                    "c = conv w turned\n"
                                                    "output a\noutput b\noutput c\n");
    assert_int_equal(conversions(program, RIG_ON_DEVICE), 3);
}

static bool has_only_plain_kernels(const rig_node *node, rig_offer *offer, rig_why *why) {
    (void)offer;
    return node->op == RIG_OP_COPY || !rig_has_packed_layout(node) ||
           rig_decline(why, "it has too few channels");
}

TEST(what_the_device_declines_packed_stays_plain) {
    rig_program *program = packed((mock_habits){.accept = has_only_plain_kernels}, chain);
    assert_int_equal(node_count(program), 4);
    expect_text(plan_text(program), "layout held back: it has too few channels");
}

static rig_scope scope_within(rig_texture_size largest) {
    return node_named(packed((mock_habits){.largest_texture = largest}, chain), "a")->dst->scope;
}

TEST(an_image_takes_the_first_scope_that_it_fits) {
    assert_int_equal(scope_within((rig_texture_size){60, 1, 1}), RIG_SCOPE_TEXTURE_WEIGHT);
    assert_int_equal(scope_within((rig_texture_size){59, 2, 1}), RIG_SCOPE_TEXTURE_NHWC);
    assert_int_equal(scope_within((rig_texture_size){29, 5, 2}), RIG_SCOPE_TEXTURE);
    assert_int_equal(scope_within((rig_texture_size){29, 5, 1}), RIG_SCOPE_BUFFER);
    expect_text(plan_text(packed((mock_habits){.largest_texture = {5, 5, 9}}, chain)),
                "scope held back: a.4c is in a buffer, since as a texture it would be 6 by 5 in 2 "
                "layers, and the device's are at most 5 by 5 in 9");
}

static bool pools_from_buffers(const rig_node *node, rig_offer *offer, rig_why *why) {
    (void)offer;
    return node->op != RIG_OP_POOL || !node->src[0]->scope ||
           rig_decline(why, "pools read buffers");
}

TEST(one_reader_that_declines_a_texture_keeps_a_value_in_a_buffer) {
    rig_program *program =
        packed((mock_habits){.accept = pools_from_buffers, .largest_texture = {99, 9, 9}}, chain);
    assert_int_equal(node_named(program, "a")->dst->scope, RIG_SCOPE_BUFFER);
    assert_int_equal(node_named(program, "b")->dst->scope, RIG_SCOPE_TEXTURE_WEIGHT);
    assert_int_equal(node_named(program, "b")->src[0]->scope, RIG_SCOPE_BUFFER);
    expect_text(plan_text(program), "scope held back: pools read buffers");
}

TEST(textures_are_shared_by_lifetime) {
    rig_program *program = packed((mock_habits){.largest_texture = {99, 9, 9}}, chain);
    assert_int_equal(occurrences(plan_text(program), "in a texture"), 4);
    assert_int_equal(program->plan->slots[RIG_TEXTURE_SPACE].count, 2);
}

static void run_with_width(rig_program *program, int64_t width) {
    for (int i = 0; i < program->graph->n_tensors; i++) {
        rig_tensor *tensor = program->graph->tensors[i];
        if (tensor->constant)
            continue;
        tensor->shape[0] = width;
        rig_pack_strides(tensor);
    }
    expect_ok(rig_plan_for(program->session, program->graph, 0, &program->plan, &last_why));
    expect_ok(rig_plan_execute(program->plan, program->session, &last_why));
}

TEST(textures_follow_new_sizes_until_those_outgrow_the_limits) {
    rig_device *device = device_for(
        mock_driver((mock_habits){.packs_channels = true, .largest_texture = {40, 1, 1}}));
    rig_program *program = compiled(device, "x = input f32 [50,1,4]\nw = const f32 [1,1,4,4]\n"
                                            "a = conv w x\ny = conv w a\noutput y\n");
    program->plan->signature = 0; // it was only to reserve memory, and must not be used again
    run_with_width(program, 10);
    uint64_t n_before = counter("compiles");
    run_with_width(program, 40);
    assert_true(node_named(program, "a")->dst->scope && counter("compiles") == n_before);
    run_with_width(program, 41);
    assert_true(!node_named(program, "a")->dst->scope && counter("compiles") == n_before + 1);
}
