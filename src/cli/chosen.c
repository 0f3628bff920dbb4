#include "cli/chosen.h"

#include "base/log.h"
#include "base/settings.h"

bool rig_open_chosen(rig_device *out_devices[RIG_MAX_DEVICES], int *out_count) {
    rig_settings settings;
    rig_why why;
    if (rig_settings_read(&settings, &why) == RIG_OK &&
        rig_devices_open(settings.devices, out_devices, out_count, &why) == RIG_OK)
        return true;
    rig_log("%s", why.text);
    return false;
}

void rig_introduce(rig_device *device) {
    printf("%s: %s\n", device->name, device->info.description);
    if (device->driver->introduce)
        device->driver->introduce(device->state, stdout);
}
