// A node with a further result, which may be a state that it updates in place.
#include "diagnostics/conformance/agreement.h"
#include "diagnostics/conformance/capture.h"
#include "diagnostics/conformance/samples.h"
#include "diagnostics/verify/verifier.h"
#include "drivers/drivers.h"
#include "drivers/ref/ref.h"
#include "support/mock_driver.h"
#include "support/surroundings.h"

#include <unistd.h>

#define OPERANDS "x = input f32 [5,8]\nw = const f32 [4,8]\ns = state f32 [3,8]\n"

TEST(the_state_carries_the_last_inputs_from_run_to_run) {
    static const char text[] = "x = input f32 [1,1]\nw = const f32 [3,1]\ns = state f32 [2,1]\n"
                               "y, s = ssm_conv x w s\noutput y\n";
    for (int i = 0; i < 2; i++) {
        rig_program *program = compiled(device_named(i ? "ref" : "cpu"), text);
        float weights[] = {100, 10, 1}, kept[] = {1, 2}, expected[] = {123, 234, 345}, y;
        expect_ok(rig_program_write(program, "w", weights, sizeof weights, &last_why));
        expect_ok(rig_program_write(program, "s", kept, sizeof kept, &last_why));
        for (int run = 0; run < 3; run++) {
            float x = 3 + (float)run;
            expect_ok(rig_program_write(program, "x", &x, sizeof x, &last_why));
            expect_ok(rig_program_run(program, &last_why));
            expect_ok(rig_program_read(program, "y", &y, sizeof y, &last_why));
            assert_true(y == expected[run]);
        }
        expect_ok(rig_program_read(program, "s", kept, sizeof kept, &last_why));
        assert_true(kept[0] == 4 && kept[1] == 5);
    }
}

TEST(further_results_are_printed_as_they_were_parsed) {
    static const char text[] = OPERANDS "y, s = ssm_conv x w s\nt = temp f32 [3,8]\n"
                                        "z, t = ssm_conv x w then silu _\noutput t\noutput z\n";
    char *printed = present(rig_graph_print(parsed(text)));
    assert_string_equal(printed, text);
    free(printed);
}

TEST(a_further_result_that_is_not_safe_is_refused) {
    static const char *const cases[][2] = {
        {"y, s = norm x", "norm has at most 1 result"},
        {"t = temp f32 [3,8]\ny, s, t = ssm_conv x w", "at most 2 results"},
        {"y, t = ssm_conv x w", "t is not defined"},
        {"y, s = input f32 [4]", "expected an op"},
        {"t = state f32 [2,8]\ny, t = ssm_conv x w", "axis 0 of t is 2 long, needs 3"},
        {"t = state f16 [3,8]\ny, t = ssm_conv x w t", "plain f32"},
        {"t = const f32 [3,8]\ny, t = ssm_conv x w t", "t is a constant"},
        {"t = temp f32 [3,8]\ny, t = ssm_conv x w t", "t is read before it is written"},
        {"t = view x f32 [3,8]\ny, t = ssm_conv x w", "store over t while still reading"},
        {"y, s = ssm_conv s w s", "store over s while still reading"},
        {"t = view s f32 [8]\ny, s = ssm_conv x w s then add _ t", "store over s"},
        {"t = view s f32 [8,2]\ny, s = ssm_conv x w into t", "two results are stored in s"},
        {"t = input f32 [3,8]\ny, s = ssm_conv t w", "the first result has none"},
    };
    for (size_t i = 0; i < sizeof cases / sizeof cases[0]; i++) {
        char text[256];
        snprintf(text, sizeof text, OPERANDS "%s\n", cases[i][0]);
        rig_graph *graph;
        assert_int_equal(rig_graph_parse(text, &graph, &last_why), RIG_INVALID);
        expect_text(last_why.text, cases[i][1]);
    }
}

TEST(a_node_that_updates_its_state_takes_on_an_epilogue) {
    rig_program *program = checked(OPERANDS "c, s = ssm_conv x w s\ny = silu c\noutput y\n");
    assert_int_equal(node_count(program), 1);
}

TEST(nothing_moves_across_an_update) {
    rig_program *program =
        checked(OPERANDS "old = neg s\nc, s = ssm_conv x w s\ny = add old s\noutput c\noutput y\n");
    expect_text(plan_text(program), "c writes over s");
    program =
        checked(OPERANDS "c, s = ssm_conv x w s\nz = neg s\ny = silu c\noutput y\noutput z\n");
    expect_text(plan_text(program), "c writes over s");
    program = checked(OPERANDS "t = view s f32 [8,2]\nc, s = ssm_conv x w\ny = copy c into t\n");
    assert_int_equal(node_count(program), 2);
}

TEST(updates_are_not_pruned_or_folded) {
    assert_int_equal(node_count(checked(OPERANDS "a, s = ssm_conv x w s\nb, s = ssm_conv x w s\n")),
                     2);
    checked(OPERANDS "a = norm s\nc, s = ssm_conv x w s\nb = norm s\ny = sub a b\noutput y\n");
    checked(OPERANDS "a = ssm_conv x w\nb, s = ssm_conv x w\ny = add a b\noutput y\n");
    rig_program *program = checked(OPERANDS "c, s = ssm_conv w w\ny = norm c\noutput y\n");
    expect_text(plan_text(program), "c has several results");
    assert_int_equal(node_count(checked(OPERANDS "t = temp f32 [3,8]\nc, t = ssm_conv x w\n")), 0);
}

// Here `t` is private, and outlives values that could take its memory.
static const char two_layers[] =
    OPERANDS "t = temp f32 [3,8]\nn = norm x\na, t = ssm_conv n w\nb = softmax a\nc = norm b\n"
             "u = norm t\nd, t = ssm_conv x w t\ne, s = ssm_conv t w s\nv = norm s\n"
             "output c\noutput u\noutput d\noutput e\noutput v\n";

static bool takes_only_ssm_conv(const rig_node *node, rig_offer *offer, rig_why *why) {
    (void)offer;
    return node->op == RIG_OP_SSM_CONV || rig_decline(why, "it is not an ssm_conv");
}

static bool declines_ssm_conv(const rig_node *node, rig_offer *offer, rig_why *why) {
    return !takes_only_ssm_conv(node, offer, NULL) || rig_decline(why, "it is an ssm_conv");
}

TEST(further_results_have_memory_and_cross_between_devices) {
    checked(two_layers);
    for (int i = 0; i < 2; i++) {
        mock_habits habits = {.accept = i ? takes_only_ssm_conv : declines_ssm_conv};
        rig_program *program = compiled(device_for(mock_driver(habits)), two_layers);
        assert_int_equal(node_named(program, "a")->notes->place, i ? RIG_ON_DEVICE : RIG_ON_CPU);
        assert_int_equal(node_named(program, "u")->notes->place, i ? RIG_ON_CPU : RIG_ON_DEVICE);
        for (int run = 0; run < 2; run++)
            expect_matches_reference(program, RIG_AS_F32);
    }
}

static rig_status run_spoiling_the_state(void *device, const rig_region *region, void *program,
                                         rig_context *context, rig_why *why) {
    RIG_TRY(rig_ref_driver.run(device, region, program, context, why));
    *(float *)rig_ref_row(region->nodes[0]->extra_dst[0], (rig_row){0}) += 1;
    return RIG_OK;
}

// Returns what the verifier said.
static const char *verified(rig_device *device) {
    set_variables("OUTRIGGER_VERIFY=1");
    rig_program *program = compiled(device, "x = input f32 [5,8]\nw = const f32 [4,8]\n"
                                            "all = state f32 [3,8,2]\n"
                                            "s = view all f32 [3,8] offset=96\n"
                                            "y, s = ssm_conv x w s\noutput y\n");
    set_variables("%s", "");
    for (int i = 0; i < 3; i++) {
        const rig_value *value = program->graph->values[i];
        float sample[48];
        rig_fill_sample(program->graph, value, 1, &(uint64_t){i}, sample);
        expect_ok(rig_program_write(program, value->whole->name, sample, value->size, &last_why));
    }
    rig_verifier *verifier;
    expect_ok(rig_verifier_new(program->session, &verifier, &last_why));
    start_listening();
    expect_ok(rig_program_run(program, &last_why));
    rig_verifier_free(verifier);
    return stop_listening();
}

// This goes last, because a process stops verifying at its first fault.
TEST(a_wrong_state_is_found_saved_and_replayed) {
    assert_int_equal(chdir(new_root()), 0);
    assert_string_equal(verified(device_named("cpu")), "");
    assert_string_equal(verified(device_named("ref")), "");
    assert_int_equal(counter("regions_verified"), 2);

    static rig_driver driver;
    driver = rig_ref_driver;
    driver.name = "spoiler";
    driver.run = run_spoiling_the_state;
    rig_device *spoiler = device_for(&driver);
    expect_text(verified(spoiler), "all (ssm_conv; f32 [3,8,2,1])");

    char path[64];
    snprintf(path, sizeof path, "outrigger-%ld.case", (long)getpid());
    rig_capture capture = {0};
    expect_ok(rig_capture_load(&capture, path, &last_why));
    expect_ok(rig_capture_replay(&capture, device_named("cpu"), &last_why));
    assert_int_equal(rig_capture_replay(&capture, spoiler, &last_why), RIG_DEVICE_ERROR);
    rig_capture_free(&capture);
}
