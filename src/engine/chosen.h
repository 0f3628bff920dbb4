// The devices that the settings choose.
#ifndef RIG_ENGINE_CHOSEN_H
#define RIG_ENGINE_CHOSEN_H

#include "os/settings.h"
#include "runtime/device.h"

typedef struct rig_chosen {
    rig_settings settings;
    rig_device *devices[RIG_MAX_DEVICES];
    int count;
} rig_chosen;

// Checks the settings too. The report will list each device, even if it runs no node.
rig_status rig_open_chosen(rig_chosen *out_chosen, rig_why *why);
void rig_close_chosen(rig_chosen *chosen);

#endif
