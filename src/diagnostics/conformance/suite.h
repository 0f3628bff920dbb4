// The conformance suite, which holds any driver to `ref`.
#ifndef RIG_DIAGNOSTICS_CONFORMANCE_SUITE_H
#define RIG_DIAGNOSTICS_CONFORMANCE_SUITE_H

#include "ir/cases.h"
#include "runtime/device.h"

typedef enum rig_verdict { RIG_PASSED, RIG_DECLINED, RIG_FAILED, RIG_VERDICT_COUNT } rig_verdict;

typedef struct rig_test_case {
    const char *name, *text;
    const char *earlier; // NULL, or a graph to run first, whose plan may then be bound to this one
    double tolerance;
    float magnitude; // of the constants
    bool is_shared;  // the CPU may run some of its nodes
} rig_test_case;

typedef struct rig_finding {
    rig_verdict verdict;
    rig_why why;         // unless it passed
    double stated_error; // the most that the device gave as a rig_offer's error
} rig_finding;

// `ref`, or `cpu` if `ref` is the device.
rig_status rig_open_reference(const rig_device *device, rig_device **out_reference, rig_why *why);

// A case passes only if the device itself ran all of its nodes, or some if it is shared. With no
// reference, this only finds out whether the device accepts it.
rig_finding rig_judge_case(rig_device *device, rig_device *reference, const rig_test_case *given);

// Writes to `path`, as a saved case, the first of the device's regions in which a failing case goes
// wrong. Each is written before it runs, so a crash leaves the right one. If none is wrong by
// itself, there is no file.
void rig_save_wrong_region(rig_device *device, rig_device *reference, const rig_test_case *given,
                           const char *path);

// ---- The ops' fixed cases, in this process ----------------------------------------------------

typedef struct rig_outcome {
    const char *family, *graph; // the case's text form
    rig_verdict verdict;
    const char *why; // unless it passed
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

rig_status rig_run_conformance(rig_device *device, rig_outcome_fn *tell, void *data, rig_why *why);

#endif
