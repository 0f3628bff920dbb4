// ggml's buffers: host address space that we do not call host memory, so that every access comes
// through here and a device's copies can be kept right.
#include "frontends/ggml/translate.h"
#include "frontends/ggml/withheld.h"
#include "ir/verify.h"
#include "os/pages.h"
#include "util/log.h"
#include "util/util.h"

#include <string.h>

static rig_ggml_device *owner_of(const ggml_buffer_type *type) {
    return type[rig_host.layout.buffer_type_slots].pointer;
}

static ggml_buffer_type *type_of(const ggml_buffer *buffer) {
    return buffer[rig_host.layout.buffer_slots].pointer;
}

static rig_memory *memory_of(const ggml_buffer *buffer) {
    return buffer[rig_host.layout.buffer_slots + 1].pointer;
}

rig_memory *rig_buffer_memory(const rig_ggml_device *owner, const ggml_buffer *buffer) {
    return buffer && rig_owns_buffer_type(owner, type_of(buffer)) ? memory_of(buffer) : NULL;
}

static void free_buffer(ggml_buffer *buffer) {
    rig_memory_free(memory_of(buffer));
}

static void *get_base(ggml_buffer *buffer) {
    return memory_of(buffer)->bytes;
}

// ggml gives these calls no way to fail, so all that can be done is to say so.
static char *open_for_writing(ggml_buffer *buffer, char *start, size_t size) {
    rig_memory *memory = memory_of(buffer);
    size_t offset = start - memory->bytes;
    rig_why why;
    if (rig_memory_before_write(memory, (rig_range){offset, offset + size}, &why) != RIG_OK)
        rig_log("%s", why.text);
    return start;
}

static void memset_tensor(ggml_buffer *buffer, ggml_tensor *tensor, uint8_t value, size_t offset,
                          size_t size) {
    memset(open_for_writing(buffer, tensor->data + offset, size), value, size);
}

static void set_tensor(ggml_buffer *buffer, ggml_tensor *tensor, const void *data, size_t offset,
                       size_t size) {
    // The host keeps its own copy of an attention mask, which deep in a prompt is large and
    // mostly zeros.
    enum { LARGE = 2 << 20 };
    char *to = open_for_writing(buffer, tensor->data + offset, size);
    const rig_memory *memory = memory_of(buffer);
    if (size >= LARGE && memory->owns_bytes && (rig_is_compute_buffer(buffer) || memory->is_reused))
        rig_pages_copy_sparsely(to, data, size);
    else
        memcpy(to, data, size);
}

static void clear(ggml_buffer *buffer, uint8_t value) {
    const rig_memory *memory = memory_of(buffer);
    char *bytes = open_for_writing(buffer, memory->bytes, memory->size);
    // This is a KV cache. If it will live on the device, it need take none of the host's memory.
    if (memory->owns_bytes && memory->device->info.own_memory && value == 0) {
        rig_pages_clear(bytes, memory->size);
        return;
    }
    if (memory->owns_bytes) // every page is about to be touched, and will be read often
        rig_prefer_huge_pages(bytes, memory->size);
    memset(bytes, value, memory->size);
}

static void get_tensor(ggml_buffer *buffer, const ggml_tensor *tensor, void *data, size_t offset,
                       size_t size) {
    rig_memory *memory = memory_of(buffer);
    size_t start = tensor->data + offset - memory->bytes;
    rig_why why;
    if (rig_check_not_withheld(memory, tensor, &why) == RIG_OK &&
        rig_memory_before_read(memory, (rig_range){start, start + size}, &why) == RIG_OK) {
        memcpy(data, tensor->data + offset, size);
    } else {
        rig_log("%s", why.text);
        memset(data, 0xff, size); // NaN, rather than something plausible
    }
}

static ggml_buffer *new_buffer(ggml_buffer_type *type, void *bytes, size_t size) {
    const rig_ggml_device *owner = owner_of(type);
    rig_memory *memory;
    rig_why why;
    rig_status status = rig_memory_new(owner->device, bytes, size, &memory, &why);
    if (status == RIG_NO_MEMORY && rig_trim_idle_backends())
        status = rig_memory_new(owner->device, bytes, size, &memory, &why);
    if (status != RIG_OK) {
        rig_log("%s", why.text);
        return NULL;
    }
    ggml_buffer_slots slots = {{[0] = {(ggml_slot)free_buffer},
                                [1] = {(ggml_slot)get_base},
                                [3] = {(ggml_slot)memset_tensor},
                                [4] = {(ggml_slot)set_tensor},
                                [5] = {(ggml_slot)get_tensor}}};
    bool has_2d_copies = rig_host.layout.buffer_slots >= 11;
    slots.words[has_2d_copies ? 9 : 7].slot = (ggml_slot)clear;
    return rig_host.backend_buffer_init(type, slots, memory, size);
}

static bool packs_in_own_memory(const rig_device *device) {
    return device->info.own_memory && device->driver->pack;
}

ggml_buffer *rig_buffer_new(rig_ggml_device *owner, void *bytes, size_t size) {
    bool is_exact = packs_in_own_memory(owner->device);
    return new_buffer(is_exact ? owner->exact_buffer_type : owner->buffer_type, bytes, size);
}

static const char *get_name(ggml_buffer_type *type) {
    return owner_of(type)->name;
}

static ggml_buffer *alloc_buffer(ggml_buffer_type *type, size_t size) {
    return new_buffer(type, NULL, size);
}

static size_t get_alignment(ggml_buffer_type *type) {
    (void)type;
    return RIG_ALIGNMENT;
}

static size_t get_max_size(ggml_buffer_type *type) {
    size_t limit = owner_of(type)->device->info.max_block_size;
    return limit ? limit : SIZE_MAX;
}

// As the device would pack it for a matmul; 0 if it would not.
static size_t packed_size(const rig_device *device, rig_type type, const int64_t shape[RIG_RANK]) {
    rig_graph graph = {0};
    rig_node *node = rig_add_node(&graph, "product", RIG_OP_MATMUL);
    rig_tensor *weight = rig_add_value(&graph, "weight", RIG_ROLE_CONSTANT, type, shape);
    rig_tensor *x = rig_add_value(&graph, "x", RIG_ROLE_INPUT, RIG_TYPE_F32,
                                  (int64_t[]){shape[0], 1, shape[2], shape[3]});
    rig_tensor *y = rig_add_value(&graph, "product", RIG_ROLE_OUTPUT, RIG_TYPE_F32,
                                  (int64_t[]){shape[1], 1, shape[2], shape[3]});
    size_t size = 0;
    if (node && weight && x && y) {
        node->src[0] = weight;
        node->src[1] = x;
        node->result = node->dst = y;
        rig_offer offer;
        size = rig_device_accepts(device, node, &offer, NULL) ? offer.packed_own_size : 0;
    }
    rig_arena_free(&graph.arena);
    return size;
}

// A quantised weight may take more of a device's own memory once it is packed. A quantised KV cache
// is never packed, and only its name tells it from a weight.
static size_t get_alloc_size(ggml_buffer_type *buffer_type, const ggml_tensor *tensor) {
    const rig_device *device = owner_of(buffer_type)->device;
    size_t size = rig_host.nbytes(tensor), limit = device->info.max_block_size;
    rig_type type = rig_type_of(tensor);
    if (tensor->op != 0 || tensor->view_src || !rig_is_quantised(type) ||
        strncmp(tensor->name, "cache_", strlen("cache_")) == 0 ||
        !rig_verify_shape(type, tensor->ne, NULL))
        return size;
    size_t packed = packed_size(device, type, tensor->ne);
    if (limit && packed > limit) // ggml would refuse to make the buffer
        packed = limit;
    return packed > size ? packed : size;
}

void rig_buffer_type_init(rig_ggml_device *owner) {
    ggml_word *words = owner->buffer_type;
    int after_alloc = rig_host.layout.api >= 3 ? 3 : 2;
    words[0].slot = (ggml_slot)get_name;
    words[1].slot = (ggml_slot)alloc_buffer;
    words[after_alloc].slot = (ggml_slot)get_alignment;
    words[after_alloc + 1].slot = (ggml_slot)get_max_size;
    words[rig_host.layout.buffer_type_slots].pointer = owner;
    memcpy(owner->exact_buffer_type, words, sizeof owner->exact_buffer_type);
    if (packs_in_own_memory(owner->device))
        words[after_alloc + 2].slot = (ggml_slot)get_alloc_size;
}
