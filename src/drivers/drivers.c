#include "drivers/drivers.h"

const rig_driver *const rig_drivers[RIG_MAX_DRIVERS + 1] = {
    &rig_cpu_driver, &rig_ref_driver,    &rig_rknpu_driver,  &rig_rknpu_sim_driver,
    &rig_et_driver,  &rig_et_sim_driver, &rig_vulkan_driver, &rig_opencl_driver};

const rig_driver *const rig_automatic_drivers[] = {&rig_rknpu_driver, &rig_et_driver, NULL};
