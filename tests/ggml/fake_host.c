// A ggml that has whatever layout it is told to, and only enough else to be measured.
//
//     fake_host PLUGIN API BUFFER_SLOTS BACKEND_SLOTS
#include "frontends/ggml/abi.h"

#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>

static int buffer_slots, backend_slots;
static ggml_word buffer[64], backend[64], buffer_type[64];
static ggml_registry registry;
static ggml_device cpu;

#define NEVER_CALLED(name)                                                                         \
    void ggml_##name(void) {                                                                       \
        abort();                                                                                   \
    }
// clang-format off
NEVER_CALLED(backend_reg_count) NEVER_CALLED(backend_reg_get) NEVER_CALLED(backend_buffer_init)
NEVER_CALLED(backend_buffer_get_base) NEVER_CALLED(backend_buft_alloc_buffer) NEVER_CALLED(init)
NEVER_CALLED(backend_buft_get_alloc_size) NEVER_CALLED(backend_tensor_alloc) NEVER_CALLED(free)
NEVER_CALLED(backend_tensor_set) NEVER_CALLED(backend_graph_compute) NEVER_CALLED(nbytes)
NEVER_CALLED(graph_overhead_custom) NEVER_CALLED(new_graph_custom) NEVER_CALLED(graph_clear)
NEVER_CALLED(graph_add_node) NEVER_CALLED(new_tensor_1d) NEVER_CALLED(map_custom1)
NEVER_CALLED(threadpool_params_init) NEVER_CALLED(op_name) NEVER_CALLED(unary_op_name)
NEVER_CALLED(glu_op_name) NEVER_CALLED(type_name)

ggml_registry *ggml_backend_reg_by_name(const char *name) {
    // clang-format on
    return name[0] == 'C' ? &registry : NULL;
}

size_t ggml_tensor_overhead(void) {
    return 368;
}

ggml_buffer *ggml_backend_cpu_buffer_from_ptr(void *bytes, size_t size) {
    (void)size;
    buffer[buffer_slots + 1].pointer = bytes;
    return buffer;
}

void ggml_backend_buffer_free(ggml_buffer *freed) {
    (void)freed;
}

void ggml_backend_free(ggml_backend *freed) {
    (void)freed;
}

static ggml_device *get_device(ggml_registry *self, size_t index) {
    (void)self, (void)index;
    return &cpu;
}

static ggml_backend *init_backend(ggml_device *device, const char *params) {
    (void)params;
    backend[backend_slots + 1].pointer = device;
    return backend;
}

static ggml_buffer_type *get_buffer_type(ggml_device *device) {
    (void)device;
    buffer_type[registry.api_version >= 3 ? 7 : 5].slot = abort;
    return buffer_type;
}

int main(int argc, char **argv) {
    if (argc != 5)
        return 2;
    registry = (ggml_registry){.api_version = atoi(argv[2]), .get_device = get_device};
    cpu = (ggml_device){
        .init_backend = init_backend, .get_buffer_type = get_buffer_type, .registry = &registry};
    buffer_slots = atoi(argv[3]);
    backend_slots = atoi(argv[4]);

    void *plugin = dlopen(argv[1], RTLD_NOW);
    ggml_word init = {.pointer = plugin ? dlsym(plugin, "ggml_backend_init") : NULL};
    for (int attempt = 0; init.slot && attempt < 2; attempt++) {
        ggml_registry *loaded = ((ggml_registry * (*)(void)) init.slot)();
        printf("API %d\n", loaded ? loaded->api_version : 0);
    }
    return !init.slot;
}
