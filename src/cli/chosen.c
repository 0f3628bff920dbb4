#include "cli/chosen.h"

#include "passes/passes.h"

rig_status rig_open_chosen(rig_chosen *out_chosen, rig_why *why) {
    rig_settings *settings = &out_chosen->settings;
    RIG_TRY(rig_settings_read(settings, why));
    RIG_TRY(rig_check_options(&settings->options, why));
    return rig_devices_open(settings->devices, out_chosen->devices, &out_chosen->count, why);
}

void rig_close_chosen(rig_chosen *chosen) {
    while (chosen->count > 0)
        rig_device_close(chosen->devices[--chosen->count]);
}

void rig_introduce(rig_device *device) {
    printf("%s: %s\n", device->name, device->info.description);
    if (device->driver->introduce)
        device->driver->introduce(device->state, stdout);
}
