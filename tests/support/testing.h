// cmocka, and helpers that fail the test rather than return an error.
#ifndef RIG_TESTS_TESTING_H
#define RIG_TESTS_TESTING_H

#include "engine/program.h"

#include <setjmp.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

// Defines a test and adds it to those that main() runs.
#define TEST(name)                                                                                 \
    static void name(void **state);                                                                \
    __attribute__((constructor)) static void add_##name(void) {                                    \
        add_test(#name, name);                                                                     \
    }                                                                                              \
    static void name(__attribute__((unused)) void **state)

void add_test(const char *name, void (*function)(void **state));

// Calls take `&last_why`, and expect_ok() prints it.
extern rig_why last_why;
void expect_ok(rig_status status);
void expect_text(const char *text, const char *part);
// Unlike cmocka's assertions, tells the static analyser that the test ends here.
void *present(void *pointer);

// These are freed when the test ends.
rig_device *device_named(const char *name);
rig_device *device_for(const rig_driver *driver);
rig_graph *parsed(const char *text);
rig_program *compiled(rig_device *device, const char *text);
// The same on cpu, checked against the reference.
rig_program *checked(const char *text);
const char *plan_text(const rig_program *program);

int node_count(const rig_program *program);
int kernel_count(const rig_program *program);                             // in each run
const rig_node *node_named(const rig_program *program, const char *name); // the last of that name
uint64_t counter(const char *name);

// Compares a program's results with those of its graph on ref, one node at a time.
void expect_matches_reference(rig_program *program, double tolerance);

#endif
