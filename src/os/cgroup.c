#include "os/cgroup.h"

#include "os/paths.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static bool lists(const char *list, const char *name) {
    for (size_t length;; list += length + 1) {
        length = strcspn(list, ",");
        if (length == strlen(name) && strncmp(list, name, length) == 0)
            return true;
        if (!list[length])
            return false;
    }
}

// A container may be told its group's full path and yet have that group mounted as the root. Then
// only the last folder visited exists.
static void climb(const char *hierarchy, const char *group,
                  void (*visit)(const char *folder, void *data), void *data) {
    char root[PATH_MAX], folder[3 * PATH_MAX];
    rig_system_path("/sys/fs/cgroup", root, sizeof root);
    size_t top = snprintf(folder, sizeof folder, "%s%s%s", root, *hierarchy ? "/" : "", hierarchy);
    snprintf(folder + top, sizeof folder - top, "%s", *group == '/' && group[1] ? group : "");
    for (; strlen(folder) >= top; *strrchr(folder, '/') = '\0')
        visit(folder, data);
}

void rig_each_cgroup(const char *controller, void (*visit)(const char *folder, void *data),
                     void *data) {
    char path[PATH_MAX], line[PATH_MAX];
    rig_system_path("/proc/self/cgroup", path, sizeof path);
    FILE *file = fopen(path, "re");
    const char *controllers = controller, *group = "/";
    while (file && fgets(line, sizeof line, file)) { // NUMBER:CONTROLLERS:GROUP
        line[strcspn(line, "\n")] = '\0';
        char *first = strchr(line, ':'), *second = first ? strchr(first + 1, ':') : NULL;
        if (!second)
            continue;
        *second = '\0';
        if (lists(first + 1, controller)) {
            controllers = first + 1;
            group = second + 1;
            break;
        }
    }
    if (file)
        fclose(file);
    // Controllers that share a hierarchy have a folder named for them all, or one each, or both.
    climb(controller, group, visit, data);
    if (strcmp(controllers, controller) != 0)
        climb(controllers, group, visit, data);
}

size_t rig_read_number(const char *folder, const char *name, const char *key, int position,
                       size_t otherwise) {
    char path[PATH_MAX], line[256];
    bool fits = snprintf(path, sizeof path, "%s/%s", folder, name) < (int)sizeof path;
    FILE *file = fits ? fopen(path, "re") : NULL;
    if (!file)
        return otherwise;
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, key, strlen(key)) == 0;
    fclose(file);
    size_t number = otherwise;
    char *rest = line + strlen(key);
    for (int i = 0; found && i <= position; i++) {
        rest += strspn(rest, " \t");
        if (!isdigit((unsigned char)*rest)) // such as "max" or -1, which mean no limit
            return otherwise;
        number = strtoull(rest, &rest, 10);
    }
    return number;
}

static void apply_quota(size_t quota, size_t period, int *n_cores) {
    if (quota > 0 && period > 0 && (quota - 1) / period < (size_t)*n_cores)
        *n_cores = (int)((quota - 1) / period) + 1;
}

static void apply_v2_quota(const char *folder, void *n_cores) {
    apply_quota(rig_read_number(folder, "cpu.max", "", 0, 0),
                rig_read_number(folder, "cpu.max", "", 1, 0), n_cores);
}

static void apply_v1_quota(const char *folder, void *n_cores) {
    apply_quota(rig_read_number(folder, "cpu.cfs_quota_us", "", 0, 0),
                rig_read_number(folder, "cpu.cfs_period_us", "", 0, 0), n_cores);
}

int rig_cpu_quota(void) {
    int n_cores = INT_MAX;
    rig_each_cgroup("", apply_v2_quota, &n_cores);
    rig_each_cgroup("cpu", apply_v1_quota, &n_cores);
    return n_cores;
}
