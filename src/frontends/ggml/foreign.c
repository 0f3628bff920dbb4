// Tensors in host memory that is not in one of our buffers. ggml's scheduler gives us one when an
// op works in place on a tensor of the CPU's, and a program may compute any graph on any backend.
#include "frontends/ggml/import.h"

#include <stdlib.h>

enum { MOST_IDLE_GRAPHS = 64 };

typedef struct rig_wrapper {
    struct rig_wrapper *next;
    rig_memory *memory;
    uint64_t last_used;
} rig_wrapper;

static bool is_host_buffer(const ggml_buffer *buffer) {
    ggml_buffer_type *type = buffer[rig_host.layout.buffer_slots].pointer;
    bool (*is_host)(ggml_buffer_type *) =
        (bool (*)(ggml_buffer_type *))type[rig_host.layout.buffer_type_slots - 1].slot;
    return is_host && is_host(type);
}

static size_t size_of(const ggml_buffer *buffer) {
    return (size_t)buffer[rig_host.layout.buffer_slots + 2].pointer;
}

// A whole buffer is wrapped, because the passes look for overlaps only within one memory. A tensor
// that has no buffer is in its context's memory, where none overlap.
rig_status rig_foreign_wrap(rig_foreign *foreign, rig_device *device, const ggml_tensor *tensor,
                            rig_memory **out_memory, rig_why *why) {
    *out_memory = NULL;
    if (tensor->buffer && !is_host_buffer(tensor->buffer))
        return RIG_OK;
    char *bytes = tensor->buffer ? rig_host.backend_buffer_get_base(tensor->buffer) : tensor->data;
    size_t size = tensor->buffer ? size_of(tensor->buffer) : rig_host.nbytes(tensor);
    rig_wrapper *found = foreign->wrappers;
    while (found && (found->memory->bytes != bytes || found->memory->size != size))
        found = found->next;
    if (!found) {
        rig_memory *memory;
        RIG_TRY(rig_memory_new(device, bytes, size, &memory, why));
        memory->is_lent = true; // even a mapped file may be replaced by another
        found = malloc(sizeof *found);
        if (!found) {
            rig_memory_free(memory);
            return rig_fail(why, RIG_NO_MEMORY, "no memory to keep track of '%s'", tensor->name);
        }
        *found = (rig_wrapper){.next = foreign->wrappers, .memory = memory};
        foreign->wrappers = found;
    }
    found->last_used = foreign->n_graphs;
    *out_memory = found->memory;
    return RIG_OK;
}

static void forget_idle(rig_foreign *foreign, uint64_t n_graphs) {
    for (rig_wrapper **link = &foreign->wrappers; *link;) {
        rig_wrapper *each = *link;
        if (foreign->n_graphs - each->last_used < n_graphs) {
            link = &each->next;
            continue;
        }
        *link = each->next;
        rig_memory_free(each->memory);
        free(each);
    }
}

void rig_foreign_age(rig_foreign *foreign) {
    foreign->n_graphs++;
    forget_idle(foreign, MOST_IDLE_GRAPHS);
}

void rig_foreign_free(rig_foreign *foreign) {
    forget_idle(foreign, 0);
}
