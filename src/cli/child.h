#ifndef RIG_CLI_CHILD_H
#define RIG_CLI_CHILD_H

// Runs a command to its end, passing signals on. Returns its wait status, or -1 with errno set if
// it could not start.
int rig_run_child(char **command);
// Ends this process as the child ended.
int rig_exit_like(int wait_status);

#endif
