// Which cores our work may use.
#ifndef RIG_BASE_CORES_H
#define RIG_BASE_CORES_H

#include <sched.h>
#include <stdbool.h>

// The fast ones among those that this thread may use. False if all of its cores are alike, or the
// system does not say.
bool rig_find_big_cores(cpu_set_t *out_cores);

// Those that this thread may use. If they are fewer than `n_wanted` because the host has pinned
// each of its threads to a core or two, also those of its other threads.
void rig_find_team_cores(int n_wanted, cpu_set_t *out_cores);

// A thread's cores, narrowed for a while. Someone else, such as taskset, may set them meanwhile,
// and then has the last word.
typedef struct rig_confinement {
    pid_t thread; // 0 for the caller
    cpu_set_t allowed, present;
} rig_confinement;

bool rig_confinement_begin(rig_confinement *self, pid_t thread);
// To those of `cores` that it was allowed. False, with nothing changed, if there are none.
bool rig_confine(rig_confinement *self, const cpu_set_t *cores);
void rig_confinement_end(rig_confinement *self);

#endif
