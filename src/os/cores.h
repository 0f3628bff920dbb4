// Which cores our work may use.
#ifndef RIG_OS_CORES_H
#define RIG_OS_CORES_H

#include <pthread.h>
#include <sched.h>
#include <stdbool.h>

// Finds the fast cores among those that this thread may use. False if they are all alike, or the
// system does not say.
bool rig_find_big_cores(cpu_set_t *out_cores);

// The cores that a user has chosen for a team of threads. A zeroed one chooses nothing.
typedef struct rig_affinity {
    cpu_set_t cores;
    bool is_strict;   // each thread keeps to a core of its own
    int callers_core; // that of thread 0, if so
} rig_affinity;

bool rig_affinity_equals(const rig_affinity *a, const rig_affinity *b);
// Removes the cores that the system would not give us. False if that is all of them.
bool rig_keep_usable_cores(cpu_set_t *cores);
// Pins the calling thread as thread 0, and sets `callers_core`.
void rig_pin_caller(rig_affinity *affinity);
// Pins any other member of the team. Call rig_pin_caller() first.
void rig_pin_member(const rig_affinity *affinity, int thread, pthread_t handle);

// The cores that a team of threads may use. Start from a zeroed one, with `chosen` set if the user
// has chosen cores.
typedef struct rig_core_budget {
    rig_affinity chosen;
    rig_affinity for_workers; // with no cores if they can keep those of the thread that starts them
    int n_sought, n_usable;
} rig_core_budget;

// At most one thread for each core, and no more than the CPU quota can keep running. Any others
// would only get in their way.
int rig_usable_threads(rig_core_budget *budget, int n_wanted);

// A thread's cores, narrowed for a while. Someone else, such as taskset, may set them meanwhile,
// and then has the last word.
typedef struct rig_saved_affinity {
    pid_t thread; // 0 for the caller
    cpu_set_t allowed, present;
} rig_saved_affinity;

bool rig_affinity_save(rig_saved_affinity *self, pid_t thread);
// Narrows the thread to those of `cores` that it was allowed. False, doing nothing, if none.
bool rig_affinity_set(rig_saved_affinity *self, const cpu_set_t *cores);
void rig_affinity_restore(rig_saved_affinity *self);

#endif
