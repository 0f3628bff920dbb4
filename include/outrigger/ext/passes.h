// Extension: leaves out one of the passes that docs/architecture.md lists, or adds the driver's
// own.
#ifndef OUTRIGGER_EXT_PASSES_H
#define OUTRIGGER_EXT_PASSES_H

#include "../driver.h"

typedef struct rig_pass_edit {
    const char *name;
    // With `run`, a pass of the driver's own, which goes before the pass that `before` names. It
    // may rewrite any node's op, params and terms, and the graph is verified afterwards. Without
    // `run`, the pass called `name` is left out.
    void (*run)(void *device, const rig_region *graph);
    const char *before;
} rig_pass_edit;

// open() fills this in at info->passes.
typedef struct rig_passes_ext {
    const rig_pass_edit *edits; // ends with a NULL name, and lasts until close()
} rig_passes_ext;

#endif
