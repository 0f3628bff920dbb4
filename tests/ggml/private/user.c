// Stands for libllama or libwhisper, and prints what its ggml answers.
#include "api.h"

#include <stdio.h>

void use_ggml(void) {
    llama_backend_init();
    printf("%zu devices: %zu, %zu and %zu\n", ggml_backend_dev_count(),
           (size_t)ggml_backend_dev_get(9), (size_t)ggml_backend_dev_by_type(0),
           (size_t)ggml_backend_dev_by_name("CPU"));
    object scheduler = ggml_backend_sched_new(1, 2, 3, 4, false, true);
    printf("placed %d, and computed %d and %d\n", ggml_backend_sched_alloc_graph(scheduler, 7),
           ggml_backend_sched_graph_compute(scheduler, 7),
           ggml_backend_sched_graph_compute_async(scheduler, 7));
    ggml_backend_sched_free(scheduler); // a tail call
}

// Another, after which nothing on the stack is this library's.
size_t count_devices(void) {
    return ggml_backend_dev_count();
}
