// The control groups that this process is in. Any from its own up to the root may set a limit.
#ifndef RIG_OS_CGROUP_H
#define RIG_OS_CGROUP_H

#include <stdbool.h>
#include <stddef.h>

// Calls `visit` with the folder of each. `controller` names a version 1 hierarchy, and is "" for
// version 2.
void rig_each_cgroup(const char *controller, void (*visit)(const char *folder, void *data),
                     void *data);

// Finds the first line of a file that starts with `key`, and reads the number at `position`, from
// 0, among those that follow.
size_t rig_read_number(const char *folder, const char *name, const char *key, int position,
                       size_t otherwise);

// How many cores' worth of time the process may use, rounded up; INT_MAX if it has no quota.
int rig_cpu_quota(void);

#endif
