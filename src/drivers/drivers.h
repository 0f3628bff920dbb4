// The drivers that are built in.
#ifndef RIG_DRIVERS_DRIVERS_H
#define RIG_DRIVERS_DRIVERS_H

#include "outrigger/driver.h"

#define RIG_MAX_DRIVERS 16

extern const rig_driver rig_cpu_driver, rig_ref_driver, rig_rknpu_driver, rig_rknpu_sim_driver;
extern const rig_driver rig_et_driver, rig_et_sim_driver;
extern const rig_driver rig_vulkan_driver, rig_opencl_driver;

// Whether the cpu driver has only the reference for a node, which the host's own kernel beats.
bool rig_cpu_prefers_host(const rig_node *node);

// Both end with NULL.
extern const rig_driver *const rig_drivers[RIG_MAX_DRIVERS + 1];
// Those that `auto` tries, in order. A GPU is not among them: it may be slower than the CPU or too
// small for the model, and merely opening one runs its vendor's compiler.
extern const rig_driver *const rig_automatic_drivers[];

#endif
