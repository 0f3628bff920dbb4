#include "util/counters.h"

#include "util/util.h"

#include <sched.h>
#include <stdio.h>
#include <string.h>

enum { FREE, BEING_NAMED, NAMED };

static rig_counter_table own_table;
static rig_counter_table *_Atomic in_use = &own_table;
static rig_counter overflow; // takes what no longer fits, and is not reported

void rig_use_counter_table(rig_counter_table *table) {
    in_use = table;
}

// The wait is bounded, since another process may be killed while it writes a name.
static bool has_name(const rig_counter *counter) {
    for (int i = 0; i < 10000 && counter->state == BEING_NAMED; i++)
        sched_yield();
    return counter->state == NAMED;
}

rig_counter *rig_counter_named(rig_counter_group group, const char *name) {
    rig_counter_table *table = in_use;
    for (size_t i = 0; i < RIG_COUNT_OF(table->counters); i++) {
        rig_counter *each = &table->counters[i];
        int state = FREE;
        if (each->state == FREE &&
            atomic_compare_exchange_strong(&each->state, &state, BEING_NAMED)) {
            each->group = group;
            snprintf(each->name, sizeof each->name, "%s", name);
            each->state = NAMED;
        }
        if (has_name(each) && each->group == group &&
            strncmp(each->name, name, sizeof each->name - 1) == 0)
            return each;
    }
    return &overflow;
}

const rig_counter *rig_counter_at(int index) {
    const rig_counter_table *table = in_use;
    return index < (int)RIG_COUNT_OF(table->counters) && has_name(&table->counters[index])
               ? &table->counters[index]
               : NULL;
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
