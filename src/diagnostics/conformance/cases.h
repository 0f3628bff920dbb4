// The suite's cases, each a graph in text form.
#ifndef RIG_DIAGNOSTICS_CONFORMANCE_CASES_H
#define RIG_DIAGNOSTICS_CONFORMANCE_CASES_H

#include "diagnostics/conformance/agreement.h"
#include "diagnostics/conformance/suite.h"

typedef struct rig_suite {
    rig_device *device, *reference;
    rig_outcome_fn *tell;
    void *data;
    uint64_t seed;

    // These apply to the cases that follow.
    const char *family;
    double tolerance;
    float magnitude; // of the constants
} rig_suite;

// Runs the graph that `format` gives. samples.h says what its tensors are filled with.
__attribute__((format(printf, 2, 3))) void rig_case(rig_suite *suite, const char *format, ...);

static inline void rig_begin_family(rig_suite *suite, const char *family, double tolerance) {
    suite->family = family;
    suite->tolerance = tolerance;
    suite->magnitude = 1;
}

void rig_elementwise_cases(rig_suite *suite);
void rig_movement_cases(rig_suite *suite);
void rig_row_cases(rig_suite *suite);
void rig_matmul_cases(rig_suite *suite);
void rig_attention_cases(rig_suite *suite);
void rig_image_cases(rig_suite *suite);
void rig_model_sized_cases(rig_suite *suite);
void rig_extreme_cases(rig_suite *suite);

#endif
