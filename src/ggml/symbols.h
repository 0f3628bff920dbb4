#ifndef RIG_GGML_SYMBOLS_H
#define RIG_GGML_SYMBOLS_H

#include "ggml/abi.h"

// The name under which the plugin registers.
#define RIG_REGISTRY_NAME "Outrigger"

// One of the host's functions, or NULL. `scope` is RTLD_DEFAULT or RTLD_NEXT. Language bindings
// open libggml privately, so if that fails this asks the library itself.
ggml_slot rig_ggml_symbol(void *scope, const char *name);

// The function that a preloaded one of the same name stands in front of.
// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are parts of a type
#define RIG_NEXT(result, name, parameters) ((result(*) parameters)rig_ggml_symbol(RTLD_NEXT, #name))

#define RIG_EXPORTED __attribute__((visibility("default")))

#endif
