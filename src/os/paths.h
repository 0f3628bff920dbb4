// Where files are.
#ifndef RIG_OS_PATHS_H
#define RIG_OS_PATHS_H

#include <stddef.h>

// `path` below OUTRIGGER_SYSROOT, which a test or a container may set to stand for the root.
void rig_system_path(const char *path, char *out, size_t size);

// The path of a library that is installed with Outrigger's, whether or not it exists.
void rig_own_library_path(const char *name, char *out, size_t size);

// `path` need not exist.
void rig_absolute_path(const char *path, char *out, size_t size);

#endif
