#include "os/system.h"

#include <sched.h>
#include <stdatomic.h>
#include <time.h>

double rig_seconds_now(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

int rig_processor_count(void) {
    cpu_set_t allowed;
    return sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed) : 1;
}

void rig_block_signals(sigset_t *out_before) {
    sigset_t all;
    sigfillset(&all);
    // A blocked fault would end the process without the host's own handler.
    sigdelset(&all, SIGBUS);
    sigdelset(&all, SIGFPE);
    sigdelset(&all, SIGILL);
    sigdelset(&all, SIGSEGV);
    pthread_sigmask(SIG_BLOCK, &all, out_before);
}

static atomic_uint n_forks;

static void count_fork(void) {
    n_forks++;
}

__attribute__((constructor)) static void watch_for_forks(void) {
    pthread_atfork(NULL, NULL, count_fork);
}

unsigned rig_generation(void) {
    return atomic_load_explicit(&n_forks, memory_order_relaxed);
}

bool rig_start_thread(pthread_t *out_thread, void *(*function)(void *), void *argument) {
    sigset_t before;
    rig_block_signals(&before);
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, 1 << 20); // musl's default is too small for kernels
    bool has_started = pthread_create(out_thread, &attributes, function, argument) == 0;
    pthread_attr_destroy(&attributes);
    pthread_sigmask(SIG_SETMASK, &before, NULL);
    return has_started;
}
