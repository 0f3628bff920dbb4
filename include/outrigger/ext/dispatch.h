// Extension: sends chains of nodes to a library, such as a BLAS, before fusion can change them. A
// matched chain reaches the driver as one node, whose `rule` points to its row of the table.
#ifndef OUTRIGGER_EXT_DISPATCH_H
#define OUTRIGGER_EXT_DISPATCH_H

#include "../driver.h"

typedef struct rig_dispatch_rule {
    // Names from the text form, such as "conv add relu": an op, and then up to seven functions,
    // each applied by the only reader of the one before. The chain then fuses with nothing else.
    const char *pattern;
    // Whether the library should have these nodes at these sizes, or why not. NULL for always.
    // It is asked again when sizes change, and only once accept() has taken the first node with
    // node->rule set.
    bool (*condition)(void *device, const rig_region *chain, rig_why *why);
    const char *provider; // the library's name
} rig_dispatch_rule;

// open() fills this in at info->dispatch.
typedef struct rig_dispatch_ext {
    // The first row that fits a node wins. Ends with a NULL pattern, and lasts until close().
    const rig_dispatch_rule *table;
} rig_dispatch_ext;

#endif
