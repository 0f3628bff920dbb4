#include "support/testing.h"

#include "diagnostics/conformance/agreement.h"
#include "diagnostics/conformance/compare.h"
#include "drivers/drivers.h"
#include "support/surroundings.h"

enum { MAX_TESTS = 64, MAX_OWNED = 256 };

rig_why last_why;
static struct CMUnitTest tests[MAX_TESTS];
static size_t n_tests;

static struct {
    rig_device *device;
    rig_graph *graph;
    rig_program *program;
    char *text;
} owned[MAX_OWNED];
static int n_owned;

static int free_owned(void **state) {
    (void)state;
    pass_on_what_was_heard();
    for (; n_owned > 0; memset(&owned[n_owned], 0, sizeof owned[0])) {
        n_owned--;
        rig_program_free(owned[n_owned].program);
        rig_graph_free(owned[n_owned].graph);
        rig_device_close(owned[n_owned].device);
        free(owned[n_owned].text);
    }
    return 0;
}

static int next_owned(void) {
    assert_true(n_owned < MAX_OWNED);
    return n_owned++;
}

void add_test(const char *name, void (*function)(void **state)) {
    if (n_tests == MAX_TESTS)
        abort();
    tests[n_tests++] =
        (struct CMUnitTest){.name = name, .test_func = function, .teardown_func = free_owned};
}

int main(int argc, char **argv) {
    if (argc > 1)
        cmocka_set_test_filter(argv[1]);
    return n_tests == 0 || _cmocka_run_group_tests(argv[0], tests, n_tests, NULL, NULL) != 0;
}

void expect_ok(rig_status status) {
    if (status != RIG_OK)
        fail_msg("status %d: %s", status, last_why.text);
}

void expect_text(const char *text, const char *part) {
    if (!text || !strstr(text, part))
        fail_msg("expected '%s' in:\n%s", part, text ? text : "(nothing)");
}

void *present(void *pointer) {
    assert_non_null(pointer);
    return pointer;
}

rig_device *device_named(const char *name) {
    rig_device **device = &owned[next_owned()].device;
    expect_ok(rig_device_open(name, device, &last_why));
    return *device;
}

rig_device *device_for(const rig_driver *driver) {
    rig_device **device = &owned[next_owned()].device;
    expect_ok(rig_device_open_driver(driver, 0, device, &last_why));
    return *device;
}

rig_graph *parsed(const char *text) {
    rig_graph **graph = &owned[next_owned()].graph;
    expect_ok(rig_graph_parse(text, graph, &last_why));
    return *graph;
}

rig_program *compiled(rig_device *device, const char *text) {
    const rig_graph *graph = parsed(text);
    rig_program **program = &owned[next_owned()].program;
    expect_ok(rig_program_compile(device, graph, program, &last_why));
    return *program;
}

rig_program *checked(const char *text) {
    rig_program *program = compiled(device_named("cpu"), text);
    expect_matches_reference(program, RIG_AS_F16);
    return program;
}

const char *plan_text(const rig_program *program) {
    return owned[next_owned()].text = present(rig_program_print(program));
}

int node_count(const rig_program *program) {
    return program->plan->graph->n_nodes;
}

int kernel_count(const rig_program *program) {
    int count = 0;
    for (int i = 0; i < node_count(program); i++)
        count += !program->plan->graph->nodes[i]->joined &&
                 program->plan->graph->nodes[i]->notes->place != RIG_AT_BIND;
    return count;
}

const rig_node *node_named(const rig_program *program, const char *name) {
    for (int i = node_count(program) - 1; i >= 0; i--)
        if (strcmp(program->plan->graph->nodes[i]->name, name) == 0)
            return program->plan->graph->nodes[i];
    fail_msg("no node is called %s in:\n%s", name, plan_text(program));
    abort();
}

uint64_t counter(const char *name) {
    bool is_total = strcmp(name, "graphs") == 0 || strcmp(name, "compiles") == 0;
    return rig_counter_named(is_total ? RIG_COUNT_TOTALS : RIG_COUNT_OTHER, name)->value;
}

void expect_matches_reference(rig_program *program, double tolerance) {
    rig_device *ref = device_for(&rig_ref_driver);
    rig_program **trusted = &owned[next_owned()].program;
    expect_ok(
        rig_program_compile_with(ref, program->graph, &rig_literal_options, trusted, &last_why));
    static uint64_t seed;
    program->session->poison = true;
    expect_ok(rig_compare_programs(program, *trusted, tolerance, 1, &seed, &last_why));
}
