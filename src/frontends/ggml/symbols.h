// Finds a ggml's functions. A process may have several ggmls, each under any name, opened privately
// or linked into another library, so every search starts from an address in the code that uses one.
#ifndef RIG_FRONTENDS_GGML_SYMBOLS_H
#define RIG_FRONTENDS_GGML_SYMBOLS_H

#include "frontends/ggml/abi.h"

// The name under which the plugin registers.
#define RIG_REGISTRY_NAME "Outrigger"

// Exported by the preloaded library, so that the plugin knows that other GPUs are not listed.
#define RIG_PRELOAD_MARK "rig_is_preloaded"

// The return address. Use it in the exported function itself.
#define RIG_CALLER __builtin_return_address(0)

// The function that the code at `caller` would have called if this library had not been preloaded
// in front of it. NULL if the process has no other of that name.
ggml_slot rig_next_symbol(const void *caller, const char *name);

// NOLINTBEGIN(bugprone-macro-parentheses): the arguments are parts of a type
#define RIG_NEXT_FOR(caller, result, name, parameters)                                             \
    ((result(*) parameters)rig_next_symbol(caller, #name))
#define RIG_NEXT(result, name, parameters) RIG_NEXT_FOR(RIG_CALLER, result, name, parameters)
// NOLINTEND(bugprone-macro-parentheses)

// An address that stands for the ggml that the code at `caller` is part of or links to, or NULL.
const void *rig_ggml_of(const void *caller);

// One of that ggml's functions, or NULL.
ggml_slot rig_ggml_symbol(const void *ggml, const char *name);

// Keeps it loaded for as long as the process lasts.
void rig_ggml_retain(const void *ggml);

// Starts zeroed, and is safe from any thread.
typedef struct rig_ggml_set {
    const void *_Atomic members[16];
} rig_ggml_set;

// False if it was a member already, or the set is full.
bool rig_ggml_set_add(rig_ggml_set *set, const void *ggml);

// Whether the preloaded library lists our devices in place of this one, which is another's.
bool rig_is_displaced(ggml_device *device);

#define RIG_EXPORTED __attribute__((visibility("default")))

#endif
