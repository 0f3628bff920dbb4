// Preloaded by `outrigger run`, to make any host that links libggml use the plugin.
//
// Some programs read GGML_BACKEND_PATH only when a device is named, and some never do, but all of
// them list ggml's devices. So the first listing loads the plugin. Later ones show its devices in
// place of the machine's other GPUs, which would otherwise be chosen first or be given half the
// layers; those can still be asked for by name.
//
// Each call goes to the caller's own ggml. If the plugin does not serve that one, its function's
// answer is passed back as it is, and none of its objects is read.
#include "ggml/symbols.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

RIG_EXPORTED const bool rig_is_preloaded = true; // as RIG_PRELOAD_MARK

// ggml's own functions call the ones below too, and must get the real list.
static _Thread_local bool is_inside_ggml;

// The plugin's registry, or NULL if it has declined the caller's ggml or cannot be loaded yet.
static const ggml_registry *load_plugin(const void *caller) {
    static rig_ggml_set tried;
    ggml_registry *(*find)(const char *) =
        RIG_NEXT_FOR(caller, ggml_registry *, ggml_backend_reg_by_name, (const char *));
    ggml_registry *ours = find ? find(RIG_REGISTRY_NAME) : NULL;
    if (ours || !find || !find("CPU"))
        return ours;
    const void *ggml = (ggml_word){.slot = (ggml_slot)find}.pointer;
    ggml_registry *(*load)(const char *) =
        (ggml_registry * (*)(const char *)) rig_ggml_symbol(ggml, "ggml_backend_load");
    Dl_info self;
    if (!load || !rig_ggml_set_add(&tried, ggml) || !dladdr(&tried, &self))
        return NULL;
    const char *slash = strrchr(self.dli_fname, '/');
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%.*slibggml-outrigger.so",
             slash ? (int)(slash + 1 - self.dli_fname) : 0, self.dli_fname);
    load(path);
    return find(RIG_REGISTRY_NAME);
}

// A binding that uses dlsym() enters ggml's own functions without passing through ours.
static bool needs_real_list(const void *caller) {
    Dl_info info;
    return dladdr(caller, &info) && info.dli_sname &&
           (strcmp(info.dli_sname, "ggml_backend_dev_get") == 0 ||
            strcmp(info.dli_sname, "ggml_backend_dev_by_name") == 0);
}

typedef struct listing {
    size_t (*real_count)(void);
    ggml_device *(*real_get)(size_t index);
    const ggml_registry *ours; // NULL if the caller is to get the real list
} listing;

static listing listing_for(const void *caller) {
    listing list = {.real_count = RIG_NEXT_FOR(caller, size_t, ggml_backend_dev_count, (void)),
                    .real_get =
                        RIG_NEXT_FOR(caller, ggml_device *, ggml_backend_dev_get, (size_t))};
    if (is_inside_ggml || !list.real_count || !list.real_get)
        return list;
    is_inside_ggml = true;
    const ggml_registry *ours = load_plugin(caller);
    is_inside_ggml = false;
    list.ours = ours && !needs_real_list(caller) ? ours : NULL;
    return list;
}

// Returns how many devices are listed, and finds the one at `index` if there is one.
static size_t list_devices(const listing *list, size_t index, ggml_device **out_device) {
    size_t n_listed = 0;
    *out_device = NULL;
    is_inside_ggml = true;
    for (size_t i = 0, count = list->real_count(); i < count; i++) {
        ggml_device *device = list->real_get(i);
        if ((device->registry == list->ours || !rig_is_displaced(device)) && n_listed++ == index)
            *out_device = device;
    }
    is_inside_ggml = false;
    return n_listed;
}

// A process with no ggml at all can still find these with dlsym(). It has no devices.
RIG_EXPORTED size_t ggml_backend_dev_count(void) {
    listing list = listing_for(RIG_CALLER);
    ggml_device *first;
    if (!list.ours)
        return list.real_count ? list.real_count() : 0;
    return list_devices(&list, 0, &first);
}

RIG_EXPORTED ggml_device *ggml_backend_dev_get(size_t index) {
    listing list = listing_for(RIG_CALLER);
    ggml_device *device;
    if (!list.ours)
        return list.real_get ? list.real_get(index) : NULL;
    list_devices(&list, index, &device);
    return device;
}

RIG_EXPORTED ggml_device *ggml_backend_dev_by_type(int type) {
    listing list = listing_for(RIG_CALLER);
    if (!list.ours) {
        ggml_device *(*real)(int) = RIG_NEXT(ggml_device *, ggml_backend_dev_by_type, (int));
        return real ? real(type) : NULL;
    }
    ggml_device *device;
    for (size_t i = 0; list_devices(&list, i, &device) > i; i++)
        if (device->get_type(device) == type)
            return device;
    return NULL;
}

RIG_EXPORTED ggml_device *ggml_backend_dev_by_name(const char *name) {
    ggml_device *(*real)(const char *) =
        RIG_NEXT(ggml_device *, ggml_backend_dev_by_name, (const char *));
    listing_for(RIG_CALLER);
    bool was_inside = is_inside_ggml;
    is_inside_ggml = true;
    ggml_device *device = real ? real(name) : NULL;
    is_inside_ggml = was_inside;
    return device;
}

// llama.cpp may begin --fit before it lists any device, and by then the plugin must be there.
RIG_EXPORTED void llama_backend_init(void) {
    ggml_word real = {.slot = rig_next_symbol(RIG_CALLER, "llama_backend_init")};
    if (!real.slot)
        return;
    real.slot();
    listing_for(real.pointer);
}
