// An open NPU.
#ifndef RIG_DRIVERS_RKNPU_NPU_H
#define RIG_DRIVERS_RKNPU_NPU_H

#include "cpu/isa.h"
#include "drivers/rknpu/cache.h"
#include "drivers/rknpu/costs.h"
#include "drivers/rknpu/heap.h"
#include "drivers/rknpu/settings.h"
#include "os/proxy.h"
#include "outrigger/ext/shared_cpu.h"

#include <stdatomic.h>

typedef struct rig_npu {
    const rig_npu_chip *chip;
    const rig_cpu_isa *isa;
    bool is_model;
    rig_npu_settings settings;
    rig_npu_costs costs;

    // What passed the start-up tests, and why anything else did not.
    int n_cores, cores[RIG_NPU_MOST_CORES];
    bool has_type[RIG_NPU_TYPES];
    rig_why core_faults[RIG_NPU_MOST_CORES], type_faults[RIG_NPU_TYPES];

    rig_npu_vendor vendor;
    rig_npu_cache cache;
    rig_npu_heap heap;
    int home_domain; // for work that has no packed weight
    struct rig_npu_weight *weights;
    int64_t n_views; // that weights keep
    bool has_said_it_is_full;
    int halvings[RIG_NPU_DOMAINS]; // of the tallest tile, for want of room

    rig_proxy threads[RIG_NPU_MOST_CORES]; // by lane; the first is never started
    uint64_t n_runs;
    bool has_stalled; // the first lane's last run was submitted and did not finish

    atomic_bool is_lost; // for good; set after `why_lost`
    rig_why why_lost;
} rig_npu;

// With `is_model`, the library is our simulator and the machine is not looked at.
rig_status rig_npu_open(const rig_services *services, bool is_model, rig_npu **out_npu,
                        rig_why *why);
void rig_npu_close(rig_npu *npu);
void rig_npu_introduce(void *device, FILE *page);

#endif
