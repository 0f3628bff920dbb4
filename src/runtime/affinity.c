#include "runtime/affinity.h"

#include "os/cores.h"

#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// Only one thread at a time may narrow a worker's cores, or it would take the other's narrowed set
// for the one to restore.
static bool begin_move(rig_worker_affinity *worker, rig_saved_affinity *move) {
    if (atomic_exchange(&worker->is_being_moved, true))
        return false;
    if (rig_affinity_save(move, worker->thread))
        return true;
    worker->is_being_moved = false;
    return false;
}

static void end_move(rig_worker_affinity *worker, rig_saved_affinity *move) {
    rig_affinity_restore(move);
    worker->is_being_moved = false;
}

static bool move_to(rig_saved_affinity *move, int core) {
    cpu_set_t only;
    CPU_ZERO(&only);
    if (core >= 0 && core < CPU_SETSIZE)
        CPU_SET(core, &only);
    return rig_affinity_set(move, &only);
}

static void leave(rig_worker_affinity *self, int core) {
    rig_saved_affinity move;
    if (core < 0 || core >= CPU_SETSIZE || !begin_move(self, &move))
        return;
    cpu_set_t others = move.allowed;
    CPU_CLR(core, &others);
    rig_affinity_set(&move, &others);
    end_move(self, &move);
}

// -1 if the clock cannot be read.
static int64_t nanoseconds_on(clockid_t clock) {
    struct timespec time;
    return clock_gettime(clock, &time) == 0 ? time.tv_sec * INT64_C(1000000000) + time.tv_nsec : -1;
}

// Some sandboxes count running time in ticks, between which every thread would look stalled.
static bool is_fine(clockid_t clock) {
    int64_t first = nanoseconds_on(clock), second = nanoseconds_on(clock);
    return first < second && second < nanoseconds_on(clock);
}

void rig_worker_affinity_init(rig_worker_affinity *self) {
    self->thread = (pid_t)syscall(SYS_gettid);
    self->has_clock =
        pthread_getcpuclockid(pthread_self(), &self->clock) == 0 && is_fine(self->clock);
}

void rig_begin_work(rig_worker_affinity *self, int crowded_core) {
    if (sched_getcpu() == crowded_core)
        leave(self, crowded_core);
    atomic_store_explicit(&self->core, sched_getcpu(), memory_order_relaxed);
    self->is_working = true;
}

void rig_end_work(rig_worker_affinity *self) {
    self->is_working = false;
}

bool rig_is_stalled(const rig_worker_affinity *worker, int64_t *nanoseconds_run) {
    if (!worker->is_working || !worker->has_clock)
        return false;
    int64_t before = *nanoseconds_run;
    *nanoseconds_run = nanoseconds_on(worker->clock);
    return *nanoseconds_run == before && before >= 0;
}

void rig_lend_core(rig_worker_affinity *worker) {
    rig_saved_affinity move;
    if (!begin_move(worker, &move))
        return;
    int home = worker->core;
    if (move_to(&move, sched_getcpu())) {
        while (worker->is_working)
            sched_yield();
        move_to(&move, home);
    }
    end_move(worker, &move);
}
