// A record of a ggml graph as it was imported. A graph keeps its uid when a program patches its
// tensors or adds nodes, so the uid alone cannot say that a bound plan is still right.
#ifndef RIG_FRONTENDS_GGML_SNAPSHOT_H
#define RIG_FRONTENDS_GGML_SNAPSHOT_H

#include "frontends/ggml/escape.h"

typedef struct rig_snapshot rig_snapshot;

// `escapes` is of `graph`, once it has been imported. The result is for free(); NULL if memory ran
// out.
rig_snapshot *rig_snapshot_take(const rig_escape_analysis *escapes, const ggml_graph *graph);

// True if `graph` has the same nodes, and neither they nor the tensors that they use have changed
// in anything but their names.
bool rig_snapshot_matches(const rig_snapshot *snapshot, const ggml_graph *graph);

#endif
