#include "base/cores.h"

#include "base/paths.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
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
    long capacity = is_read ? strtol(line, NULL, 10) : 0;
    return capacity < 0 ? 0 : capacity > 1024 ? 1024 : capacity;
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

// A thread that is allowed more cores than the caller has not been pinned, and says nothing.
static void add_cores_of_peers(cpu_set_t *cores) {
    int n_own = CPU_COUNT(cores);
    DIR *threads = opendir("/proc/self/task");
    if (!threads)
        return;
    for (const struct dirent *each; (each = readdir(threads)) != NULL;) {
        cpu_set_t theirs;
        if (sched_getaffinity((pid_t)strtol(each->d_name, NULL, 10), sizeof theirs, &theirs) == 0 &&
            CPU_COUNT(&theirs) <= n_own)
            CPU_OR(cores, cores, &theirs);
    }
    closedir(threads);
}

// OMP_PROC_BIND pins the first thread as the program starts, and the rest may never be made.
static void add_openmp_places(void *openmp, cpu_set_t *cores) {
    union {
        void *pointer;
        int (*of_all)(void), (*of_place)(int place);
        void (*list)(int place, int *out_cores);
    } binding = {dlsym(openmp, "omp_get_proc_bind")},
      n_places = {dlsym(openmp, "omp_get_num_places")},
      n_cores = {dlsym(openmp, "omp_get_place_num_procs")},
      ids = {dlsym(openmp, "omp_get_place_proc_ids")};
    if (!binding.pointer || !n_places.pointer || !n_cores.pointer || !ids.pointer ||
        !binding.of_all())
        return;
    for (int place = 0; place < n_places.of_all(); place++) {
        int listed[CPU_SETSIZE], count = n_cores.of_place(place);
        if (count > CPU_SETSIZE)
            continue;
        ids.list(place, listed);
        for (int i = 0; i < count; i++)
            CPU_SET(listed[i], cores);
    }
}

void rig_find_team_cores(int n_wanted, cpu_set_t *out_cores) {
    static const char *const libraries[] = {"libgomp.so.1", "libomp.so", "libomp.so.5", NULL};
    CPU_ZERO(out_cores);
    if (sched_getaffinity(0, sizeof *out_cores, out_cores) != 0 || CPU_COUNT(out_cores) >= n_wanted)
        return;
    add_cores_of_peers(out_cores);
    for (int i = 0; libraries[i] && CPU_COUNT(out_cores) < n_wanted; i++) {
        void *openmp = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD);
        if (!openmp)
            continue;
        add_openmp_places(openmp, out_cores);
        dlclose(openmp);
    }
}

bool rig_confinement_begin(rig_confinement *self, pid_t thread) {
    *self = (rig_confinement){.thread = thread};
    bool is_known = sched_getaffinity(thread, sizeof self->allowed, &self->allowed) == 0;
    self->present = self->allowed;
    return is_known;
}

bool rig_confine(rig_confinement *self, const cpu_set_t *cores) {
    cpu_set_t found, wanted;
    if (sched_getaffinity(self->thread, sizeof found, &found) != 0)
        return false;
    if (!CPU_EQUAL(&found, &self->present))
        self->allowed = self->present = found;
    CPU_AND(&wanted, cores, &self->allowed);
    if (!CPU_EQUAL(&wanted, &found) && sched_setaffinity(self->thread, sizeof wanted, &wanted) != 0)
        return false;
    self->present = wanted;
    return true;
}

void rig_confinement_end(rig_confinement *self) {
    if (!CPU_EQUAL(&self->present, &self->allowed))
        rig_confine(self, &self->allowed);
}
