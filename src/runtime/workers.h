// Threads that share out numbered tasks. One thread at a time uses a given rig_workers.
#ifndef RIG_RUNTIME_WORKERS_H
#define RIG_RUNTIME_WORKERS_H

#include "os/cores.h"
#include "outrigger/driver.h"

#define RIG_MAX_THREADS 256

typedef struct rig_workers rig_workers;

// One turn of a loop that waits. Returns true every few microseconds.
static inline bool rig_spin(unsigned *count) {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
    return ++*count % 512 == 0;
}

// Someone else's threads, of which the caller is number 0. run() has the others call `member`, and
// need not wait for them: a call that comes late, or again, does no harm.
typedef struct rig_team {
    void (*run)(void *owner, void (*member)(void *data, int thread), void *data);
    void *owner;
} rig_team;

// NULL if memory ran out. No thread starts until there is work for it, and a forked child starts
// its own. The budget limits how many are used, and says where. The caller pins itself.
rig_workers *rig_workers_new(rig_core_budget budget);
void rig_workers_free(rig_workers *workers);

// As rig_context.parallel(). The caller is thread 0, and works alone if `workers` is NULL. If
// `team` is not NULL its threads do the work and ours stay asleep, since two pools that both spin
// would fight for the same cores.
void rig_workers_run(rig_workers *workers, int n_threads, const rig_team *team, int64_t n_tasks,
                     rig_task_fn *task, void *data);

#endif
