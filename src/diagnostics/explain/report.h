// The report of a process's counters; docs/usage.md gives its fields.
#ifndef RIG_DIAGNOSTICS_EXPLAIN_REPORT_H
#define RIG_DIAGNOSTICS_EXPLAIN_REPORT_H

#include "outrigger/driver.h"

// `outrigger run` names a file in this variable, to which the plugin appends these marks.
#define RIG_WITNESS_VARIABLE "OUTRIGGER_WITNESS"
enum {
    RIG_WITNESS_GRAPH = 'g',
    RIG_WITNESS_LOST_REPORT = 'r',
    RIG_WITNESS_VERIFIED = 'v',
    RIG_WITNESS_DIVERGED = 'd'
};
void rig_tell_witness(char mark);

rig_status rig_report_write(const char *path, rig_why *why);

// Writes the report now, every few seconds once graphs arrive, and at exit. `path` may be NULL.
rig_status rig_report_start(const char *path, rig_why *why);
// One of these is called for each graph: the first if it reached us, the second if the host kept
// it.
void rig_report_note_graph(void);
void rig_report_keep_current(void);

#endif
