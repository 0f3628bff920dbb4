#include "conformance/samples.h"
#include "support/testing.h"

enum { MOST_TASKS = 300, MOST_THREADS = 7 };

typedef struct ledger {
    atomic_int runs[MOST_TASKS], occupants[MOST_THREADS], faults;
    int n_threads;
} ledger;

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
    rig_workers *workers = present(rig_workers_new());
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
