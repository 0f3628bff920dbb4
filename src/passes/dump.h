// A graph's text form during and after compiling, with each decision's reason.
#ifndef RIG_PASSES_DUMP_H
#define RIG_PASSES_DUMP_H

#include "runtime/plan.h"

// For free(). NULL if memory ran out.
char *rig_print_compiled(const rig_graph *graph, const rig_target *target);

// Makes the folder, and any above it, and checks that it can be written.
rig_status rig_prepare_dumps(const char *folder, rig_why *why);

// The files of one compile. Starts zeroed.
typedef struct rig_dumps {
    int compile, count;
} rig_dumps;

// Does nothing unless the target's options name a folder. A failure is only a warning.
void rig_dump(rig_dumps *dumps, const char *pass, const rig_graph *graph, const rig_target *target);

#endif
