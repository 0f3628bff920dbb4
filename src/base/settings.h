// The OUTRIGGER_ environment variables; docs/usage.md describes each.
//
// Values are read as people type them: letter case and surrounding spaces do not matter, and an
// empty value means the default.
#ifndef RIG_BASE_SETTINGS_H
#define RIG_BASE_SETTINGS_H

#include "outrigger/driver.h"

// Which of a host's intermediate results may live in our memory alone.
typedef enum rig_privacy {
    RIG_PRIVACY_COMPUTE, // those in a compute buffer
    RIG_PRIVACY_ANY,     // those in any buffer, as op tests need to exercise fusion
    RIG_PRIVACY_NONE,
} rig_privacy;

// How to compile. The strings point into the environment, and may be NULL.
typedef struct rig_options {
    bool place_all;      // the device gets every node that it accepts
    bool strict;         // and nothing is folded, since that runs on the CPU
    bool verify;         // each of the device's kernels is a region, for the plugin to check
    const char *skipped; // a comma list of passes
    const char *dump;    // a folder for the graph after each pass
} rig_options;

typedef struct rig_settings {
    const char *devices; // a comma list; points into the environment
    const char *report;  // likewise; NULL for no report
    rig_options options;

    bool poison;
    rig_privacy privacy;
} rig_settings;

rig_status rig_settings_read(rig_settings *out_settings, rig_why *why);

// Finds `value` among `choices`, which ends with NULL; NULL or blank gives the first. An error
// says that `what` is wrong and lists the choices.
rig_status rig_choose(const char *what, const char *value, const char *const *choices,
                      int *out_index, rig_why *why);

// Copies the next non-blank item of a comma list, without its spaces, and moves *list past it.
bool rig_next_item(const char **list, char *item, size_t size);

#endif
