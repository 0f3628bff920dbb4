// The ggml that loaded us: its functions, and which of the known layouts it has.
#ifndef RIG_FRONTENDS_GGML_HOST_H
#define RIG_FRONTENDS_GGML_HOST_H

#include "frontends/ggml/abi.h"
#include "outrigger/driver.h"

#include <string.h>

// Each is the host's function of that name with "ggml_" in front.
#define RIG_EACH_HOST_FUNCTION(F)                                                                  \
    F(size_t, backend_reg_count, (void))                                                           \
    F(ggml_registry *, backend_reg_get, (size_t))                                                  \
    F(ggml_registry *, backend_reg_by_name, (const char *))                                        \
    F(ggml_buffer *, backend_buffer_init, (ggml_buffer_type *, ggml_buffer_slots, void *, size_t)) \
    F(void, backend_buffer_free, (ggml_buffer *))                                                  \
    F(void *, backend_buffer_get_base, (ggml_buffer *))                                            \
    F(ggml_buffer *, backend_buft_alloc_buffer, (ggml_buffer_type *, size_t))                      \
    F(size_t, backend_buft_get_alloc_size, (ggml_buffer_type *, const ggml_tensor *))              \
    F(ggml_buffer *, backend_cpu_buffer_from_ptr, (void *, size_t))                                \
    F(int, backend_tensor_alloc, (ggml_buffer *, ggml_tensor *, void *))                           \
    F(void, backend_tensor_set, (ggml_tensor *, const void *, size_t, size_t))                     \
    F(int, backend_graph_compute, (ggml_backend *, ggml_graph *))                                  \
    F(void, backend_free, (ggml_backend *))                                                        \
    F(void *, init, (ggml_context_params))                                                         \
    F(void, free, (void *))                                                                        \
    F(size_t, tensor_overhead, (void))                                                             \
    F(size_t, graph_overhead_custom, (size_t, bool))                                               \
    F(ggml_graph *, new_graph_custom, (void *, size_t, bool))                                      \
    F(void, graph_clear, (ggml_graph *))                                                           \
    F(void, graph_add_node, (ggml_graph *, ggml_tensor *))                                         \
    F(ggml_tensor *, new_tensor_1d, (void *, int, int64_t))                                        \
    F(ggml_tensor *, map_custom1, (void *, ggml_tensor *, ggml_custom_fn *, int, void *))          \
    F(void, threadpool_params_init, (void *, int))                                                 \
    F(size_t, nbytes, (const ggml_tensor *))                                                       \
    F(const char *, type_name, (int))                                                              \
    F(const char *, op_name, (int))                                                                \
    F(const char *, unary_op_name, (int))                                                          \
    F(const char *, glu_op_name, (int))

// NOLINTNEXTLINE(bugprone-macro-parentheses): the arguments are parts of a declaration
#define RIG_DECLARE_HOST_FUNCTION(result, name, parameters) result(*name) parameters;

// Several times the size of any host's ggml_threadpool_params.
enum { RIG_POOL_PARAMS_ROOM = 4096 };

typedef struct rig_layout {
    int api, buffer_type_slots, buffer_slots, backend_slots, device_slots;
    int tensor_overhead; // if names had their usual size
} rig_layout;

typedef struct rig_ggml_host {
    RIG_EACH_HOST_FUNCTION(RIG_DECLARE_HOST_FUNCTION)
    const void *ggml; // as rig_ggml_of() gives it
    rig_layout layout;
    size_t name_size;
    bool has_uid, has_compute_flag;
    ggml_device *cpu;
    ggml_slot (*cpu_proc_address)(ggml_registry *registry, const char *name); // as we found it
} rig_ggml_host;

// Set by rig_host_measure(), and constant once that has succeeded.
extern rig_ggml_host rig_host;

rig_status rig_host_measure(const void *ggml, rig_why *why);

// One of the host's exported functions, or NULL.
ggml_slot rig_host_symbol(const char *name);

// One of a backend's optional functions, or NULL.
ggml_slot rig_host_extension(ggml_device *device, const char *name);

static inline void rig_copy_tensor(ggml_tensor *to, const ggml_tensor *from) {
    memcpy(to, from, offsetof(ggml_tensor, name) + rig_host.name_size + GGML_AFTER_NAME);
}

// Which word of a backend holds graph_compute. Three slots follow it.
static inline int rig_graph_compute_word(void) {
    return rig_host.layout.backend_slots - 3;
}

static inline int *rig_buffer_usage(ggml_buffer *buffer) {
    return &buffer[rig_host.layout.buffer_slots + 3].number;
}

static inline bool rig_is_compute_buffer(ggml_buffer *buffer) {
    return buffer && *rig_buffer_usage(buffer) == GGML_USAGE_COMPUTE;
}

#endif
