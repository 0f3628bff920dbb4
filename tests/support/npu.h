// Programs on the model of Rockchip's NPU, which takes its settings when it is opened.
#ifndef RIG_TESTS_NPU_H
#define RIG_TESTS_NPU_H

#include "support/surroundings.h"

// With every node that the NPU accepts. Free it before opening the next, since the model reads its
// faults only while nothing is using it.
rig_program *npu_program(const char *text);
rig_status try_npu_program(const char *text, rig_program **out_program, rig_why *why);
void free_npu_program(rig_program *program);

// Runs it on new samples, beside the cpu driver. Any misuse of the model fails the test too.
void expect_right_answers(rig_program *program);

uint64_t nodes_run_by(const char *device);

#endif
