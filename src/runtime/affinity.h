// Moves workers between cores when another program wants one of them.
//
// Left alone, the scheduler loses us that whole core and often more. It may put two of our threads
// on one core, which to it is as fair as any other pairing. Or it puts a worker aside for
// milliseconds in the middle of a task, and every other thread waits. No move outlasts the call
// that makes it: the worker is again allowed wherever it was before.
#ifndef RIG_RUNTIME_AFFINITY_H
#define RIG_RUNTIME_AFFINITY_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

// Start from a zeroed one.
typedef struct rig_worker_affinity {
    pid_t thread;
    clockid_t clock; // of its own running time
    bool has_clock;
    atomic_int core; // where it began its present work
    atomic_bool is_working, is_being_moved;
} rig_worker_affinity;

// The worker calls these: the first once, and the others around each spell of work. It leaves
// `crowded_core` first, if it is there and is allowed anywhere else.
void rig_worker_affinity_init(rig_worker_affinity *self);
void rig_begin_work(rig_worker_affinity *self, int crowded_core);
void rig_end_work(rig_worker_affinity *self);

// True if the worker has work, and has not run at all since the call that set *nanoseconds_run.
bool rig_is_stalled(const rig_worker_affinity *worker, int64_t *nanoseconds_run);

// Lets the worker run on the caller's core until its work ends, if it is allowed there.
void rig_lend_core(rig_worker_affinity *worker);

#endif
