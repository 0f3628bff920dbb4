// Each thread is dealt a run of consecutive tasks and takes them from the front, which keeps its
// memory reads sequential. One that runs out steals from the back of another's run. The caller
// waits for tasks, not for threads, so a worker that is asleep or late holds nobody up.
#include "runtime/workers.h"

#include "os/pages.h"
#include "os/system.h"
#include "runtime/affinity.h"
#include "util/util.h"

#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <stdalign.h>
#include <stdatomic.h>
#include <string.h>

// Long enough to bridge the gap between two tokens.
static const double spin_seconds = 1e-3;
static const double seconds_between_tries = 0.1;

typedef struct worker {
    alignas(RIG_ALIGNMENT) _Atomic uint64_t run; // first task << 32 | end
    alignas(RIG_ALIGNMENT) atomic_bool is_asleep;
    sem_t alarm;
    pthread_t handle;
    rig_workers *pool;
    alignas(RIG_ALIGNMENT) rig_worker_affinity affinity;
    int64_t nanoseconds_run; // when the caller last looked
} worker;

struct rig_workers {
    alignas(RIG_ALIGNMENT) _Atomic uint64_t round;
    rig_task_fn *task;
    void *data;
    atomic_int n_runs, callers_core;
    atomic_int n_allowed; // our threads from this number up must leave the tasks alone
    atomic_bool is_closing;
    int n_started;
    unsigned generation;
    alignas(RIG_ALIGNMENT) _Atomic int64_t n_unfinished;
    rig_core_budget budget;
    double next_try; // to start a thread, once the system has refused one
    worker threads[RIG_MAX_THREADS];
};

static bool take(worker *from, bool from_front, int64_t *out_task) {
    uint64_t run = atomic_load_explicit(&from->run, memory_order_relaxed);
    for (;;) {
        uint32_t first = run >> 32, end = (uint32_t)run;
        if (first == end)
            return false;
        *out_task = from_front ? first : end - 1;
        if (atomic_compare_exchange_weak(&from->run, &run,
                                         from_front ? run + ((uint64_t)1 << 32) : run - 1))
            return true;
    }
}

// A task that has been taken keeps its round from ending, so `task` and `data` are then current.
static void work(void *argument, int thread) {
    rig_workers *pool = argument;
    int n_runs = pool->n_runs;
    int64_t task, n_done = 0;
    for (int i = 0; i < n_runs && thread < n_runs; i++)
        for (; take(&pool->threads[(thread + i) % n_runs], i == 0, &task); n_done++)
            pool->task(pool->data, task, thread);
    if (n_done)
        pool->n_unfinished -= n_done;
}

static void await_round(worker *self, int thread, uint64_t seen) {
    rig_workers *pool = self->pool;
    double deadline = 0;
    for (unsigned spins = 0; thread < pool->n_allowed;) {
        if (pool->round != seen)
            return;
        if (!rig_spin(&spins))
            continue;
        // Yielding to another program would cost us most of our share of the core.
        if (sched_getcpu() == pool->callers_core)
            sched_yield();
        if (deadline == 0)
            deadline = rig_seconds_now() + spin_seconds;
        else if (rig_seconds_now() > deadline)
            break;
    }
    self->is_asleep = true;
    // Another thread that clears `is_asleep` will post the semaphore, so we must then wait for it.
    if (pool->round != seen && atomic_exchange(&self->is_asleep, false))
        return;
    while (sem_wait(&self->alarm) != 0)
        continue;
}

static void *serve(void *argument) {
    worker *self = argument;
    rig_workers *pool = self->pool;
    int thread = (int)(self - pool->threads);
    rig_worker_affinity_init(&self->affinity);
    for (;;) {
        uint64_t seen = pool->round;
        if (pool->is_closing)
            return NULL;
        rig_begin_work(&self->affinity, pool->callers_core);
        if (thread < pool->n_allowed)
            work(pool, thread);
        rig_end_work(&self->affinity);
        await_round(self, thread, seen);
    }
}

static void wake(worker *sleeper) {
    if (sleeper->is_asleep && atomic_exchange(&sleeper->is_asleep, false))
        sem_post(&sleeper->alarm);
}

// If the system refuses a thread, the others steal its tasks.
static void start_threads(rig_workers *pool, int n_threads) {
    for (; pool->n_started < n_threads; pool->n_started++) {
        worker *fresh = &pool->threads[pool->n_started];
        fresh->pool = pool;
        sem_init(&fresh->alarm, 0, 0);
        if (!rig_start_thread(&fresh->handle, serve, fresh)) {
            pool->next_try = rig_seconds_now() + seconds_between_tries;
            break;
        }
        // We pin the new thread, since it would have to wait for a turn on our core to pin itself.
        rig_pin_member(&pool->budget.for_workers, pool->n_started, fresh->handle);
    }
}

static void allow_threads(rig_workers *pool, int n_allowed) {
    if (n_allowed != pool->n_allowed) {
        pool->n_allowed = n_allowed;
        for (int i = n_allowed; i < pool->n_started; i++)
            while (pool->threads[i].affinity.is_working)
                sched_yield();
    }
    if (pool->n_started < n_allowed && rig_seconds_now() >= pool->next_try)
        start_threads(pool, n_allowed);
}

static void begin_generation(rig_workers *pool, rig_core_budget budget) {
    pool->n_started = 1;
    pool->generation = rig_generation();
    pool->budget = budget;
}

static void forget_parents_threads(rig_workers *pool) {
    if (pool->generation == rig_generation())
        return;
    rig_core_budget budget = {.chosen = pool->budget.chosen};
    begin_generation(memset(pool, 0, sizeof *pool), budget);
}

static void await_tasks(rig_workers *pool) {
    for (unsigned spins = 0; pool->n_unfinished != 0;) {
        if (!rig_spin(&spins))
            continue;
        for (int i = 1; i < pool->n_started && pool->n_unfinished != 0; i++) {
            worker *other = &pool->threads[i];
            if (rig_is_stalled(&other->affinity, &other->nanoseconds_run))
                rig_lend_core(&other->affinity);
            if (other->affinity.is_working && other->affinity.core == sched_getcpu())
                sched_yield(); // the system would not move it
        }
    }
}

rig_workers *rig_workers_new(rig_core_budget budget) {
    rig_workers *pool = rig_pages_alloc(sizeof *pool);
    if (pool)
        begin_generation(pool, budget);
    return pool;
}

void rig_workers_free(rig_workers *workers) {
    if (!workers)
        return;
    forget_parents_threads(workers);
    workers->is_closing = true;
    workers->round++;
    for (int i = 1; i < workers->n_started; i++) {
        wake(&workers->threads[i]);
        pthread_join(workers->threads[i].handle, NULL);
        sem_destroy(&workers->threads[i].alarm);
    }
    rig_pages_free(workers, sizeof *workers);
}

void rig_workers_run(rig_workers *workers, int n_threads, const rig_team *team, int64_t n_tasks,
                     rig_task_fn *task, void *data) {
    if (workers) {
        forget_parents_threads(workers);
        n_threads = rig_usable_threads(&workers->budget, n_threads);
    }
    if (!workers || n_tasks <= 1 || n_threads <= 1) {
        for (int64_t i = 0; i < n_tasks; i++)
            task(data, i, 0);
        return;
    }
    atomic_store_explicit(&workers->callers_core, sched_getcpu(), memory_order_relaxed);
    allow_threads(workers, team ? 1 : n_threads);

    int n_runs = (int)rig_min(n_threads, n_tasks);
    workers->task = task;
    workers->data = data;
    atomic_store_explicit(&workers->n_runs, n_runs, memory_order_relaxed);
    atomic_store_explicit(&workers->n_unfinished, n_tasks, memory_order_relaxed);
    for (int i = 0; i < n_runs; i++) {
        uint64_t first = n_tasks * i / n_runs, end = n_tasks * (i + 1) / n_runs;
        atomic_store_explicit(&workers->threads[i].run, first << 32 | end, memory_order_release);
    }

    if (team) {
        team->run(team->owner, work, workers);
    } else {
        workers->round++;
        for (int i = 1; i < rig_min(n_runs, workers->n_started); i++)
            wake(&workers->threads[i]);
    }
    work(workers, 0);
    await_tasks(workers);
}
