// The report of the counters; docs/usage.md gives its fields.
#ifndef RIG_DIAGNOSTICS_EXPLAIN_REPORT_H
#define RIG_DIAGNOSTICS_EXPLAIN_REPORT_H

#include "outrigger/driver.h"

rig_status rig_report_write(const char *path, rig_why *why);

// Writes the report now, every few seconds once graphs arrive, and at exit. `path` may be NULL.
rig_status rig_report_start(const char *path, rig_why *why);
// Called for each graph, whoever runs it.
void rig_report_keep_current(void);

#endif
