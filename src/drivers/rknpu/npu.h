// An open NPU.
#ifndef RIG_DRIVERS_RKNPU_NPU_H
#define RIG_DRIVERS_RKNPU_NPU_H

#include "cpu/isa.h"
#include "drivers/rknpu/cache.h"
#include "drivers/rknpu/costs.h"
#include "drivers/rknpu/heap.h"
#include "drivers/rknpu/settings.h"
#include "outrigger/ext/shared_cpu.h"

#include <stdatomic.h>

// The first run that failed. The rest of it may be read once the lanes are drained.
typedef struct rig_npu_failure {
    atomic_bool has_come;
    bool has_stalled; // it was submitted, and did not finish
    rig_why why;
} rig_npu_failure;

typedef struct rig_npu {
    const rig_npu_chip *chip;
    const rig_cpu_isa *isa;
    bool is_model;
    rig_npu_settings settings;
    rig_npu_costs costs;
    bool has_saved_costs;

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
    int n_own_contexts;
    bool has_refused_a_context; // so weights get no more of their own
    bool has_said_it_is_full;
    int halvings[RIG_NPU_DOMAINS]; // of the tallest tile, for want of room

    uint64_t n_runs;
    rig_npu_failure failure;

    atomic_bool is_lost; // for good; set after `why_lost`
    rig_why why_lost;
} rig_npu;

// With `is_model`, the library is our simulator and the machine is not looked at.
rig_status rig_npu_open(const rig_services *services, bool is_model, rig_npu **out_npu,
                        rig_why *why);
void rig_npu_close(rig_npu *npu);
void rig_npu_introduce(void *device, FILE *page);

#endif
