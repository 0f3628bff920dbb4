// Starting a host with our libraries in it. The first three change the environment.
#ifndef RIG_CLI_LAUNCH_H
#define RIG_CLI_LAUNCH_H

#include "outrigger/driver.h"

// Checks the settings, and makes the host load the plugin.
rig_status rig_arrange_plugin(const char *program, rig_why *why);
rig_status rig_preload(const char *name, rig_why *why);
// A file with no name to clean up, which any descendant can open at the path in `variable`. Returns
// its descriptor, or -1.
int rig_share_file(const char *variable);

// Looks on PATH, unless the name has a slash. `out_path` has PATH_MAX bytes, and holds no link.
bool rig_find_program(const char *name, char *out_path);
bool rig_is_model_file(const char *path);
// For an `ollama`: whether it is 0.30 or later, and so has a llama-server beside it.
bool rig_is_recent_ollama(const char *name);

#define RIG_HOW_TO_GET_LLAMA                                                                       \
    "Outrigger does not bring llama.cpp: get a build from "                                        \
    "https://github.com/ggml-org/llama.cpp/releases, and put its folder on PATH"

// Returns 0 once the command has ended. If it cannot start, says why and returns what a shell
// would.
int rig_launch(char **command, int *out_wait_status);
// Ends this process as the command ended.
int rig_exit_like(int wait_status);

#endif
