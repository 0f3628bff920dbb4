// Times a session's copies and kernels, and describes its plans, for the observer.
#ifndef RIG_DIAGNOSTICS_EXPLAIN_PROFILER_H
#define RIG_DIAGNOSTICS_EXPLAIN_PROFILER_H

#include "diagnostics/explain/record.h"
#include "runtime/session.h"

typedef struct rig_profiler {
    rig_profile profile; // first, so that its callback can find the whole
    rig_watcher watcher;
    const rig_session *session;
    const rig_plan *plan;   // NULL until the graph is prepared
    const rig_graph *graph; // that it was bound to, if that is still at hand
    rig_arena arena;
    double mark; // when the last event ended
    uint64_t copies_mark, bytes_mark;
    int n_done; // of the running step's nodes
} rig_profiler;

// To free it, free its arena, once the session will run nothing more.
void rig_profiler_attach(rig_profiler *profiler, rig_session *session);

// As a graph arrives, and once its plan is bound.
void rig_profiler_start(rig_profiler *profiler);
void rig_profiler_prepared(rig_profiler *profiler, const rig_plan *plan, const rig_graph *graph);

#endif
