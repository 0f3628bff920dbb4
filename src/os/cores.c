#include "os/cores.h"

#include "os/cgroup.h"
#include "os/objects.h"
#include "os/paths.h"
#include "os/system.h"
#include "util/util.h"

#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// The scheduler's own measure, out of 1024; 0 if there is none.
static long capacity_of(int core) {
    char name[64], folder[PATH_MAX];
    snprintf(name, sizeof name, "/sys/devices/system/cpu/cpu%d", core);
    rig_system_path(name, folder, sizeof folder);
    size_t capacity = rig_read_number(folder, "cpu_capacity", "", 0, 0);
    return capacity > 1024 ? 1024 : (long)capacity;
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

// Adds the cores of the process's other pinned threads. A thread that is allowed more cores than
// the caller is not pinned, so it is ignored.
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

// A Python wheel's copy has a hash after its name.
static bool is_openmp(const rig_object *library) {
    const char *name = basename(library->path);
    return strncmp(name, "libgomp", strlen("libgomp")) == 0 ||
           strncmp(name, "libomp", strlen("libomp")) == 0;
}

// Finds the cores that this thread may use. If they are fewer than `n_wanted` because the host has
// pinned each of its threads to a core or two, it adds those of the host's other threads.
static void find_team_cores(int n_wanted, cpu_set_t *out_cores) {
    CPU_ZERO(out_cores);
    if (sched_getaffinity(0, sizeof *out_cores, out_cores) != 0 || CPU_COUNT(out_cores) >= n_wanted)
        return;
    add_cores_of_peers(out_cores);
    rig_object library;
    for (int i = 1; CPU_COUNT(out_cores) < n_wanted && rig_object_at(i, &library); i++) {
        void *openmp = is_openmp(&library) ? rig_object_open(&library) : NULL;
        if (!openmp)
            continue;
        add_openmp_places(openmp, out_cores);
        dlclose(openmp);
    }
}

int rig_usable_threads(rig_core_budget *budget, int n_wanted) {
    if (n_wanted > budget->n_sought) {
        cpu_set_t *cores = &budget->for_workers.cores;
        bool is_chosen = CPU_COUNT(&budget->chosen.cores) > 0;
        budget->for_workers = budget->chosen;
        if (!is_chosen)
            find_team_cores(n_wanted, cores);
        budget->n_sought = n_wanted;
        budget->n_usable = (int)rig_max(1, rig_min(CPU_COUNT(cores), rig_cpu_quota()));
        if (!is_chosen && CPU_COUNT(cores) == rig_processor_count())
            CPU_ZERO(cores);
    }
    return (int)rig_min(n_wanted, budget->n_usable);
}

bool rig_affinity_equals(const rig_affinity *a, const rig_affinity *b) {
    return CPU_EQUAL(&a->cores, &b->cores) && a->is_strict == b->is_strict &&
           a->callers_core == b->callers_core;
}

// Sets the mask and reads it back, since only the kernel knows which cores are in our cpuset.
bool rig_keep_usable_cores(cpu_set_t *cores) {
    cpu_set_t before;
    if (sched_getaffinity(0, sizeof before, &before) != 0 ||
        sched_setaffinity(0, sizeof *cores, cores) != 0)
        return false;
    sched_getaffinity(0, sizeof *cores, cores);
    sched_setaffinity(0, sizeof before, &before);
    return true;
}

// The nth core of the set, from 0, skipping `excluded`. Returns `excluded` if there are too few.
static int nth_core(const cpu_set_t *cores, int nth, int excluded) {
    for (int core = 0; core < CPU_SETSIZE; core++)
        if (CPU_ISSET(core, cores) && core != excluded && nth-- == 0)
            return core;
    return excluded;
}

// A caller that is already pinned to one of the chosen cores stays on it, since the host may have
// given the others to its own workers.
void rig_pin_caller(rig_affinity *affinity) {
    cpu_set_t present;
    bool is_placed = affinity->is_strict && sched_getaffinity(0, sizeof present, &present) == 0 &&
                     CPU_COUNT(&present) == 1 &&
                     CPU_ISSET(nth_core(&present, 0, -1), &affinity->cores);
    if (affinity->is_strict)
        affinity->callers_core = nth_core(is_placed ? &present : &affinity->cores, 0, -1);
    if (!is_placed)
        rig_pin_member(affinity, 0, pthread_self());
}

void rig_pin_member(const rig_affinity *affinity, int thread, pthread_t handle) {
    cpu_set_t cores = affinity->cores;
    if (CPU_COUNT(&cores) == 0)
        return;
    if (affinity->is_strict) {
        int first = affinity->callers_core;
        CPU_ZERO(&cores);
        CPU_SET(thread == 0 ? first : nth_core(&affinity->cores, thread - 1, first), &cores);
    }
    pthread_setaffinity_np(handle, sizeof cores, &cores);
}

bool rig_affinity_save(rig_saved_affinity *self, pid_t thread) {
    *self = (rig_saved_affinity){.thread = thread};
    bool is_known = sched_getaffinity(thread, sizeof self->allowed, &self->allowed) == 0;
    self->present = self->allowed;
    return is_known;
}

bool rig_affinity_set(rig_saved_affinity *self, const cpu_set_t *cores) {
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

void rig_affinity_restore(rig_saved_affinity *self) {
    if (!CPU_EQUAL(&self->present, &self->allowed))
        rig_affinity_set(self, &self->allowed);
}
