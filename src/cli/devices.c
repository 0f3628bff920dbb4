// `outrigger devices`.
#include "cli/cli.h"
#include "drivers/drivers.h"
#include "runtime/device.h"
#include "util/text.h"

#include <string.h>

typedef struct listing {
    rig_text text;
    bool json;
    const char *automatic; // the name of the device that `auto` chooses
    int count;
} listing;

static void start_entry(listing *list, const char *name, bool is_available) {
    if (!list->json) {
        rig_text_add(&list->text, "%-10s ", name);
        return;
    }
    rig_text_add(&list->text, "%s\n {\"name\": ", list->count++ ? "," : "");
    rig_text_add_json(&list->text, name);
    rig_text_add(&list->text, ", \"available\": %s, \"%s\": ", is_available ? "true" : "false",
                 is_available ? "description" : "reason");
}

static void list_present(listing *list, rig_device *device) {
    size_t available, total;
    rig_device_memory(device, &available, &total);
    bool is_automatic = strcmp(device->name, list->automatic) == 0;
    start_entry(list, device->name, true);
    if (list->json) {
        rig_text_add_json(&list->text, device->info.description);
        rig_text_add(&list->text, ", \"auto\": %s, \"memory_free\": %zu, \"memory_total\": %zu}",
                     is_automatic ? "true" : "false", available, total);
    } else {
        rig_text_add(&list->text, "%s; %zu of %zu MiB free%s\n", device->info.description,
                     available >> 20, total >> 20, is_automatic ? " (auto)" : "");
    }
}

static void list_absent(listing *list, const char *name, const char *reason) {
    start_entry(list, name, false);
    if (list->json) {
        rig_text_add_json(&list->text, reason);
        rig_text_add(&list->text, "}");
    } else {
        rig_text_add(&list->text, "absent: %s\n", reason);
    }
}

static void list_driver(listing *list, const rig_driver *driver) {
    rig_device *device;
    rig_why why;
    int index = 0;
    for (; rig_device_open_driver(driver, index, &device, &why) == RIG_OK; index++) {
        list_present(list, device);
        rig_device_close(device);
    }
    if (index == 0)
        list_absent(list, driver->name, why.text);
}

int rig_command_devices(const rig_arguments *arguments) {
    rig_device *automatic;
    rig_why why;
    if (!rig_holds(rig_device_open("auto", &automatic, &why), &why))
        return RIG_EXIT_USAGE;
    listing list = {.json = arguments->json != NULL, .automatic = automatic->name};
    rig_text_add(&list.text, "%s", list.json ? "{\"version\": 1, \"devices\": [" : "");
    for (const rig_driver *const *driver = rig_drivers; *driver; driver++)
        list_driver(&list, *driver);
    rig_text_add(&list.text, "%s", list.json ? "]}\n" : "");
    rig_device_close(automatic);
    return rig_print(rig_text_finish(&list.text)) ? 0 : RIG_EXIT_FAILED;
}
