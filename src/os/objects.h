// The program and the libraries that the dynamic linker has loaded.
#ifndef RIG_OS_OBJECTS_H
#define RIG_OS_OBJECTS_H

#include <limits.h>
#include <link.h>
#include <stdbool.h>

typedef struct rig_object {
    int index; // in the order of loading; the program is 0
    ElfW(Addr) base;
    const ElfW(Phdr) * segments;
    int n_segments;
    char path[PATH_MAX];
} rig_object;

// Each is false if there is no such object.
bool rig_object_at(int index, rig_object *out);
bool rig_object_holding(const void *address, rig_object *out);

// A handle for dlsym(), which searches the object and the libraries that it needs; for the program,
// everything global. The object stays loaded until dlclose(). NULL on failure.
void *rig_object_open(const rig_object *object);

// What dlsym() finds through that handle, or NULL.
void *rig_object_symbol(const rig_object *object, const char *name);

typedef struct rig_import_slot {
    const char *name;
    void **address;
} rig_import_slot;

// Finds the function that `object` imports whose name starts with `prefix`. `nth`, from 0, chooses
// among several. False if there is none.
bool rig_find_import(const rig_object *object, const char *prefix, int nth, rig_import_slot *out);

// False, with nothing changed, if the system refuses.
bool rig_redirect_import(const rig_object *object, const rig_import_slot *slot, void *function);

#endif
