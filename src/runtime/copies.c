#include "runtime/copies.h"

#include "ir/graph.h"
#include "os/pages.h"
#include "runtime/memory.h"
#include "util/checksum.h"
#include "util/util.h"

#include <stdlib.h>
#include <string.h>

typedef struct copy_key {
    rig_range range;
    const rig_driver *packer; // NULL for a plain copy or a stamp, which only `layout` tells apart
    uint32_t layout;
    rig_type type;
    int64_t shape[RIG_RANK], stride[RIG_RANK];
} copy_key;

typedef struct rig_copy {
    struct rig_copy *next;
    copy_key key;
    void *held;
    uint64_t stamp, checksum;
} rig_copy;

// Gives the link that points to the copy with this key, or to where it would go.
static rig_copy **link_to(rig_copies *copies, const copy_key *key) {
    rig_copy **link =
        &copies->buckets[rig_mix(0, key->range.start) % RIG_COUNT_OF(copies->buckets)];
    while (*link && memcmp(&(*link)->key, key, sizeof *key) != 0)
        link = &(*link)->next;
    return link;
}

static void release(rig_device *device, const copy_key *key, void *held) {
    if (held && rig_device_is_inherited(device))
        return;
    if (!key->packer)
        rig_device_free(device, held);
    else if (held && key->packer != device->driver)
        key->packer->free_packed(held);
    else if (held) {
        rig_device_enter(device);
        key->packer->free_packed(held);
        rig_device_leave(device);
    }
}

static uint64_t checksum_of(const rig_copies *copies, rig_range range) {
    return copies->checked ? rig_checksum(copies->checked + range.start, range.end - range.start)
                           : 0;
}

static rig_status keep(rig_copies *copies, rig_device *device, const copy_key *key, void *held,
                       rig_why *why) {
    rig_copy *copy = malloc(sizeof *copy);
    if (!copy) {
        release(device, key, held);
        return rig_fail(why, RIG_NO_MEMORY, "no memory to keep track of a weight");
    }
    static _Atomic uint64_t n_made;
    *copy = (rig_copy){
        .key = *key, .held = held, .stamp = ++n_made, .checksum = checksum_of(copies, key->range)};
    *link_to(copies, key) = copy;
    copies->count++;
    return RIG_OK;
}

static void drop_original(const rig_memory *memory, rig_range range) {
    if (memory->is_mapped_file)
        rig_drop_mapped_pages(memory->bytes + range.start, range.end - range.start);
}

rig_status rig_copies_plain(rig_copies *copies, rig_device *device, const rig_tensor *constant,
                            void **out_block, rig_why *why) {
    const rig_value *value = constant->value;
    copy_key key = {.range = rig_value_range(value)};
    const rig_copy *found = *link_to(copies, &key);
    if (found) {
        *out_block = found->held;
        return RIG_OK;
    }
    RIG_TRY(rig_device_alloc(device, value->size, out_block, why));
    rig_status status = rig_device_copy(device, true, (rig_address){*out_block, 0},
                                        constant->host - constant->offset, value->size, why);
    if (status != RIG_OK) {
        rig_device_free(device, *out_block);
        return status;
    }
    drop_original(value->memory, key.range);
    return keep(copies, device, &key, *out_block, why);
}

static copy_key packed_key(const rig_device *packer, const rig_tensor *weight, uint32_t layout) {
    copy_key key = {.range = rig_tensor_range(weight),
                    .packer = packer->driver,
                    .layout = layout,
                    .type = weight->type};
    memcpy(key.shape, weight->shape, sizeof key.shape);
    memcpy(key.stride, weight->stride, sizeof key.stride);
    return key;
}

bool rig_copies_has_packed(rig_copies *copies, const rig_device *packer, const rig_tensor *weight,
                           uint32_t layout) {
    copy_key key = packed_key(packer, weight, layout);
    return *link_to(copies, &key) != NULL;
}

rig_status rig_copies_packed(rig_copies *copies, rig_device *packer, rig_context *context,
                             const rig_node *node, uint32_t layout, void **out_packed,
                             rig_why *why) {
    copy_key key = packed_key(packer, node->src[0], layout);
    const rig_copy *found = *link_to(copies, &key);
    *out_packed = found ? found->held : NULL;
    if (found)
        return RIG_OK;

    rig_device_enter(packer);
    rig_status status = packer->driver->pack(packer->state, context, node, layout, out_packed, why);
    rig_device_leave(packer);
    RIG_TRY(status);
    rig_count("weights_packed", *out_packed != NULL);
    if (*out_packed)
        drop_original(node->src[0]->value->memory, key.range);
    return keep(copies, packer, &key, *out_packed, why);
}

uint64_t rig_copies_stamp(rig_copies *copies, rig_range range) {
    copy_key key = {.range = range, .layout = 1};
    rig_copy *const *link = link_to(copies, &key);
    if (!*link)
        keep(copies, NULL, &key, NULL, NULL);
    return *link ? (*link)->stamp : 0;
}

bool rig_copies_find_outdated(const rig_copies *copies, rig_range range, rig_range *out_original) {
    for (size_t i = 0; i < RIG_COUNT_OF(copies->buckets) && copies->count > 0; i++) {
        for (const rig_copy *copy = copies->buckets[i]; copy; copy = copy->next) {
            *out_original = copy->key.range;
            if (rig_overlap(*out_original, range) &&
                copy->checksum != checksum_of(copies, *out_original))
                return true;
        }
    }
    return false;
}

bool rig_copies_drop(rig_copies *copies, rig_device *device, rig_range range) {
    size_t count_before = copies->count;
    for (size_t i = 0; i < RIG_COUNT_OF(copies->buckets) && copies->count > 0; i++) {
        for (rig_copy **link = &copies->buckets[i]; *link;) {
            rig_copy *copy = *link;
            bool is_empty = copy->key.range.start == copy->key.range.end;
            if (!is_empty && !rig_overlap(copy->key.range, range)) {
                link = &copy->next;
                continue;
            }
            *link = copy->next;
            release(device, &copy->key, copy->held);
            free(copy);
            copies->count--;
        }
    }
    return copies->count != count_before;
}
