// Totals for the whole process, or for several, which the report prints. Safe from any thread.
#ifndef RIG_UTIL_COUNTERS_H
#define RIG_UTIL_COUNTERS_H

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

typedef enum rig_counter_group {
    RIG_COUNT_TOTALS, // "graphs" and "compiles"
    RIG_COUNT_NODES,  // the application's nodes, by who ran them
    RIG_COUNT_OTHER,
} rig_counter_group;

typedef struct rig_counter {
    atomic_int state; // of its place in the table
    rig_counter_group group;
    char name[48];
    _Atomic uint64_t value;
} rig_counter;

// Starts zeroed, and may be in memory that processes share.
typedef struct rig_counter_table {
    rig_counter counters[128];
} rig_counter_table;

// Counters that are asked for from now on are in `table`, which must last.
void rig_use_counter_table(rig_counter_table *table);

// Finds or makes a counter, which lasts as long as the process. Never NULL.
rig_counter *rig_counter_named(rig_counter_group group, const char *name);

// Counters in the order they were made; NULL after the last.
const rig_counter *rig_counter_at(int index);

void rig_counter_add(rig_counter *counter, uint64_t amount);
// While muted, what this thread adds is dropped: it is doing work that is not the application's.
void rig_mute_counters(bool is_muted);

// Adds to a counter in RIG_COUNT_OTHER.
void rig_count(const char *name, uint64_t amount);

#endif
