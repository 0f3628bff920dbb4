// The `outrigger` command.
#ifndef RIG_CLI_CLI_H
#define RIG_CLI_CLI_H

#include <stdbool.h>

enum { RIG_EXIT_FAILED = 1, RIG_EXIT_USAGE = 2 };

// Options that stand for a variable have been put in the environment by the time a command runs.
typedef struct rig_arguments {
    bool json;
    const char *file;
    char **rest; // the command to run; ends with NULL
} rig_arguments;

// Each returns the exit status.
typedef int rig_command_fn(const rig_arguments *arguments);
rig_command_fn rig_command_run, rig_command_devices, rig_command_check, rig_command_compile;

// Runs a command to its end, passing signals on. Returns its wait status, or -1 with errno set if
// it could not start.
int rig_run_child(char **command);
// Ends this process as the child ended.
int rig_exit_like(int wait_status);

#endif
