#include "frontends/ggml/symbols.h"

#include "os/objects.h"
#include "util/util.h"

#include <dlfcn.h>
#include <stdatomic.h>
#include <string.h>

// Only the part of ggml that lists backends has this, and we do not interpose it.
static const char registry_function[] = "ggml_backend_reg_by_name";

static int load_order_of(const void *address) {
    rig_object object;
    return rig_object_holding(address, &object) ? object.index : -1;
}

// The linker prefers a global definition, but only one that was there when it bound the user.
static void *as_bound(const rig_object *user, void *own, void *global) {
    if (!own || !global || own == global)
        return own ? own : global;
    return load_order_of(global) < rig_max(user->index, load_order_of(own)) ? global : own;
}

// The program's scope is the global one, where this library comes first.
static void *private_symbol(const rig_object *object, const char *name) {
    static const char self;
    void *found = object->index > 0 ? rig_object_symbol(object, name) : NULL;
    return found && load_order_of(found) != load_order_of(&self) ? found : NULL;
}

// A library may leave it to the one that needs it, which was loaded just before, to link ggml. And
// after a tail call, the return address is in code that need know nothing of ggml.
static void *nearest_symbol(int index, const char *name) {
    rig_object each;
    void *found = NULL;
    for (int i = index - 1; !found && i > 0 && rig_object_at(i, &each); i--)
        found = private_symbol(&each, name);
    for (int i = index + 1; !found && rig_object_at(i, &each); i++)
        found = private_symbol(&each, name);
    return found;
}

static void *global_symbol(void *scope, const char *name) {
    void *found = dlsym(scope, name);
    if (!found)
        dlerror();
    return found;
}

ggml_slot rig_next_symbol(const void *caller, const char *name) {
    rig_object user;
    if (!rig_object_holding(caller, &user))
        user.index = 0; // code that was made at run time
    void *found = as_bound(&user, private_symbol(&user, name), global_symbol(RTLD_NEXT, name));
    return (ggml_word){.pointer = found ? found : nearest_symbol(user.index, name)}.slot;
}

const void *rig_ggml_of(const void *caller) {
    rig_object user;
    return rig_object_holding(caller, &user) ? rig_object_symbol(&user, registry_function) : NULL;
}

ggml_slot rig_ggml_symbol(const void *ggml, const char *name) {
    rig_object library;
    void *found = rig_object_holding(ggml, &library) ? rig_object_symbol(&library, name) : NULL;
    // If it runs beside a global ggml, it has been bound to its own functions and not to that
    // one's.
    const void *global_ggml = global_symbol(RTLD_DEFAULT, registry_function);
    if (global_ggml ? global_ggml == ggml : found != NULL)
        found = as_bound(&library, found, global_symbol(RTLD_DEFAULT, name));
    return (ggml_word){.pointer = found}.slot;
}

void rig_ggml_retain(const void *ggml) {
    rig_object library;
    if (rig_object_holding(ggml, &library))
        rig_object_open(&library);
}

bool rig_ggml_set_add(rig_ggml_set *set, const void *ggml) {
    for (size_t i = 0; i < RIG_COUNT_OF(set->members); i++) {
        const void *found = NULL;
        if (atomic_compare_exchange_strong(&set->members[i], &found, ggml))
            return true;
        if (found == ggml)
            break;
    }
    return false;
}

bool rig_is_displaced(ggml_device *device) {
    int type = device->get_type(device);
    return (type == GGML_DEVICE_GPU || type == GGML_DEVICE_IGPU) &&
           strncmp(device->registry->get_name(device->registry), "RPC", strlen("RPC")) != 0;
}
