// The devices that a command works on.
#ifndef RIG_CLI_CHOSEN_H
#define RIG_CLI_CHOSEN_H

#include "os/settings.h"
#include "runtime/device.h"

typedef struct rig_chosen {
    rig_settings settings;
    rig_device *devices[RIG_MAX_DEVICES];
    int count;
} rig_chosen;

// Checks the settings too.
rig_status rig_open_chosen(rig_chosen *out_chosen, rig_why *why);
void rig_close_chosen(rig_chosen *chosen);

// Prints the head of a page about a device.
void rig_introduce(rig_device *device);

#endif
