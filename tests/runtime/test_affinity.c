#include "os/system.h"
#include "runtime/affinity.h"
#include "support/testing.h"

#include <sched.h>
#include <semaphore.h>
#include <unistd.h>

typedef struct helper {
    rig_worker_affinity whereabouts;
    sem_t start, finish;
    int core_when_narrowed, n_cores_after;
} helper;

// Works until it is allowed on one core alone, which only a loan brings about.
static void *work_until_lent_a_core(void *argument) {
    helper *self = argument;
    rig_worker_affinity_init(&self->whereabouts);
    rig_begin_work(&self->whereabouts, -1);
    sem_wait(&self->start);
    for (int n_naps = 0; rig_processor_count() > 1 && n_naps < 60000; n_naps++)
        usleep(1000);
    usleep(1000); // its cores are narrowed a moment before it is moved
    self->core_when_narrowed = rig_processor_count() == 1 ? sched_getcpu() : -1;
    rig_end_work(&self->whereabouts);
    sem_wait(&self->finish);
    self->n_cores_after = rig_processor_count();
    return NULL;
}

TEST(a_stalled_worker_runs_on_the_lenders_core_and_is_then_set_free) {
    cpu_set_t allowed, here;
    assert_int_equal(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    if (CPU_COUNT(&allowed) < 2)
        skip();
    helper other = {0};
    pthread_t thread;
    sem_init(&other.start, 0, 0);
    sem_init(&other.finish, 0, 0);
    assert_true(rig_start_thread(&thread, work_until_lent_a_core, &other));
    while (!other.whereabouts.is_working)
        usleep(1000);
    int64_t nanoseconds_run = 0;
    for (int n_naps = 0;
         other.whereabouts.has_clock && !rig_is_stalled(&other.whereabouts, &nanoseconds_run);) {
        assert_true(++n_naps < 60000);
        usleep(1000);
    }

    int core = sched_getcpu();
    CPU_ZERO(&here);
    CPU_SET(core, &here);
    assert_int_equal(sched_setaffinity(0, sizeof here, &here), 0);
    sem_post(&other.start);
    rig_lend_core(&other.whereabouts);
    assert_false(rig_is_stalled(&other.whereabouts, &nanoseconds_run));
    sem_post(&other.finish);
    pthread_join(thread, NULL);
    sched_setaffinity(0, sizeof allowed, &allowed);
    assert_int_equal(other.core_when_narrowed, core);
    assert_int_equal(other.n_cores_after, CPU_COUNT(&allowed));
}

TEST(cores_that_someone_else_sets_during_a_move_are_left_as_they_set_them) {
    cpu_set_t allowed, one, others, after;
    assert_int_equal(sched_getaffinity(0, sizeof allowed, &allowed), 0);
    if (CPU_COUNT(&allowed) < 2)
        skip();
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    CPU_XOR(&others, &allowed, &one);
    rig_saved_affinity move;
    assert_true(rig_affinity_save(&move, 0) && rig_affinity_set(&move, &one));
    sched_setaffinity(0, sizeof others, &others);
    bool has_gone_back = rig_affinity_set(&move, &one);
    rig_affinity_restore(&move);
    sched_getaffinity(0, sizeof after, &after);
    sched_setaffinity(0, sizeof allowed, &allowed);
    assert_true(!has_gone_back && CPU_EQUAL(&after, &others));
}

TEST(a_worker_leaves_a_crowded_core_and_is_still_allowed_on_it) {
    int n_cores = rig_processor_count(), n_moves = 0;
    rig_worker_affinity self = {0};
    rig_worker_affinity_init(&self);
    for (int i = 0; i < 10; i++) { // the system may bring it straight back now and then
        int core = sched_getcpu();
        rig_begin_work(&self, core);
        n_moves += self.core != core;
        rig_end_work(&self);
        assert_int_equal(rig_processor_count(), n_cores);
    }
    assert_int_equal(n_moves > 0, n_cores > 1);
}
