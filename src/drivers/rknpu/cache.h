// Shared contexts and working buffers, kept within bounds. Each costs descriptors and is slow to
// make.
#ifndef RIG_DRIVERS_RKNPU_CACHE_H
#define RIG_DRIVERS_RKNPU_CACHE_H

#include "drivers/rknpu/vendor.h"

enum {
    RIG_NPU_MOST_CONTEXTS = 128,
    RIG_NPU_MOST_OWN_CONTEXTS = 2048, // see bindings.h
    RIG_NPU_MOST_BUFFERS = 96,
    RIG_NPU_BUFFER_MEBIBYTES = 128
};

typedef struct rig_npu_cache {
    rig_npu_vendor *vendor;
    int most_contexts, most_own_contexts, most_buffers;
    uint64_t clock;
    size_t buffer_bytes;
    bool is_out_of_room; // the last failure was a refusal by an NPU that still answers
    struct rig_npu_cached_context {
        uint64_t last_used; // 0 if the place is free
        rig_npu_shape shape;
        int core, place;
    } context_keys[RIG_NPU_MOST_CONTEXTS];
    struct rig_npu_cached_buffer {
        rig_npu_memory memory; // first, so that a pointer to it is one to the whole
        uint64_t last_used;
        bool is_taken;
        size_t size;
    } buffers[RIG_NPU_MOST_BUFFERS];
    rig_npu_context contexts[RIG_NPU_MOST_CONTEXTS];
} rig_npu_cache;

// Runs that have different places get different contexts, which keep what is bound to them. The
// context is good until the next call on the cache, and for a run that has been submitted by then.
rig_status rig_npu_context_for(rig_npu_cache *cache, rig_npu_shape shape, int core, int lane,
                               int place, rig_npu_context **out_context, rig_why *why);

// At least `size` bytes, and not much more, since a sync covers them all. The same calls give the
// same buffers, which then need no binding.
rig_status rig_npu_take_buffer(rig_npu_cache *cache, int domain, size_t size,
                               const rig_npu_memory **out_buffer, rig_why *why);
void rig_npu_return_buffer(const rig_npu_memory *taken); // which may be NULL
void rig_npu_return_all_buffers(rig_npu_cache *cache);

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
