#include "base/cores.h"

#include "base/system.h"

#include <limits.h>
#include <stdlib.h>

// The scheduler's own measure, out of 1024; 0 if there is none.
static long capacity_of(int core) {
    char name[64], path[PATH_MAX], line[32] = "";
    snprintf(name, sizeof name, "/sys/devices/system/cpu/cpu%d/cpu_capacity", core);
    rig_system_path(name, path, sizeof path);
    FILE *file = fopen(path, "re");
    if (!file)
        return 0;
    bool is_read = fgets(line, sizeof line, file) != NULL;
    fclose(file);
    return is_read ? strtol(line, NULL, 10) : 0;
}

bool rig_find_big_cores(cpu_set_t *out_cores) {
    cpu_set_t allowed;
    if (sched_getaffinity(0, sizeof allowed, &allowed) != 0)
        return false;
    long capacities[CPU_SETSIZE], largest = 0;
    for (int core = 0; core < CPU_SETSIZE; core++) {
        capacities[core] = CPU_ISSET(core, &allowed) ? capacity_of(core) : 0;
        largest = capacities[core] > largest ? capacities[core] : largest;
    }
    // Big cores of one chip differ a little in their clocks.
    CPU_ZERO(out_cores);
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (4 * capacities[core] > 3 * largest)
            CPU_SET(core, out_cores);
    return largest > 0 && !CPU_EQUAL(out_cores, &allowed);
}
