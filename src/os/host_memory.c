#include "os/host_memory.h"

#include "os/cgroup.h"

#include <stdint.h>
#include <unistd.h>

typedef struct amounts {
    size_t available, total;
} amounts;

static void apply_group_limit(const char *folder, void *data) {
    amounts *memory = data;
    size_t limit = rig_read_number(folder, "memory.max", "", 0, SIZE_MAX);
    if (limit >= memory->total)
        return;
    // File pages count towards the limit too, but give way when memory is wanted.
    size_t used = rig_read_number(folder, "memory.stat", "anon ", 0, 0);
    size_t left = used < limit ? limit - used : 0;
    memory->total = limit;
    if (left < memory->available)
        memory->available = left;
}

void rig_host_memory(size_t *out_free, size_t *out_total) {
    size_t page = sysconf(_SC_PAGESIZE);
    size_t unused = page * sysconf(_SC_AVPHYS_PAGES);
    amounts memory = {1024 * rig_read_number("/proc", "meminfo", "MemAvailable:", 0, unused / 1024),
                      page * sysconf(_SC_PHYS_PAGES)};
    if (memory.available > memory.total)
        memory.available = memory.total;
    rig_each_cgroup("", apply_group_limit, &memory);
    *out_free = memory.available;
    *out_total = memory.total;
}
