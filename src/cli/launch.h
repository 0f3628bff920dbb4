// Starting a host with our libraries in it. The first three change the environment.
#ifndef RIG_CLI_LAUNCH_H
#define RIG_CLI_LAUNCH_H

#include "outrigger/driver.h"

// Checks the settings, and makes the host load the plugin.
rig_status rig_arrange_plugin(rig_why *why);
rig_status rig_preload(const char *name, rig_why *why);
// A file with no name to clean up, which any descendant can open at the path in `variable`. Returns
// its descriptor, or -1.
int rig_share_file(const char *variable);

// Returns 0 once the command has ended. If it cannot start, says why and returns what a shell
// would.
int rig_launch(char **command, int *out_wait_status);
// Ends this process as the command ended.
int rig_exit_like(int wait_status);

#endif
