// Every context and allocation takes descriptors, and the library crashes when they run out.
#ifndef RIG_DRIVERS_RKNPU_DESCRIPTORS_H
#define RIG_DRIVERS_RKNPU_DESCRIPTORS_H

#include "drivers/rknpu/cache.h"

typedef struct rig_npu_allowance {
    int n_open, n_left; // before the library made anything
} rig_npu_allowance;

// Raises the process's soft limit if need be, and gives the cache room for the start-up tests.
rig_status rig_npu_claim_descriptors(rig_npu_cache *cache, rig_npu_allowance *out_allowance,
                                     rig_why *why);
// Sets the cache's bounds from what the tests' contexts, which it still holds, turned out to take.
rig_status rig_npu_share_descriptors(rig_npu_cache *cache, rig_npu_allowance allowance,
                                     rig_why *why);

#endif
