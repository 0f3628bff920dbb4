// Preloaded by `outrigger run`, to make any host that links libggml use the plugin.
//
// Some programs read GGML_BACKEND_PATH only when a device is named, and some never do, but all of
// them list ggml's devices. So the first listing loads the plugin. Later ones show its devices in
// place of the machine's other GPUs, which would otherwise be chosen first or be given half the
// layers; those can still be asked for by name.
#include "ggml/symbols.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <string.h>

static ggml_registry *registry_named(const char *name) {
    ggml_registry *(*find)(const char *) =
        RIG_NEXT(ggml_registry *, ggml_backend_reg_by_name, (const char *));
    return find ? find(name) : NULL;
}

// The plugin's registry, or NULL if it has declined this host or cannot be loaded yet.
static ggml_registry *load_plugin(void) {
    static atomic_bool has_tried;
    Dl_info self;
    if (!registry_named(RIG_REGISTRY_NAME) && registry_named("CPU") &&
        !atomic_exchange(&has_tried, true) && dladdr(&has_tried, &self)) {
        const char *slash = strrchr(self.dli_fname, '/');
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%.*slibggml-outrigger.so",
                 slash ? (int)(slash + 1 - self.dli_fname) : 0, self.dli_fname);
        RIG_NEXT(ggml_registry *, ggml_backend_load, (const char *))(path);
    }
    return registry_named(RIG_REGISTRY_NAME);
}

static bool is_displaced(ggml_device *device) {
    int type = device->get_type(device);
    return (type == GGML_DEVICE_GPU || type == GGML_DEVICE_IGPU) &&
           strncmp(device->registry->get_name(device->registry), "RPC", strlen("RPC")) != 0;
}

// ggml's own functions call ggml_backend_dev_count() too, and must get the real count.
static _Thread_local bool is_inside_ggml;

static size_t real_count(void) {
    size_t (*count)(void) = RIG_NEXT(size_t, ggml_backend_dev_count, (void));
    return count ? count() : 0;
}

static ggml_device *real_device(size_t index) {
    is_inside_ggml = true;
    ggml_device *device = RIG_NEXT(ggml_device *, ggml_backend_dev_get, (size_t))(index);
    is_inside_ggml = false;
    return device;
}

// Returns how many devices are listed, and finds the one at `index` if there is one.
static size_t list_devices(size_t index, ggml_device **out_device) {
    const ggml_registry *ours = load_plugin();
    size_t n_listed = 0;
    *out_device = NULL;
    for (size_t i = 0, count = real_count(); i < count; i++) {
        ggml_device *device = real_device(i);
        if ((!ours || device->registry == ours || !is_displaced(device)) && n_listed++ == index)
            *out_device = device;
    }
    return n_listed;
}

RIG_EXPORTED size_t ggml_backend_dev_count(void) {
    ggml_device *first;
    return is_inside_ggml ? real_count() : list_devices(0, &first);
}

RIG_EXPORTED ggml_device *ggml_backend_dev_get(size_t index) {
    ggml_device *device;
    list_devices(index, &device);
    return device;
}

RIG_EXPORTED ggml_device *ggml_backend_dev_by_type(int type) {
    ggml_device *device;
    for (size_t i = 0; list_devices(i, &device) > i; i++)
        if (device->get_type(device) == type)
            return device;
    return NULL;
}

RIG_EXPORTED ggml_device *ggml_backend_dev_by_name(const char *name) {
    load_plugin();
    for (size_t i = 0, count = real_count(); i < count; i++) {
        ggml_device *device = real_device(i);
        if (strcasecmp(device->get_name(device), name) == 0)
            return device;
    }
    return NULL;
}
