// Settings as people type them: letter case, surrounding spaces and stray commas do not matter, and
// an empty value means the default.
#ifndef RIG_OS_SETTINGS_H
#define RIG_OS_SETTINGS_H

#include "outrigger/driver.h"

// Which of a host's intermediate results may live in our memory alone.
typedef enum rig_privacy {
    RIG_PRIVACY_COMPUTE, // those in a compute buffer
    RIG_PRIVACY_ANY,     // those in any buffer, as op tests need to exercise fusion
    RIG_PRIVACY_NONE,
} rig_privacy;

// How to compile. The strings are borrowed, and may be NULL.
typedef struct rig_options {
    bool place_all;      // the device gets every node that it accepts
    bool strict;         // and nothing is folded, since that runs on the CPU
    bool verify;         // each of the device's kernels is a region, for the plugin to check
    const char *skipped; // a comma list of passes
    const char *dump;    // a folder for the graph after each pass
} rig_options;

typedef struct rig_settings {
    const char *devices; // a comma list
    const char *report;  // NULL for no report
    rig_options options;

    bool poison;
    rig_privacy privacy;
} rig_settings;

extern const char *const rig_placements[]; // the values of OUTRIGGER_PLACE

// The strings last until their variables change.
rig_status rig_settings_read(rig_settings *out_settings, rig_why *why);

// Finds `value` among `choices`, which ends with NULL; NULL or blank gives the first. An error
// says that `what` is wrong and lists the choices.
rig_status rig_choose(const char *what, const char *value, const char *const *choices,
                      int *out_index, rig_why *why);
// The same for 0 or 1, off or on, no or yes, and false or true.
rig_status rig_choose_switch(const char *what, const char *value, bool *out_is_on, rig_why *why);

// The choice that the fewest edits turn `word` into. Up to RIG_SLIP of them are a slip in typing.
const char *rig_nearest(const char *word, const char *const *choices, int *out_distance);
enum { RIG_SLIP = 2 };

// Copies a value without its surrounding spaces, and with the home folder for a leading "~/", which
// a shell leaves alone after "--flag=" or in quotes. False if it does not fit.
bool rig_tidy(const char *value, char *out, size_t size);

// Copies the next non-blank item of a comma list likewise, and moves *list past it. One that does
// not fit ends in "...", and so matches nothing.
bool rig_next_item(const char **list, char *item, size_t size);

// True if a device's name is rather the path of a driver.
bool rig_is_library_path(const char *name);

#endif
