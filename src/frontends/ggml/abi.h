// The layouts of ggml's objects on 64-bit hosts. Tables whose slots differ between releases are
// arrays of words, which host.c measures.
#ifndef RIG_FRONTENDS_GGML_ABI_H
#define RIG_FRONTENDS_GGML_ABI_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

enum { GGML_MAX_SOURCES = 10, GGML_MAX_PARAMS = 16 };
enum { GGML_INPUT = 1, GGML_OUTPUT = 2, GGML_PARAM = 4, GGML_LOSS = 8, GGML_COMPUTE = 16 };
enum { GGML_DEVICE_CPU, GGML_DEVICE_GPU, GGML_DEVICE_IGPU, GGML_DEVICE_ACCEL };
enum { GGML_USAGE_ANY, GGML_USAGE_WEIGHTS, GGML_USAGE_COMPUTE };
enum { GGML_ALLOC_FAILED = -2, GGML_FAILED, GGML_SUCCESS, GGML_ABORTED };

// Any entry of a table; it is cast to its real type to be called.
typedef void (*ggml_slot)(void);
typedef union ggml_word {
    ggml_slot slot;
    void *pointer;
    int number;
} ggml_word;

typedef ggml_word ggml_buffer_type; // its slots, then device and context
typedef ggml_word ggml_buffer;      // its slots, then buffer type, context, size and usage
typedef ggml_word ggml_backend;     // a guid and its slots, then device and context

enum { GGML_MOST_SLOTS = 16 };

// Passed by value. A host with fewer slots reads only the first ones.
typedef struct ggml_buffer_slots {
    ggml_word words[GGML_MOST_SLOTS];
} ggml_buffer_slots;

// A build chooses the size of a name. After it come a pointer and some padding.
enum { GGML_USUAL_NAME = 64, GGML_LONGEST_NAME = 256, GGML_AFTER_NAME = 16 };

// The host's are mostly shorter than this, so they are copied only by rig_copy_tensor().
typedef struct ggml_tensor {
    int32_t type;
    ggml_buffer *buffer;
    int64_t ne[4];
    size_t nb[4];
    int32_t op;
    union {
        int32_t ints[GGML_MAX_PARAMS];
        float floats[GGML_MAX_PARAMS];
    } params;
    int32_t flags;
    struct ggml_tensor *src[GGML_MAX_SOURCES];
    struct ggml_tensor *view_src;
    size_t view_offs;
    char *data;
    char name[GGML_LONGEST_NAME + GGML_AFTER_NAME];
} ggml_tensor;
_Static_assert(offsetof(ggml_tensor, name) == 256, "only 64-bit hosts are supported");

typedef struct ggml_graph {
    int size, n_nodes, n_leafs;
    ggml_tensor **nodes, **grads, **grad_accs, **leafs;
    int32_t *use_counts; // by slot in the hash set that follows
    size_t n_slots;
    uint32_t *slot_is_used;
    ggml_tensor **slot_keys;
    int order;
    uint64_t uid; // only where rig_host.has_uid
} ggml_graph;

typedef struct ggml_props {
    const char *name, *description;
    size_t memory_free, memory_total;
    int type;
    const char *device_id;
    bool async, host_buffer, buffer_from_host_ptr, events, mmap_support;
} ggml_props;

typedef struct ggml_registry ggml_registry;
typedef struct ggml_device ggml_device;

struct ggml_device {
    const char *(*get_name)(ggml_device *device);
    const char *(*get_description)(ggml_device *device);
    void (*get_memory)(ggml_device *device, size_t *out_free, size_t *out_total);
    int (*get_type)(ggml_device *device);
    void (*get_props)(ggml_device *device, ggml_props *props);
    ggml_backend *(*init_backend)(ggml_device *device, const char *params);
    ggml_buffer_type *(*get_buffer_type)(ggml_device *device);
    ggml_slot get_host_buffer_type;
    ggml_buffer *(*buffer_from_host_ptr)(ggml_device *device, void *bytes, size_t size,
                                         size_t largest_tensor);
    bool (*supports_op)(ggml_device *device, const ggml_tensor *node);
    bool (*supports_buft)(ggml_device *device, ggml_buffer_type *type);
    ggml_slot offload_op, event_new, event_free, event_synchronize;
    ggml_registry *registry;
    void *context;
};

struct ggml_registry {
    int api_version;
    const char *(*get_name)(ggml_registry *registry);
    size_t (*get_device_count)(ggml_registry *registry);
    ggml_device *(*get_device)(ggml_registry *registry, size_t index);
    ggml_slot (*get_proc_address)(ggml_registry *registry, const char *name);
    void *context;
};

typedef struct ggml_context_params {
    size_t size;
    void *memory;
    bool no_alloc;
} ggml_context_params;

typedef bool ggml_abort_fn(void *data);
typedef void ggml_custom_fn(ggml_tensor *dst, const ggml_tensor *source, int thread, int n_threads,
                            void *data);

// The tensor that owns the bytes of `tensor`.
static inline const ggml_tensor *ggml_root(const ggml_tensor *tensor) {
    while (tensor->view_src)
        tensor = tensor->view_src;
    return tensor;
}

#endif
