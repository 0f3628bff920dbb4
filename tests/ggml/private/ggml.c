// A ggml that Outrigger cannot serve. Each answer depends on the arguments and on which COPY this
// is, and a function that has no answer prints.
#include "api.h"

#include "frontends/ggml/abi.h"

#include <dlfcn.h>
#include <stdio.h>
#include <string.h>

ggml_registry *ggml_backend_reg_by_name(const char *name) {
    static ggml_registry cpu = {.api_version = 99};
    return strcmp(name, "CPU") == 0 ? &cpu : NULL;
}

#ifndef CLOSED
ggml_registry *ggml_backend_load(const char *path) {
    void *plugin = dlopen(path, RTLD_NOW);
    ggml_word init = {.pointer = plugin ? dlsym(plugin, "ggml_backend_init") : NULL};
    if (init.slot && ((ggml_registry * (*)(void)) init.slot)())
        printf("copy %d was given a registry\n", COPY);
    return NULL;
}
#endif

void llama_backend_init(void) {
    printf("copy %d starts\n", COPY);
}

size_t ggml_backend_dev_count(void) {
    return 10 + COPY;
}

object ggml_backend_dev_get(size_t index) {
    return index < ggml_backend_dev_count() ? (object)100 * COPY + index : 0;
}

object ggml_backend_dev_by_type(int type) {
    return ggml_backend_dev_get(type + 1);
}

object ggml_backend_dev_by_name(const char *name) {
    return ggml_backend_dev_get(strlen(name));
}

object ggml_backend_sched_new(object backends, object types, int count, size_t size,
                              bool is_parallel, bool offloads) {
    printf("copy %d makes a scheduler of %zu %zu %d %zu %d %d\n", COPY, (size_t)backends,
           (size_t)types, count, size, is_parallel, offloads);
    return 1000 + COPY;
}

int ggml_backend_sched_get_n_splits(object scheduler) {
    return (int)scheduler;
}

bool ggml_backend_sched_alloc_graph(object scheduler, object graph) {
    return scheduler == 1000 + COPY && graph == 7;
}

int ggml_backend_sched_graph_compute_async(object scheduler, object graph) {
    return (int)(scheduler + graph) * COPY;
}

int ggml_backend_sched_graph_compute(object scheduler, object graph) {
    return 1 + ggml_backend_sched_graph_compute_async(scheduler, graph);
}

void ggml_backend_sched_free(object scheduler) {
    printf("copy %d frees %zu\n", COPY, (size_t)scheduler);
    fflush(stdout);
}
