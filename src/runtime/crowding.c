#include "runtime/crowding.h"

#include <pthread.h>
#include <sched.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

// Only one thread at a time may narrow a worker's cores, or it would take the other's narrowed set
// for the one to restore.
static bool begin_move(rig_whereabouts *worker, cpu_set_t *out_allowed) {
    if (atomic_exchange(&worker->is_being_moved, true))
        return false;
    if (sched_getaffinity(worker->thread, sizeof *out_allowed, out_allowed) == 0)
        return true;
    worker->is_being_moved = false;
    return false;
}

static void end_move(rig_whereabouts *worker, const cpu_set_t *allowed) {
    sched_setaffinity(worker->thread, sizeof *allowed, allowed);
    worker->is_being_moved = false;
}

static bool move_to(const rig_whereabouts *worker, int core, const cpu_set_t *allowed) {
    if (core < 0 || core >= CPU_SETSIZE || !CPU_ISSET(core, allowed))
        return false;
    cpu_set_t only;
    CPU_ZERO(&only);
    CPU_SET(core, &only);
    return sched_setaffinity(worker->thread, sizeof only, &only) == 0;
}

static void leave(rig_whereabouts *self, int core) {
    cpu_set_t allowed;
    if (core < 0 || core >= CPU_SETSIZE || !begin_move(self, &allowed))
        return;
    cpu_set_t others = allowed;
    CPU_CLR(core, &others);
    sched_setaffinity(self->thread, sizeof others, &others); // refused if there are none
    end_move(self, &allowed);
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

void rig_whereabouts_init(rig_whereabouts *self) {
    self->thread = (pid_t)syscall(SYS_gettid);
    self->has_clock =
        pthread_getcpuclockid(pthread_self(), &self->clock) == 0 && is_fine(self->clock);
}

void rig_begin_work(rig_whereabouts *self, int crowded_core) {
    if (sched_getcpu() == crowded_core)
        leave(self, crowded_core);
    atomic_store_explicit(&self->core, sched_getcpu(), memory_order_relaxed);
    self->is_working = true;
}

void rig_end_work(rig_whereabouts *self) {
    self->is_working = false;
}

bool rig_is_stalled(const rig_whereabouts *worker, int64_t *nanoseconds_run) {
    if (!worker->is_working || !worker->has_clock)
        return false;
    int64_t before = *nanoseconds_run;
    *nanoseconds_run = nanoseconds_on(worker->clock);
    return *nanoseconds_run == before && before >= 0;
}

void rig_lend_core(rig_whereabouts *worker) {
    cpu_set_t allowed;
    if (!begin_move(worker, &allowed))
        return;
    int home = worker->core;
    if (move_to(worker, sched_getcpu(), &allowed)) {
        while (worker->is_working)
            sched_yield();
        move_to(worker, home, &allowed);
    }
    end_move(worker, &allowed);
}
