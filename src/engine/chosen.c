#include "engine/chosen.h"

#include "passes/passes.h"

rig_status rig_open_chosen(rig_chosen *out_chosen, rig_why *why) {
    rig_settings *settings = &out_chosen->settings;
    RIG_TRY(rig_settings_read(settings, why));
    RIG_TRY(rig_check_options(&settings->options, why));
    RIG_TRY(rig_devices_open(settings->devices, out_chosen->devices, &out_chosen->count, why));
    for (int i = 0; i < out_chosen->count; i++)
        rig_counter_named(RIG_COUNT_NODES, out_chosen->devices[i]->name);
    return RIG_OK;
}

void rig_close_chosen(rig_chosen *chosen) {
    while (chosen->count > 0)
        rig_device_close(chosen->devices[--chosen->count]);
}
