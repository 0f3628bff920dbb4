// Extension: for a device that shares the processor's memory and needs its help, as an NPU does.
#ifndef OUTRIGGER_EXT_SHARED_CPU_H
#define OUTRIGGER_EXT_SHARED_CPU_H

#include "../driver.h"

// open() fills this in at info->shared_cpu.
typedef struct rig_shared_cpu_ext {
    // The driver itself uses the processor to ready its operands and finish its results. So an
    // expression, store or leading norm may fuse with its nodes even though it declines them alone.
    bool uses_cpu;
    bool wants_big_cores; // slow cores hold its work up, so on big.LITTLE chips they are left idle
    // The most that the offers' packed_size may add up to; other weights stay on the CPU. 0 for no
    // limit.
    size_t packed_capacity;
    // The speed of the processor beside this device, for placement; 0 if the driver does not know.
    double cpu_operations_per_second, cpu_bytes_per_second;
    // May be NULL. It hears of each region that the CPU has run, which a simulator can then price.
    void (*note_cpu_work)(void *device, const rig_region *region);
} rig_shared_cpu_ext;

// Outrigger provides this at context->shared_cpu.
typedef struct rig_shared_cpu_context {
    // For run(): gives the CPU some nodes that the device turns out to be unable to run. They count
    // as the CPU's. If accept() now declines one, later graphs are placed afresh. It may reuse the
    // workspace.
    rig_status (*run_on_cpu)(rig_context *context, const rig_region *nodes, rig_why *why);
    // For pack(): the sum of packed_size over this weight and those that the plan has yet to pack.
    size_t size_to_pack;
} rig_shared_cpu_context;

#endif
