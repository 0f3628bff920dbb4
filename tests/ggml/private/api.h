// Every function that `outrigger run` or `explain` interposes.
#ifndef RIG_TESTS_PRIVATE_API_H
#define RIG_TESTS_PRIVATE_API_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

// Objects are numbers, so that any attempt to read one crashes.
typedef uintptr_t object;

void llama_backend_init(void);
size_t ggml_backend_dev_count(void);
object ggml_backend_dev_get(size_t index);
object ggml_backend_dev_by_type(int type);
object ggml_backend_dev_by_name(const char *name);
object ggml_backend_sched_new(object backends, object types, int count, size_t size,
                              bool is_parallel, bool offloads);
bool ggml_backend_sched_alloc_graph(object scheduler, object graph);
int ggml_backend_sched_graph_compute(object scheduler, object graph);
int ggml_backend_sched_graph_compute_async(object scheduler, object graph);
void ggml_backend_sched_free(object scheduler);

#endif
