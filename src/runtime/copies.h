// The copies that devices hold of the constants in one memory. A zeroed rig_copies is empty. The
// caller holds that memory's lock.
#ifndef RIG_RUNTIME_COPIES_H
#define RIG_RUNTIME_COPIES_H

#include "runtime/device.h"
#include "util/ranges.h"

typedef struct rig_copies {
    struct rig_copy *buckets[256];
    size_t count;
    const char *checked; // the memory's bytes, if each copy is to keep a checksum of its original
} rig_copies;

// The next two find a copy or make it. The constant's `host` address must be set.

// The block that holds the whole of a constant's value, byte for byte, in the device's own memory.
rig_status rig_copies_plain(rig_copies *copies, rig_device *device, const rig_tensor *constant,
                            void **out_block, rig_why *why);
// What the driver's pack() makes of node->src[0].
rig_status rig_copies_packed(rig_copies *copies, rig_device *packer, rig_context *context,
                             const rig_node *node, uint32_t layout, void **out_packed,
                             rig_why *why);

bool rig_copies_has_packed(rig_copies *copies, const rig_device *packer, const rig_tensor *weight,
                           uint32_t layout);

// A number that changes whenever any byte of the range is written, or 0 if memory ran out. Asking
// makes such a write count as dropping a copy.
uint64_t rig_copies_stamp(rig_copies *copies, rig_range range);

// Finds a copy, made from any byte of `range`, whose original no longer has the same checksum.
bool rig_copies_find_outdated(const rig_copies *copies, rig_range range, rig_range *out_original);

// Frees the copies made from any byte of `range`, and says whether there were any. `device` is the
// one that holds the plain copies.
bool rig_copies_drop(rig_copies *copies, rig_device *device, rig_range range);

#endif
