#include "runtime/device.h"

#include "drivers/drivers.h"
#include "formats/formats.h"
#include "ir/graph.h"
#include "os/host_memory.h"
#include "os/settings.h"
#include "os/system.h"
#include "runtime/memory.h"
#include "runtime/plan.h"
#include "util/log.h"

#include <limits.h>
#include <stdlib.h>
#include <string.h>

static const rig_format *format(rig_type type) {
    return rig_formats[type];
}

static void warn(const char *sentence) {
    rig_log("%s", sentence);
}

static const rig_services services = {format, rig_dequantize, rig_unpack_at, rig_count, warn};

static const char *what_is_missing(const rig_driver *driver, const rig_device_info *info) {
    if (info->own_memory && !(driver->alloc && driver->free && driver->upload && driver->download))
        return "has its own memory, so needs alloc, free, upload and download";
    if (info->textures->scopes && !(info->own_memory && info->textures->alloc_texture))
        return "offers textures, so needs its own memory and alloc_texture";
    return NULL;
}

static void link_extensions(rig_device *device) {
    device->info.textures = &device->textures;
    device->info.dispatch = &device->dispatch;
    device->info.shared_cpu = &device->shared_cpu;
    device->info.calibration = &device->calibration;
    device->info.passes = &device->passes;
}

rig_status rig_device_open_alone(const rig_driver *driver, int index, rig_device **out_device,
                                 rig_why *why) {
    rig_device *device = calloc(1, sizeof *device);
    if (!device)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to open %s", driver->name);
    link_extensions(device);
    rig_status status = driver->open(&services, index, &device->state, &device->info, why);
    if (status != RIG_OK) {
        free(device);
        return status;
    }
    link_extensions(device); // again, in case open() assigned the whole of *info
    const char *lack = what_is_missing(driver, &device->info);
    if (lack) {
        driver->close(device->state);
        free(device);
        return rig_fail(why, RIG_INVALID, "%s %s", driver->name, lack);
    }
    device->driver = driver;
    device->cpu = device;
    device->generation = rig_generation();
    snprintf(device->name, sizeof device->name, index ? "%s:%d" : "%s", driver->name, index);
    pthread_mutex_init(&device->lock, NULL);
    *out_device = device;
    return RIG_OK;
}

static void close_alone(rig_device *device) {
    if (!rig_device_is_inherited(device))
        device->driver->close(device->state);
    pthread_mutex_destroy(&device->lock);
    free(device);
}

rig_status rig_device_open_driver(const rig_driver *driver, int index, rig_device **out_device,
                                  rig_why *why) {
    rig_device *device = *out_device = NULL;
    rig_repacking asked;
    RIG_TRY(rig_repacking_asked_for(&asked, why));
    RIG_TRY(rig_device_open_alone(driver, index, &device, why));
    rig_status status = driver == &rig_cpu_driver
                            ? RIG_OK
                            : rig_device_open_alone(&rig_cpu_driver, 0, &device->cpu, why);
    if (status == RIG_OK)
        *out_device = device;
    else
        close_alone(device);
    return status;
}

static rig_status open_best(rig_device **out_device, rig_why *why) {
    for (const rig_driver *const *driver = rig_automatic_drivers; *driver; driver++) {
        rig_why reason;
        rig_status status = rig_device_open_driver(*driver, 0, out_device, &reason);
        if (status == RIG_INVALID) // the device is there, and a setting for it is wrong
            return rig_fail(why, status, "%s", reason.text);
        if (status != RIG_OK && status != RIG_NOT_FOUND)
            rig_log("%s is passed over: %s", (*driver)->name, reason.text);
        if (status != RIG_OK)
            continue;
        if ((*out_device)->info.automatic)
            return RIG_OK;
        rig_device_close(*out_device);
    }
    return rig_device_open_driver(&rig_cpu_driver, 0, out_device, why);
}

// Cuts ":INDEX" off the end of `name`. A path may hold other colons.
static rig_status split_index(char *name, int *out_index, rig_why *why) {
    char *colon = strrchr(name, ':'), *end;
    *out_index = 0;
    if (!colon || rig_is_library_path(colon))
        return RIG_OK;
    long index = strtol(colon + 1, &end, 10);
    if (end == colon + 1 || end[strspn(end, " \t\r\n,")] || index < 0 || index > 9999)
        return rig_fail(why, RIG_INVALID, "the device '%.64s' needs a number after its colon",
                        name);
    *colon = '\0';
    *out_index = (int)index;
    return RIG_OK;
}

rig_status rig_device_open(const char *name, rig_device **out_device, rig_why *why) {
    *out_device = NULL;
    char bare[PATH_MAX];
    int index, choice, count = 1;
    snprintf(bare, sizeof bare, "%s", name ? name : "");
    RIG_TRY(split_index(bare, &index, why));
    if (rig_is_library_path(bare)) {
        const rig_driver *driver;
        RIG_TRY(rig_load_driver(bare, &driver, why));
        return rig_device_open_driver(driver, index, out_device, why);
    }

    const char *choices[RIG_MAX_DRIVERS + 3] = {"auto"};
    for (; rig_drivers[count - 1]; count++)
        choices[count] = rig_drivers[count - 1]->name;
    choices[count] = "the path of a driver's .so";
    if (rig_choose("the device", bare, choices, &choice, why) != RIG_OK)
        return RIG_NOT_FOUND;
    if (choice > 0)
        return rig_device_open_driver(rig_drivers[choice - 1], index, out_device, why);
    if (index > 0)
        return rig_fail(why, RIG_NOT_FOUND, "auto chooses one device, so takes no number");
    return open_best(out_device, why);
}

rig_status rig_devices_open(const char *list, rig_device *out_devices[RIG_MAX_DEVICES],
                            int *out_count, rig_why *why) {
    rig_status status = RIG_OK;
    int count = 0;
    for (char name[PATH_MAX]; status == RIG_OK && rig_next_item(&list, name, sizeof name);)
        status =
            count < RIG_MAX_DEVICES
                ? rig_device_open(name, &out_devices[count++], why)
                : rig_fail(why, RIG_INVALID, "at most %d devices can be listed", RIG_MAX_DEVICES);
    while (status != RIG_OK && count > 0)
        rig_device_close(out_devices[--count]);
    *out_count = count;
    return status;
}

void rig_device_close(rig_device *device) {
    if (!device)
        return;
    if (device->cpu != device)
        close_alone(device->cpu);
    close_alone(device);
}

const char *rig_device_name(const rig_device *device) {
    return device->name;
}

void rig_device_memory(rig_device *device, size_t *out_free, size_t *out_total) {
    if (device->driver->memory)
        device->driver->memory(device->state, out_free, out_total);
    else
        rig_host_memory(out_free, out_total);
}

// Only cpu can do without the layout that it asks for.
static bool may_have_layout(const rig_device *device, const rig_node *node, const rig_offer *offer,
                            rig_why *why) {
    return device->driver != &rig_cpu_driver || !offer->layout ||
           rig_memory_may_repack(node->src[0]->value->memory, rig_tensor_range(node->src[0]), why);
}

bool rig_device_accepts(const rig_device *device, const rig_node *node, rig_offer *out_offer,
                        rig_why *why) {
    *out_offer = (rig_offer){0};
    if (!device->driver->accept(device->state, node, out_offer, why))
        return false;
    if (!may_have_layout(device, node, out_offer, NULL))
        out_offer->layout = 0;
    return true;
}

bool rig_target_accepts(const rig_target *target, rig_place place, const rig_node *node,
                        rig_offer *out_offer, rig_why *why) {
    return place == RIG_ON_DEVICE && target->supposition
               ? target->supposition->accepts(target->supposition, node, out_offer, why)
               : rig_device_accepts(target->devices[place], node, out_offer, why);
}

void rig_device_describe(const rig_device *device, const rig_node *node, rig_choices *choices) {
    device->driver->describe(device->state, node, choices);
    rig_offer offer = {0};
    rig_why why;
    if (device->driver == &rig_cpu_driver && !node->packed_layout &&
        device->driver->accept(device->state, node, &offer, NULL) &&
        !may_have_layout(device, node, &offer, &why))
        rig_say(&choices->layout, "the weights stay as they are stored, since %s", why.text);
}

bool rig_device_wants(rig_device *device, const rig_region *chain, rig_why *why) {
    const rig_dispatch_rule *rule = chain->nodes[0]->rule;
    rig_device_enter(device);
    bool holds = !rule->condition || rule->condition(device->state, chain, why);
    rig_device_leave(device);
    return holds;
}

bool rig_device_is_inherited(const rig_device *device) {
    return device->info.lost_in_fork && device->generation != rig_generation();
}

rig_status rig_device_check_process(const rig_device *device, rig_why *why) {
    if (rig_device_is_inherited(device))
        return rig_fail(why, RIG_INVALID,
                        "%s was opened before this process was forked, and only the parent can use "
                        "it; fork first, or in Python use multiprocessing's 'spawn' method",
                        device->name);
    return RIG_OK;
}

void rig_device_enter(rig_device *device) {
    if (!device->info.concurrent)
        pthread_mutex_lock(&device->lock);
}

void rig_device_leave(rig_device *device) {
    if (!device->info.concurrent)
        pthread_mutex_unlock(&device->lock);
}

rig_status rig_device_alloc(rig_device *device, size_t size, void **out_block, rig_why *why) {
    *out_block = NULL;
    rig_device_enter(device);
    rig_status status = device->driver->alloc(device->state, size ? size : 1, out_block, why);
    rig_device_leave(device);
    return status;
}

void rig_device_free(rig_device *device, void *block) {
    if (!block || rig_device_is_inherited(device))
        return;
    rig_device_enter(device);
    device->driver->free(device->state, block);
    rig_device_leave(device);
}

rig_status rig_device_copy(rig_device *device, bool is_upload, rig_address own, void *host,
                           size_t size, rig_why *why) {
    if (size == 0)
        return RIG_OK;
    RIG_TRY(rig_device_check_process(device, why));
    rig_count(is_upload ? "bytes_to_device" : "bytes_from_device", size);
    device->n_copies++;
    device->bytes_moved += size;
    rig_device_enter(device);
    rig_status status = is_upload ? device->driver->upload(device->state, own, host, size, why)
                                  : device->driver->download(device->state, host, own, size, why);
    rig_device_leave(device);
    return status;
}
