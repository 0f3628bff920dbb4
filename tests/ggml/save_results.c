// Preloaded, this appends the results that the program fetches to the file that SAVE_RESULTS
// names: every one, of which an image's embedding is the first, or those called SAVE_ONLY.
//
// With REPLAY_RESULTS, the program is then given an earlier run's results in place of its own. So
// it makes the same choices, and a near tie between two tokens cannot lead it to another text.
#include "frontends/ggml/symbols.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

typedef void get_fn(const ggml_tensor *tensor, void *data, size_t offset, size_t size);

static void replay(void *data, long position, size_t size) {
    const char *path = getenv("REPLAY_RESULTS");
    FILE *file = path ? fopen(path, "rb") : NULL;
    if (path &&
        (!file || fseek(file, position, SEEK_SET) != 0 || fread(data, 1, size, file) < size))
        fprintf(stderr, "%s has no more results to replay\n", path);
    if (file)
        fclose(file);
}

void ggml_backend_tensor_get(const ggml_tensor *tensor, void *data, size_t offset, size_t size) {
    ((get_fn *)rig_next_symbol(RIG_CALLER, "ggml_backend_tensor_get"))(tensor, data, offset, size);
    const char *path = getenv("SAVE_RESULTS"), *only = getenv("SAVE_ONLY");
    bool is_wanted = tensor->op != 0 && (!only || strcmp(tensor->name, only) == 0);
    FILE *file = path && is_wanted ? fopen(path, "ab") : NULL;
    if (!file)
        return;
    long position = ftell(file);
    fwrite(data, 1, size, file);
    fclose(file);
    replay(data, position, size);
}

// llama.cpp prints from a thread that it does not wait for, and so can lose its last lines.
__attribute__((destructor)) static void finish_printing(void) {
    void *(*main_log)(void) = (void *(*)(void))rig_next_symbol(NULL, "_Z15common_log_mainv");
    void (*drain)(void *) =
        (void (*)(void *))rig_next_symbol(NULL, "_Z16common_log_pauseP10common_log");
    if (main_log && drain)
        drain(main_log());
}
