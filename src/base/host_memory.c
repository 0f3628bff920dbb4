#include "base/host_memory.h"

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

// Finds the first line of a file that starts with `key`, and gives the rest of it.
static bool find_line(const char *path, const char *key, char *rest, size_t size) {
    FILE *file = fopen(path, "re");
    if (!file)
        return false;
    char line[PATH_MAX];
    bool found = false;
    while (!found && fgets(line, sizeof line, file))
        found = strncmp(line, key, strlen(key)) == 0;
    fclose(file);
    if (found) {
        line[strcspn(line, "\n")] = '\0';
        snprintf(rest, size, "%s", line + strlen(key));
    }
    return found;
}

static size_t read_number(const char *folder, const char *name, const char *key, size_t otherwise) {
    char path[PATH_MAX + 64], rest[PATH_MAX], *end;
    snprintf(path, sizeof path, "%s/%s", folder, name);
    if (!find_line(path, key, rest, sizeof rest))
        return otherwise;
    size_t number = strtoull(rest, &end, 10);
    return end == rest ? otherwise : number;
}

// Any group from ours up to the root may set a limit.
static void apply_group_limits(size_t *available, size_t *total) {
    static const char root[] = "/sys/fs/cgroup";
    char folder[sizeof root + PATH_MAX] = "/sys/fs/cgroup";
    find_line("/proc/self/cgroup", "0::", folder + strlen(root), PATH_MAX);
    for (; strlen(folder) >= strlen(root); *strrchr(folder, '/') = '\0') {
        size_t limit = read_number(folder, "memory.max", "", SIZE_MAX);
        if (limit >= *total)
            continue;
        // File pages count towards the limit too, but give way when memory is wanted.
        size_t used = read_number(folder, "memory.stat", "anon ", 0);
        size_t left = used < limit ? limit - used : 0;
        *total = limit;
        if (left < *available)
            *available = left;
    }
}

void rig_host_memory(size_t *out_free, size_t *out_total) {
    size_t page = sysconf(_SC_PAGESIZE);
    size_t unused = page * sysconf(_SC_AVPHYS_PAGES);
    *out_total = page * sysconf(_SC_PHYS_PAGES);
    *out_free = 1024 * read_number("/proc", "meminfo", "MemAvailable:", unused / 1024);
    if (*out_free > *out_total)
        *out_free = *out_total;
    apply_group_limits(out_free, out_total);
}
