// What `outrigger check` found, and the forms in which it says so.
#ifndef RIG_CLI_CHECK_H
#define RIG_CLI_CHECK_H

#include "diagnostics/conformance/suite.h"
#include "util/text.h"

typedef struct rig_result {
    const char *name, *graph;
    rig_finding finding;
    double seconds;
} rig_result;

typedef struct rig_check_run {
    const char *device;
    rig_result *results;
    int count, counts[RIG_VERDICT_COUNT];
} rig_check_run;

// A line for each op, and the total.
void rig_print_tallies(const rig_check_run *run);

void rig_write_checks_as_json(rig_text *text, const rig_check_run *runs, int n_runs);
void rig_write_checks_as_junit(rig_text *text, const rig_check_run *runs, int n_runs);

#endif
