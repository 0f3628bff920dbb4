#include "util/counters.h"

#include <pthread.h>
#include <stdio.h>
#include <string.h>

enum { MAX_COUNTERS = 128 };

static rig_counter counters[MAX_COUNTERS];
static rig_counter overflow; // takes what no longer fits, and is not reported
static atomic_int n_counters;
static pthread_mutex_t adding = PTHREAD_MUTEX_INITIALIZER;

static rig_counter *find(rig_counter_group group, const char *name) {
    for (int i = 0, n = n_counters; i < n; i++)
        if (counters[i].group == group &&
            strncmp(counters[i].name, name, sizeof counters[i].name - 1) == 0)
            return &counters[i];
    return NULL;
}

rig_counter *rig_counter_named(rig_counter_group group, const char *name) {
    rig_counter *counter = find(group, name);
    if (counter)
        return counter;

    pthread_mutex_lock(&adding);
    counter = find(group, name);
    if (!counter && n_counters < MAX_COUNTERS) {
        counter = &counters[n_counters];
        counter->group = group;
        snprintf(counter->name, sizeof counter->name, "%s", name);
        n_counters++;
    }
    pthread_mutex_unlock(&adding);
    return counter ? counter : &overflow;
}

const rig_counter *rig_counter_at(int index) {
    return index < n_counters ? &counters[index] : NULL;
}

static _Thread_local bool is_thread_muted;

void rig_mute_counters(bool is_muted) {
    is_thread_muted = is_muted;
}

void rig_counter_add(rig_counter *counter, uint64_t amount) {
    if (!is_thread_muted)
        atomic_fetch_add_explicit(&counter->value, amount, memory_order_relaxed);
}

void rig_count(const char *name, uint64_t amount) {
    rig_counter_add(rig_counter_named(RIG_COUNT_OTHER, name), amount);
}
