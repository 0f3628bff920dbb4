// Programs on et-sim. With OUTRIGGER_ET_TRANSPORT set it is `et` instead, which the tests named
// any_card can use.
#ifndef RIG_TESTS_ET_SIMULATOR_H
#define RIG_TESTS_ET_SIMULATOR_H

#include "drivers/et/program.h"
#include "support/testing.h"

static inline rig_device *simulator(const char *shires) {
    if (rig_et_image_size == 0)
        skip(); // there is no RISC-V compiler
    setenv("OUTRIGGER_ET_SHIRES", shires, 1);
    return device_named(getenv("OUTRIGGER_ET_TRANSPORT") ? "et" : "et-sim");
}

// Compiles a graph, and checks that the device runs all of it in one launch, and rightly.
static inline rig_program *run_whole(rig_device *device, const char *text, double tolerance) {
    rig_program *program = compiled(device, text);
    assert_int_equal(program->plan->n_steps, 1);
    assert_int_equal(program->plan->steps[0].place, RIG_ON_DEVICE);
    expect_matches_reference(program, tolerance);
    return program;
}

static inline rig_et_program *commands_of(const rig_program *program) {
    return program->plan->steps[0].program;
}

static inline uint64_t count_in_a_run(rig_program *program, const char *name) {
    uint64_t before = counter(name);
    expect_ok(rig_program_run(program, &last_why));
    return counter(name) - before;
}

#endif
