// The limits of this machine, with all of a context's threads at work. Each is a median, as a
// kernel's time is, since other machines on the same host may take a share of either.
#ifndef RIG_CLI_BENCH_ROOFLINE_H
#define RIG_CLI_BENCH_ROOFLINE_H

#include "cpu/isa.h"

// In bytes a second, by the best of several ways to read `size` bytes over and over. Each thread
// keeps to its own part, so a small size measures the caches.
rig_status rig_measure_reading(const rig_cpu_isa *isa, rig_context *context, size_t size,
                               double *out_rate, rig_why *why);

// A size that no cache holds, and that this machine can spare.
size_t rig_size_beyond_caches(void);

// In operations a second, a multiply and an add being two.
double rig_measure_arithmetic(const rig_cpu_isa *isa, rig_context *context, rig_arithmetic kind);

#endif
