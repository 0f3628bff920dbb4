// Contexts and working buffers, kept within bounds. Each costs descriptors and is slow to make, so
// they belong to shapes, not to weights.
#ifndef RIG_DRIVERS_RKNPU_CACHE_H
#define RIG_DRIVERS_RKNPU_CACHE_H

#include "drivers/rknpu/vendor.h"

// Runs have been seen to fail beyond about 150 contexts.
enum { RIG_NPU_MOST_CONTEXTS = 128, RIG_NPU_MOST_BUFFERS = 96, RIG_NPU_BUFFER_MEBIBYTES = 128 };

typedef struct rig_npu_cache {
    rig_npu_vendor *vendor;
    int most_contexts, most_buffers;
    uint64_t clock, pinned_after;
    size_t buffer_bytes;
    bool is_out_of_room; // the last failure was a refusal by an NPU that still answers
    struct rig_npu_cached_context {
        uint64_t last_used; // 0 if the place is free
        rig_npu_shape shape;
        int core;
    } context_keys[RIG_NPU_MOST_CONTEXTS];
    struct rig_npu_cached_buffer {
        rig_npu_memory memory; // first, so that a pointer to it is one to the whole
        uint64_t last_used;
        int role;
        size_t size;
    } buffers[RIG_NPU_MOST_BUFFERS];
    rig_npu_context contexts[RIG_NPU_MOST_CONTEXTS];
} rig_npu_cache;

// The context stays valid until as many others have been asked for as there are cores.
rig_status rig_npu_context_for(rig_npu_cache *cache, rig_npu_shape shape, int core,
                               rig_npu_context **out_context, rig_why *why);

// At least `size` bytes, and not much more, since a sync covers them all. Buffers that are wanted
// together have different roles. Each is good until rig_npu_unpin_buffers().
rig_status rig_npu_buffer_for(rig_npu_cache *cache, int domain, int role, size_t size,
                              const rig_npu_memory **out_buffer, rig_why *why);
// `except` may be NULL.
void rig_npu_unpin_buffers(rig_npu_cache *cache, const rig_npu_memory *except);

void rig_npu_empty_cache(rig_npu_cache *cache);

// Every context and allocation takes descriptors, and the library crashes when they run out.
typedef struct rig_npu_allowance {
    int n_open, n_left; // before the library made anything
} rig_npu_allowance;

// Raises the process's soft limit if need be, and gives the cache room for the start-up tests.
rig_status rig_npu_claim_descriptors(rig_npu_cache *cache, rig_npu_allowance *out_allowance,
                                     rig_why *why);
// Sets the cache's bounds from what the tests' contexts, which it still holds, turned out to take.
rig_status rig_npu_share_descriptors(rig_npu_cache *cache, rig_npu_allowance allowance,
                                     rig_why *why);

#endif
