// The parts of `outrigger bench`.
#ifndef RIG_CLI_BENCH_H
#define RIG_CLI_BENCH_H

#include "cpu/isa.h"
#include "runtime/device.h"

#include <stdlib.h>

static inline int rig_by_size(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

// Sorts `values`.
static inline double rig_median(double *values, int count) {
    qsort(values, count, sizeof *values, rig_by_size);
    return values[count / 2];
}

enum { RIG_MOST_RUNS = 9 };

typedef struct rig_timing {
    double measured; // seconds: the median of up to RIG_MOST_RUNS runs
    double offered;  // seconds, as the device predicted
    size_t bytes;    // of everything that the graph reads and writes
} rig_timing;

// Times a graph of one kernel, given in text form. RIG_UNSUPPORTED if the device declines it.
rig_status rig_time_graph(rig_device *device, int n_threads, const char *text, rig_timing *out,
                          rig_why *why);

// In bytes a second, by the best of several ways to read `size` bytes over and over. Each thread
// keeps to its own part, so a small size measures the caches.
rig_status rig_measure_reading(const rig_cpu_isa *isa, rig_context *context, size_t size,
                               double *out_rate, rig_why *why);

// A size that no cache holds, and that this machine can spare.
size_t rig_size_beyond_caches(void);

// In operations a second, a multiply and an add being two.
double rig_measure_arithmetic(const rig_cpu_isa *isa, rig_context *context, rig_arithmetic kind);

// Prints each of the cpu driver's kernels against this machine's ceilings.
rig_status rig_bench_cpu(rig_device *cpu, rig_context *context, rig_why *why);

#endif
