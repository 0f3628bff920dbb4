#include "ggml/symbols.h"

#include <dlfcn.h>

ggml_slot rig_ggml_symbol(void *scope, const char *name) {
    static const char *const libraries[] = {"libggml.so.1", "libggml.so.0", "libggml.so", NULL};
    ggml_word found = {.pointer = dlsym(scope, name)};
    for (int i = 0; !found.pointer && libraries[i]; i++) {
        void *library = dlopen(libraries[i], RTLD_LAZY | RTLD_NOLOAD);
        if (library) {
            found.pointer = dlsym(library, name);
            dlclose(library);
        }
    }
    return found.slot;
}
