// The `outrigger` command.
#ifndef RIG_CLI_CLI_H
#define RIG_CLI_CLI_H

#include "engine/chosen.h"
#include "util/log.h"

#include <stdio.h>
#include <stdlib.h>

enum { RIG_EXIT_FAILED = 1, RIG_EXIT_USAGE = 2 };

// Options that stand for a variable have been put in the environment by the time a command runs.
typedef struct rig_arguments {
    const char *json, *html, *trace, *node, *what_if, *backend, *save, *host; // NULL if not given
    const char *junit, *filter, *list, *fail_fast, *timeout;
    const char *file;
    char **rest; // the command to run; ends with NULL
} rig_arguments;

// Each returns the exit status.
typedef int rig_command_fn(const rig_arguments *arguments);
rig_command_fn rig_command_run, rig_command_devices, rig_command_check, rig_command_compile,
    rig_command_explain, rig_command_bench, rig_command_compare;

// Says why, unless all is well.
static inline bool rig_holds(rig_status status, const rig_why *why) {
    if (status != RIG_OK)
        rig_log("%s", why->text);
    return status == RIG_OK;
}

// Prints and frees a string, or says that memory ran out if it is NULL. main() checks the stream.
static inline bool rig_print(char *text) {
    bool has_text = text != NULL;
    if (has_text)
        fputs(text, stdout);
    else
        rig_log("no memory to print the result");
    free(text);
    return has_text;
}

// Only if standard error is a terminal. `done` is from 0 to 1, and NULL for `doing` clears the bar.
void rig_show_progress(double done, const char *doing, const char *subject);

// Prints the head of a page about a device.
static inline void rig_introduce(rig_device *device) {
    printf("%s: %s\n", device->name, device->info.description);
    if (device->driver->introduce)
        device->driver->introduce(device->state, stdout);
}

#endif
