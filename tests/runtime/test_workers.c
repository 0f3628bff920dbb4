#include "diagnostics/conformance/samples.h"
#include "os/system.h"
#include "support/testing.h"

#include <sys/syscall.h>
#include <unistd.h>

enum { MOST_TASKS = 300, MOST_THREADS = 7 };

typedef struct ledger {
    atomic_int runs[MOST_TASKS], occupants[MOST_THREADS], faults;
    int n_threads;
} ledger;

// However few cores this machine has.
static rig_workers *workers_up_to(int most) {
    return present(rig_workers_new((rig_core_budget){.n_sought = MOST_THREADS, .n_usable = most}));
}

static void record(void *data, int64_t task, int thread) {
    ledger *book = data;
    if (thread >= book->n_threads || book->occupants[thread]++ != 0)
        book->faults++;
    book->runs[task]++;
    book->occupants[thread]--;
}

static void run_members_in_turn(void *owner, void (*member)(void *data, int thread), void *data) {
    for (int thread = ((ledger *)owner)->n_threads - 1; thread >= 0; thread--)
        member(data, thread);
}

TEST(every_task_runs_once_whatever_the_threads_do) {
    rig_workers *workers = workers_up_to(MOST_THREADS);
    uint64_t seed = 1;
    for (int round = 0; round < 3000; round++) {
        ledger book = {.n_threads = 1 + (int)rig_random_below(&seed, MOST_THREADS)};
        int64_t n_tasks = rig_random_below(&seed, MOST_TASKS);
        rig_team team = {run_members_in_turn, &book};
        rig_workers_run(workers, book.n_threads, round % 16 ? NULL : &team, n_tasks, record, &book);
        assert_int_equal(book.faults, 0);
        for (int task = 0; task < MOST_TASKS; task++)
            assert_int_equal(book.runs[task], task < n_tasks);
    }
    rig_workers_free(workers);
}

static void record_and_yield(void *data, int64_t task, int thread) {
    record(data, task, thread);
    if (task % 64 == 0)
        usleep(1);
}

TEST(threads_beyond_the_most_are_not_used) {
    rig_workers *workers = workers_up_to(2);
    for (int round = 0; round < 20; round++) {
        ledger book = {.n_threads = 2};
        rig_workers_run(workers, MOST_THREADS, NULL, MOST_TASKS, record_and_yield, &book);
        assert_int_equal(book.faults, 0);
        for (int task = 0; task < MOST_TASKS; task++)
            assert_int_equal(book.runs[task], 1);
    }
    rig_workers_free(workers);
}

// Waits here are for something that must happen, so the limit only turns a hang into a failure.
static bool is_still_patient(int *n_naps) {
    usleep(1000);
    return ++*n_naps < 60000;
}

typedef struct meeting {
    int n_threads;
    atomic_int n_present;
    long thread_ids[MOST_THREADS];
} meeting;

// No thread can take a second task, so each must come and take one.
static void meet(void *data, int64_t task, int thread) {
    (void)task;
    meeting *m = data;
    m->thread_ids[thread] = syscall(SYS_gettid);
    m->n_present++;
    for (int n_naps = 0; m->n_present < m->n_threads && is_still_patient(&n_naps);)
        continue;
}

// A thread that spins or yields stays in state R.
static bool is_asleep(long thread_id) {
    char path[64], line[512] = "";
    snprintf(path, sizeof path, "/proc/self/task/%ld/stat", thread_id);
    FILE *file = present(fopen(path, "re"));
    assert_non_null(fgets(line, sizeof line, file));
    fclose(file);
    return strstr(line, ") S ") != NULL;
}

TEST(idle_workers_go_to_sleep_and_wake_for_more_work) {
    rig_workers *workers = workers_up_to(MOST_THREADS);
    for (int round = 0; round < 3; round++) {
        meeting m = {.n_threads = 4};
        rig_workers_run(workers, m.n_threads, NULL, m.n_threads, meet, &m);
        for (int thread = 1; thread < m.n_threads; thread++) {
            assert_int_not_equal(m.thread_ids[thread], 0);
            for (int n_naps = 0; !is_asleep(m.thread_ids[thread]);)
                assert_true(is_still_patient(&n_naps));
        }
    }
    rig_workers_free(workers);
}

static void *stay_pinned(void *gate) {
    pthread_barrier_wait(gate);
    return NULL;
}

static void note_cores(void *out_cores, int64_t task, int thread) {
    (void)task;
    cpu_set_t *cores = out_cores;
    sched_getaffinity(0, sizeof *cores, &cores[thread]);
    usleep(1000);
}

// The cores that a second thread is given, if there is one, when the caller keeps to `own` and
// the process's only other thread to `peers`.
static cpu_set_t cores_of_worker(const cpu_set_t *own, const cpu_set_t *peers) {
    cpu_set_t before, cores[2] = {0};
    pthread_t peer;
    pthread_barrier_t gate;
    pthread_barrier_init(&gate, NULL, 2);
    sched_getaffinity(0, sizeof before, &before);
    sched_setaffinity(0, sizeof *peers, peers);
    assert_true(rig_start_thread(&peer, stay_pinned, &gate));
    sched_setaffinity(0, sizeof *own, own);
    rig_workers *workers = present(rig_workers_new((rig_core_budget){0}));
    rig_workers_run(workers, 2, NULL, MOST_TASKS, note_cores, cores);
    rig_workers_free(workers);
    pthread_barrier_wait(&gate);
    pthread_join(peer, NULL);
    sched_setaffinity(0, sizeof before, &before);
    return cores[1];
}

TEST(workers_use_the_cores_that_a_host_has_pinned_its_threads_to_and_no_others) {
    cpu_set_t all, first = {0}, second = {0};
    sched_getaffinity(0, sizeof all, &all);
    if (CPU_COUNT(&all) < 2)
        skip();
    for (int core = 0; CPU_COUNT(&second) == 0; core++)
        if (CPU_ISSET(core, &all))
            CPU_SET(core, CPU_COUNT(&first) ? &second : &first);
    cpu_set_t given = cores_of_worker(&first, &second), outside;
    CPU_XOR(&outside, &all, &first);
    CPU_XOR(&outside, &outside, &second);
    CPU_AND(&outside, &outside, &given);
    assert_true(CPU_COUNT(&given) > 0 && CPU_COUNT(&outside) == 0);
    given = cores_of_worker(&first, &first); // as under taskset
    assert_int_equal(CPU_COUNT(&given), 0);
    given = cores_of_worker(&first, &all);
    assert_int_equal(CPU_COUNT(&given), 0);
}

typedef struct race {
    int slow_thread;
    atomic_int n_begun[2];
} race;

// The slow thread's first task lasts until the other has begun all the rest.
static void run_at_two_speeds(void *data, int64_t task, int thread) {
    (void)task;
    race *r = data;
    r->n_begun[thread]++;
    int n_awaited = thread == r->slow_thread ? MOST_TASKS - 1 : 1;
    for (int n_naps = 0; r->n_begun[!thread] < n_awaited && is_still_patient(&n_naps);)
        continue;
}

TEST(a_fast_thread_takes_over_a_slow_ones_share) {
    rig_workers *workers = workers_up_to(MOST_THREADS);
    for (int slow = 0; slow < 2; slow++) {
        race r = {.slow_thread = slow};
        rig_workers_run(workers, 2, NULL, MOST_TASKS, run_at_two_speeds, &r);
        assert_int_equal(r.n_begun[slow], 1);
        assert_int_equal(r.n_begun[!slow], MOST_TASKS - 1);
    }
    rig_workers_free(workers);
}
