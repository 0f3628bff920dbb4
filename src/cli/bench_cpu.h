// `outrigger bench` for the cpu driver: each kernel against this machine's ceilings.
#ifndef RIG_CLI_BENCH_CPU_H
#define RIG_CLI_BENCH_CPU_H

#include "runtime/device.h"

rig_status rig_bench_cpu(rig_device *cpu, rig_context *context, rig_why *why);

#endif
