// Redirects calls that loaded objects make through their global offset tables. Unlike a preloaded
// symbol, this works from a library that was opened later, and needs only the start of a name.
#ifndef RIG_OS_IMPORTS_H
#define RIG_OS_IMPORTS_H

#include "os/objects.h"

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
