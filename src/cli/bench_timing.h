// Times a graph of one kernel on one device.
#ifndef RIG_CLI_BENCH_TIMING_H
#define RIG_CLI_BENCH_TIMING_H

#include "runtime/device.h"

enum { RIG_MOST_RUNS = 9 };

typedef struct rig_timing {
    double measured; // seconds: the median of up to RIG_MOST_RUNS runs
    double offered;  // seconds, as the device predicted
    size_t bytes;    // of everything that the graph reads and writes
} rig_timing;

// `text` is a graph in text form. Fails with RIG_UNSUPPORTED if the device declines it.
rig_status rig_time_graph(rig_device *device, int n_threads, const char *text, rig_timing *out,
                          rig_why *why);

#endif
