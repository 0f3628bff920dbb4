// What all contexts share: domains, descriptors, and the rules on what may overlap.
#include "model.h"

#include <pthread.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static void (*_Atomic counter)(const char *name, uint64_t amount);
static uint64_t domain_used[N_DOMAINS];
static int n_running, running_domain;
static atomic_int n_allocating;

void lock_machine(void) {
    pthread_mutex_lock(&lock);
}

void unlock_machine(void) {
    pthread_mutex_unlock(&lock);
}

void rknn_sim_count_with(void (*add)(const char *name, uint64_t amount)) {
    counter = add;
    count("sim_misuses", 0);
}

void count(const char *name, uint64_t amount) {
    void (*add)(const char *, uint64_t) = counter;
    if (add)
        add(name, amount);
}

int misuse(const char *format, ...) {
    char sentence[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(sentence, sizeof sentence, format, arguments);
    va_end(arguments);
    fprintf(stderr, "rknpu-sim: misuse: %s\n", sentence);
    count("sim_misuses", 1);
    return RKNN_BAD_PARAMETER;
}

int64_t move_gauge(gauge which, int64_t change) {
    static const char *const names[N_GAUGES] = {"sim_peak_contexts", "sim_peak_descriptors",
                                                "sim_peak_bytes", "sim_peak_handles"};
    static int64_t levels[N_GAUGES], peaks[N_GAUGES];
    levels[which] += change;
    if (levels[which] > peaks[which]) {
        count(names[which], levels[which] - peaks[which]);
        peaks[which] = levels[which];
    }
    return levels[which];
}

int take_from_domain(int domain, size_t size) {
    if (domain_used[domain] + size > the_scenario.domain_size)
        return -1;
    int fd = memfd_create("rknpu-sim", MFD_CLOEXEC);
    if (fd < 0) {
        misuse("the process has run out of descriptors, which crashes the real library");
        return -1;
    }
    domain_used[domain] += size;
    move_gauge(LIVE_DESCRIPTORS, 1);
    move_gauge(LIVE_BYTES, (int64_t)size);
    return fd;
}

void return_to_domain(int domain, size_t size, int fd) {
    close(fd);
    domain_used[domain] -= size;
    move_gauge(LIVE_DESCRIPTORS, -1);
    move_gauge(LIVE_BYTES, -(int64_t)size);
}

bool may_touch_domain(int domain) {
    if (n_running == 0 || domain == running_domain)
        return true;
    misuse("domain %d is used while domain %d is running", domain, running_domain);
    return false;
}

bool begin_run(int domain) {
    if (!may_touch_domain(domain))
        return false;
    count("sim_overlapping_runs", n_running > 0);
    n_running++;
    running_domain = domain;
    return true;
}

void end_run(void) {
    n_running--;
}

bool begin_allocating(void) {
    bool is_alone = n_allocating++ == 0;
    lock_machine();
    if (is_alone && n_running == 0)
        return true;
    misuse("memory is allocated or freed during %s", is_alone ? "a run" : "another allocation");
    return false;
}

void end_allocating(void) {
    n_allocating--;
    unlock_machine();
}
