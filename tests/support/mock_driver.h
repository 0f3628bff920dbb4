// `ref` with faults and preferences that a test chooses.
#ifndef RIG_TESTS_MOCK_DRIVER_H
#define RIG_TESTS_MOCK_DRIVER_H

#include "outrigger/ext/dispatch.h"
#include "outrigger/ext/passes.h"
#include "outrigger/ext/textures.h"

typedef struct mock_habits {
    bool (*accept)(const rig_node *node, rig_offer *offer, rig_why *why); // NULL accepts all
    bool (*skips)(const rig_node *node);                                  // pretends to run it
    double launch_seconds, seconds_per_byte;
    bool fails_to_run;
    const rig_pass_edit *pass_edits;
    const rig_dispatch_rule *dispatch_table;
    bool packs_channels;
    rig_texture_size largest_texture; // if it is not empty, every scope is offered
} mock_habits;

// There is one mock, so each call replaces the habits of the last.
const rig_driver *mock_driver(mock_habits habits);

#endif
