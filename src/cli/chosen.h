// The devices that `check` and `bench` work on.
#ifndef RIG_CLI_CHOSEN_H
#define RIG_CLI_CHOSEN_H

#include "runtime/device.h"

// Says why if it fails.
bool rig_open_chosen(rig_device *out_devices[RIG_MAX_DEVICES], int *out_count);

// Prints the head of a page about a device.
void rig_introduce(rig_device *device);

#endif
