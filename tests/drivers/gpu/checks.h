// For tests of the GPU driver that OUTRIGGER_DEVICE names.
#ifndef RIG_TESTS_GPU_CHECKS_H
#define RIG_TESTS_GPU_CHECKS_H

#include "diagnostics/conformance/agreement.h"
#include "gpu/runtime/gpu.h"
#include "support/testing.h"

static inline rig_device *tested_gpu(void) {
    return device_named(getenv("OUTRIGGER_DEVICE"));
}

static inline rig_gpu_limits *limits_of(const rig_device *device) {
    return &((rig_gpu *)device->state)->limits;
}

// Compiles a graph, none of which may be left to the CPU on each run.
static inline rig_program *on_device(rig_device *device, const char *text) {
    rig_program *program = compiled(device, text);
    for (int i = 0; i < node_count(program); i++)
        assert_int_not_equal(program->plan->graph->nodes[i]->notes->place, RIG_ON_CPU);
    return program;
}

#endif
