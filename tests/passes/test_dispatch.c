#include "diagnostics/conformance/agreement.h"
#include "engine/evaluate.h"
#include "support/mock_driver.h"
#include "support/testing.h"

static const char layer[] = "w = const f32 [8,6]\nx = input f32 [8,4]\nb = const f32 [6]\n"
                            "p = matmul w x\ns = add p b\nr = relu s\ny = neg r\noutput y\n";

static rig_program *dispatched(const rig_dispatch_rule *table, const char *text) {
    rig_program *program =
        compiled(device_for(mock_driver((mock_habits){.dispatch_table = table})), text);
    expect_matches_reference(program, RIG_AS_F32);
    return program;
}

TEST(a_chain_becomes_one_node_and_takes_on_nothing_more) {
    static const rig_dispatch_rule table[] = {{"matmul add tanh", NULL, "Wrong"},
                                              {"matmul add relu", NULL, "Long"},
                                              {"matmul", NULL, "Short"},
                                              {0}};
    rig_program *program = dispatched(table, layer);
    assert_int_equal(node_count(program), 2);
    assert_ptr_equal(node_named(program, "r")->rule, &table[1]);
    expect_text(plan_text(program), "r = matmul w x then add _ b, relu %0");
    expect_text(plan_text(program), "dispatched to Long; fuse held back: p goes to Long as it is");
}

TEST(a_chain_does_not_match_if_its_middle_is_read_elsewhere) {
    static const rig_dispatch_rule table[] = {
        {"matmul relu", NULL, "Long"}, {"matmul", NULL, "Short"}, {0}};
    rig_program *program = dispatched(table, "w = const f32 [8,6]\nx = input f32 [8,4]\n"
                                             "p = matmul w x\nr = relu p\ny = add r p\noutput y\n");
    assert_ptr_equal(node_named(program, "p")->rule, &table[1]);
}

static bool has_many_tokens(void *device, const rig_region *chain, rig_why *why) {
    (void)device;
    assert_int_equal(chain->n_nodes, 2);
    return chain->nodes[0]->result->shape[1] > 4 || rig_decline(why, "it has few tokens");
}

TEST(a_condition_that_fails_leaves_fusion_free_and_says_why) {
    static const rig_dispatch_rule table[] = {{"matmul add", has_many_tokens, "Library"}, {0}};
    rig_program *program = dispatched(table, layer);
    assert_int_equal(node_count(program), 1);
    assert_null(node_named(program, "y")->rule);
    expect_text(plan_text(program), "dispatch held back: it has few tokens");
}

TEST(a_condition_is_asked_again_at_new_sizes) {
    static const rig_dispatch_rule table[] = {{"matmul add", has_many_tokens, "Library"}, {0}};
    rig_program *program = dispatched(table, "w = const f32 [8,6]\nx = input f32 [8,5]\n"
                                             "p = matmul w x\ny = add p 1\noutput y\n");
    assert_non_null(node_named(program, "y")->rule);
    for (int i = 0; i < program->graph->n_tensors; i++)
        if (!program->graph->tensors[i]->constant)
            program->graph->tensors[i]->shape[1] = 4;
    expect_ok(rig_plan_for(program->session, program->graph, 0, &program->plan, &last_why));
    assert_null(node_named(program, "y")->rule);
}

static bool is_slow(const rig_node *node, rig_offer *offer, rig_why *why) {
    (void)node, (void)why;
    offer->seconds = 1;
    return true;
}

TEST(a_node_that_goes_to_the_cpu_is_not_dispatched) {
    static const rig_dispatch_rule table[] = {{"matmul", NULL, "Library"}, {0}};
    rig_program *program = compiled(
        device_for(mock_driver((mock_habits){.accept = is_slow, .dispatch_table = table})), layer);
    assert_int_equal(node_count(program), 1);
    assert_null(node_named(program, "y")->rule);
}

TEST(a_pattern_that_means_nothing_is_an_error) {
    static const rig_dispatch_rule table[] = {{"matmul plus", NULL, "Library"}, {0}};
    rig_program *program;
    rig_device *device = device_for(mock_driver((mock_habits){.dispatch_table = table}));
    assert_int_equal(rig_program_compile(device, parsed(layer), &program, &last_why), RIG_INVALID);
    expect_text(last_why.text, "'matmul plus' needs to be an op and up to 7 functions");
}
