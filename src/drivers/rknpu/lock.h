// Two processes that use IOMMU domains other than 0 at once can panic the kernel, so only one may.
#ifndef RIG_DRIVERS_RKNPU_LOCK_H
#define RIG_DRIVERS_RKNPU_LOCK_H

#include "outrigger/driver.h"

// A process may lock several times, from one thread at a time, and unlocks as often.
rig_status rig_npu_lock_domains(const char *driver_name, rig_why *why);
void rig_npu_unlock_domains(void);

#endif
