// Has a driver measure the constants that placement follows.
#ifndef RIG_ENGINE_CALIBRATION_H
#define RIG_ENGINE_CALIBRATION_H

#include "os/settings.h"
#include "runtime/device.h"

// Times the CPU beside a device that has calibrate(), and then calls that. `page` may be NULL.
rig_status rig_calibrate(rig_device *device, bool saves, FILE *page, rig_why *why);
// The same, once, if the driver says that it is due. A failure gets a warning.
void rig_calibrate_if_due(rig_device *device, const rig_options *options);

#endif
