// Room for packed weights: a few large allocations, spread over the IOMMU's domains.
#ifndef RIG_DRIVERS_RKNPU_HEAP_H
#define RIG_DRIVERS_RKNPU_HEAP_H

#include "drivers/rknpu/vendor.h"
#include "util/ranges.h"

enum { RIG_NPU_MOST_CHUNKS = 64 };

typedef struct rig_npu_chunk {
    rig_npu_memory memory;
    size_t size;
    rig_ranges free;
    int n_weights;
    bool is_unsynced; // a sync covers the whole, so it waits until a run needs it
    bool was_last;    // it had room for all the weights that were then expected
} rig_npu_chunk;

typedef struct rig_npu_heap {
    rig_npu_vendor *vendor;
    unsigned domains;                // a bit mask
    size_t capacity, held;           // in all chunks
    size_t refused[RIG_NPU_DOMAINS]; // the least that each could not give; 0 if none
    rig_why why_refused;
    rig_npu_chunk chunks[RIG_NPU_MOST_CHUNKS];
} rig_npu_heap;

// `limit` is the user's, or 0.
void rig_npu_heap_init(rig_npu_heap *heap, rig_npu_vendor *vendor, unsigned domains, size_t limit);

// What a weight of `size` bytes takes, and the largest that there can be.
size_t rig_npu_heap_share(size_t size);
#define RIG_NPU_LARGEST_WEIGHT (((size_t)2 << 30) - (1 << 20))

// `expected` is how much is about to be asked for, this share included. RIG_DEVICE_ERROR
// means that the NPU has failed, and anything else only that there is no room.
rig_status rig_npu_heap_take(rig_npu_heap *heap, size_t share, size_t expected,
                             rig_npu_chunk **out_chunk, size_t *out_offset, rig_why *why);
void rig_npu_heap_return(rig_npu_heap *heap, rig_npu_chunk *chunk, size_t offset, size_t share);

#endif
