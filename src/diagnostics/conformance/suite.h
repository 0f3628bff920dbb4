// The conformance suite, which holds any driver to `ref`.
#ifndef RIG_DIAGNOSTICS_CONFORMANCE_SUITE_H
#define RIG_DIAGNOSTICS_CONFORMANCE_SUITE_H

#include "ir/cases.h"
#include "runtime/device.h"

typedef enum rig_verdict { RIG_PASSED, RIG_DECLINED, RIG_FAILED, RIG_VERDICT_COUNT } rig_verdict;

typedef struct rig_outcome {
    const char *family, *graph; // the case's text form
    rig_verdict verdict;
    const char *why;     // unless it passed
    double stated_error; // the most that the device gave as a rig_offer's error
} rig_outcome;

typedef void rig_outcome_fn(void *data, const rig_outcome *outcome);

// Compares `device` with `reference` on each case that `suite` is given.
typedef struct rig_conformance {
    rig_suite suite; // first, so that rig_run_case() can find the whole
    rig_device *device, *reference;
    rig_outcome_fn *tell;
    void *data;
} rig_conformance;

// The `run` of such a suite.
void rig_run_case(rig_suite *suite, const char *text);

// Runs every case on `device`. One passes only if the device itself ran all of its nodes. `ref` is
// compared with `cpu`.
rig_status rig_run_conformance(rig_device *device, rig_outcome_fn *tell, void *data, rig_why *why);

#endif
