// How much some nodes do, for the report.
#ifndef RIG_RUNTIME_WORK_H
#define RIG_RUNTIME_WORK_H

#include "outrigger/driver.h"

typedef struct rig_work {
    uint64_t n_origins, n_kernels;
    uint64_t weight_operations; // in products with a constant
} rig_work;

// Counts only the nodes that have elements at their present sizes.
rig_work rig_work_in(const rig_region *region);

#endif
