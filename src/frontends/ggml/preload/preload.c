// Preloaded by `outrigger run`, or opened by the Python package, to make any host that links
// libggml use the plugin.
//
// Some programs read GGML_BACKEND_PATH only when a device is named, and some never do, but all of
// them list ggml's devices. So the first listing loads the plugin. Later ones show its devices in
// place of the machine's other GPUs, which would otherwise be chosen first or be given half the
// layers; those can still be asked for by name.
//
// Each call goes to the caller's own ggml. If the plugin does not serve that one, its function's
// answer is passed back as it is, and none of its objects is read.
#include "frontends/ggml/symbols.h"
#include "os/objects.h"
#include "os/witness.h"

#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

RIG_EXPORTED const bool rig_is_preloaded = true; // as RIG_PRELOAD_MARK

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
    // ggml tells only its log, which the host may have silenced, if the file will not load.
    if (!load(path) && !dlopen(path, RTLD_NOW | RTLD_LOCAL)) {
        const char *error = dlerror();
        fprintf(stderr, "outrigger: %s\n", error);
        rig_tell_witness(RIG_MARK_DECLINED, error);
    }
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
    const void *caller;
    size_t (*real_count)(void);
    ggml_device *(*real_get)(size_t index);
    const ggml_registry *ours; // NULL if the caller is to get the real list
    bool is_nested;
} listing;

// ggml's own functions call the ones below too, and must get the real list. If they do it by a tail
// call, the return address is in this library, so the outermost caller is kept.
static _Thread_local const void *outer_caller;

static listing enter(const void *return_address) {
    const void *caller = outer_caller ? outer_caller : return_address;
    listing list = {caller, RIG_NEXT_FOR(caller, size_t, ggml_backend_dev_count, (void)),
                    RIG_NEXT_FOR(caller, ggml_device *, ggml_backend_dev_get, (size_t)),
                    .is_nested = outer_caller != NULL};
    outer_caller = caller;
    const ggml_registry *ours =
        !list.is_nested && list.real_count && list.real_get ? load_plugin(caller) : NULL;
    list.ours = ours && !needs_real_list(caller) ? ours : NULL;
    return list;
}

static void leave(const listing *list) {
    if (!list->is_nested)
        outer_caller = NULL;
}

// A process with no ggml at all can still find our functions with dlsym(). It has no devices.
static size_t count_devices(const listing *list) {
    size_t count = list->real_count ? list->real_count() : 0, n_hidden = 0;
    for (size_t i = 0; list->ours && i < count; i++) {
        ggml_device *device = list->real_get(i);
        n_hidden += device->registry != list->ours && rig_is_displaced(device);
    }
    return count - n_hidden;
}

static ggml_device *device_at(const listing *list, size_t index) {
    if (!list->ours)
        return list->real_get ? list->real_get(index) : NULL;
    for (size_t i = 0, count = list->real_count(); i < count; i++) {
        ggml_device *device = list->real_get(i);
        if ((device->registry == list->ours || !rig_is_displaced(device)) && index-- == 0)
            return device;
    }
    return NULL;
}

static ggml_device *device_of_type(const listing *list, int type) {
    if (!list->ours) {
        ggml_device *(*real)(int) =
            RIG_NEXT_FOR(list->caller, ggml_device *, ggml_backend_dev_by_type, (int));
        return real ? real(type) : NULL;
    }
    ggml_device *device;
    for (size_t i = 0; (device = device_at(list, i)) != NULL; i++)
        if (device->get_type(device) == type)
            break;
    return device;
}

RIG_EXPORTED size_t ggml_backend_dev_count(void) {
    listing list = enter(RIG_CALLER);
    size_t count = count_devices(&list);
    leave(&list);
    return count;
}

RIG_EXPORTED ggml_device *ggml_backend_dev_get(size_t index) {
    listing list = enter(RIG_CALLER);
    ggml_device *device = device_at(&list, index);
    leave(&list);
    return device;
}

RIG_EXPORTED ggml_device *ggml_backend_dev_by_type(int type) {
    listing list = enter(RIG_CALLER);
    ggml_device *device = device_of_type(&list, type);
    leave(&list);
    return device;
}

RIG_EXPORTED ggml_device *ggml_backend_dev_by_name(const char *name) {
    listing list = enter(RIG_CALLER);
    ggml_device *(*real)(const char *) =
        RIG_NEXT_FOR(list.caller, ggml_device *, ggml_backend_dev_by_name, (const char *));
    ggml_device *device = real ? real(name) : NULL;
    leave(&list);
    return device;
}

// llama.cpp may begin --fit before it lists any device, and by then the plugin must be there.
// Only its oldest releases have the argument.
RIG_EXPORTED void llama_backend_init(uintptr_t numa) {
    ggml_word real = {.slot = rig_next_symbol(RIG_CALLER, "llama_backend_init")};
    if (!real.slot)
        return;
    ((void (*)(uintptr_t))real.slot)(numa);
    listing list = enter(real.pointer);
    leave(&list);
}

// For when this library is opened late: those that are loaded already then call it too.
RIG_EXPORTED void rig_interpose_now(void) {
    static const struct {
        const char *name;
        ggml_slot ours;
    } functions[] = {{"ggml_backend_dev_count", (ggml_slot)ggml_backend_dev_count},
                     {"ggml_backend_dev_get", (ggml_slot)ggml_backend_dev_get},
                     {"ggml_backend_dev_by_type", (ggml_slot)ggml_backend_dev_by_type},
                     {"ggml_backend_dev_by_name", (ggml_slot)ggml_backend_dev_by_name}};
    rig_object object;
    rig_import_slot slot;
    for (int i = 0; rig_object_at(i, &object); i++)
        for (size_t f = 0; f < sizeof functions / sizeof *functions; f++)
            for (int nth = 0; rig_find_import(&object, functions[f].name, nth, &slot); nth++)
                if (strcmp(slot.name, functions[f].name) == 0)
                    rig_redirect_import(&object, &slot,
                                        (ggml_word){.slot = functions[f].ours}.pointer);
}
