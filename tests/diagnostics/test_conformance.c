#include "cpu/isa.h"
#include "diagnostics/conformance/suite.h"
#include "support/mock_driver.h"
#include "support/testing.h"

enum { FEWEST_CASES = 683 };

typedef struct tally {
    int counts[RIG_VERDICT_COUNT];
    bool expects_failures;
} tally;

static void count(void *data, const rig_outcome *outcome) {
    tally *t = data;
    t->counts[outcome->verdict]++;
    if (outcome->verdict == RIG_FAILED && !t->expects_failures)
        print_error("%s\n%s\n", outcome->why, outcome->graph);
}

static tally run_suite(rig_device *device, bool expects_failures) {
    tally t = {.expects_failures = expects_failures};
    expect_ok(rig_run_conformance(device, count, &t, &last_why));
    return t;
}

TEST(cpu_conforms_with_every_instruction_set_that_this_processor_has) {
    const rig_cpu_isa *isa;
    for (int i = 0; (isa = rig_supported_isa(i)) != NULL; i++) {
        setenv("OUTRIGGER_CPU", isa->name, 1);
        rig_device *device = device_named("cpu");
        unsetenv("OUTRIGGER_CPU");
        expect_text(device->info.description, isa->name);
        tally t = run_suite(device, false);
        assert_int_equal(t.counts[RIG_FAILED] + t.counts[RIG_DECLINED], 0);
        assert_true(t.counts[RIG_PASSED] >= FEWEST_CASES);
    }
}

static bool decline_all(const rig_node *node, rig_offer *offer, rig_why *why) {
    (void)node, (void)offer;
    return rig_decline(why, "not today");
}

TEST(a_driver_that_declines_everything_passes_nothing) {
    tally t = run_suite(device_for(mock_driver((mock_habits){.accept = decline_all})), false);
    assert_int_equal(t.counts[RIG_PASSED] + t.counts[RIG_FAILED], 0);
}

static bool skip_all(const rig_node *node) {
    (void)node;
    return true;
}

TEST(a_driver_that_computes_nothing_passes_only_the_empty_cases) {
    tally t = run_suite(device_for(mock_driver((mock_habits){.skips = skip_all})), true);
    assert_int_equal(t.counts[RIG_PASSED], 4);
}
