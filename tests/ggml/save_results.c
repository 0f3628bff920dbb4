// Preloaded, this appends every result that the program fetches to the file that SAVE_RESULTS
// names. An image's embedding is the first.
#include "ggml/symbols.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

typedef void get_fn(const ggml_tensor *tensor, void *data, size_t offset, size_t size);

void ggml_backend_tensor_get(const ggml_tensor *tensor, void *data, size_t offset, size_t size) {
    ((get_fn *)rig_ggml_symbol(RTLD_NEXT, "ggml_backend_tensor_get"))(tensor, data, offset, size);
    const char *path = getenv("SAVE_RESULTS");
    FILE *file = path && tensor->op != 0 ? fopen(path, "ab") : NULL;
    if (file) {
        fwrite(data, 1, size, file);
        fclose(file);
    }
}
