#include "drivers/rknpu/cache.h"

#include <string.h>

typedef struct rig_npu_cached_context context_key;
typedef struct rig_npu_cached_buffer buffer;

enum { SMALLEST_BUFFER = 32 << 10 };

static void drop_context(rig_npu_cache *cache, int place) {
    if (cache->context_keys[place].last_used)
        rig_npu_destroy_context(cache->vendor, cache->contexts[place].handle);
    cache->context_keys[place].last_used = 0;
}

static void drop_buffer(rig_npu_cache *cache, buffer *each) {
    rig_npu_free(cache->vendor, &each->memory);
    cache->buffer_bytes -= each->size;
    *each = (buffer){0};
}

static void drop_unpinned(rig_npu_cache *cache) {
    for (int i = 0; i < RIG_NPU_MOST_CONTEXTS; i++)
        if (cache->context_keys[i].last_used <= cache->pinned_after)
            drop_context(cache, i);
    for (int i = 0; i < RIG_NPU_MOST_BUFFERS; i++)
        if (cache->buffers[i].last_used <= cache->pinned_after)
            drop_buffer(cache, &cache->buffers[i]);
}

rig_status rig_npu_context_for(rig_npu_cache *cache, rig_npu_shape shape, int core,
                               rig_npu_context **out_context, rig_why *why) {
    int oldest = 0;
    for (int i = 0; i < cache->most_contexts; i++) {
        context_key *key = &cache->context_keys[i];
        if (key->last_used && key->core == core && memcmp(&key->shape, &shape, sizeof shape) == 0) {
            key->last_used = ++cache->clock;
            *out_context = &cache->contexts[i];
            return RIG_OK;
        }
        if (key->last_used < cache->context_keys[oldest].last_used)
            oldest = i;
    }
    drop_context(cache, oldest);
    *out_context = &cache->contexts[oldest];
    if (rig_npu_create_context(cache->vendor, shape, core, *out_context, NULL) != RIG_OK) {
        drop_unpinned(cache);
        RIG_TRY(rig_npu_create_context(cache->vendor, shape, core, *out_context, why));
    }
    cache->context_keys[oldest] = (context_key){++cache->clock, shape, core};
    return RIG_OK;
}

// A free place, having dropped the oldest buffers until `size` more bytes fit; or NULL.
static buffer *make_room(rig_npu_cache *cache, size_t size) {
    for (;;) {
        buffer *empty = NULL, *oldest = NULL;
        for (buffer *each = cache->buffers; each < cache->buffers + cache->most_buffers; each++) {
            if (!each->last_used)
                empty = each;
            else if (!oldest || each->last_used < oldest->last_used)
                oldest = each;
        }
        if (empty && cache->buffer_bytes + size <= (size_t)RIG_NPU_BUFFER_MEBIBYTES << 20)
            return empty;
        if (!oldest || oldest->last_used > cache->pinned_after)
            return NULL;
        drop_buffer(cache, oldest);
    }
}

rig_status rig_npu_buffer_for(rig_npu_cache *cache, int domain, int role, size_t size,
                              const rig_npu_memory **out_buffer, rig_why *why) {
    size_t rounded = SMALLEST_BUFFER;
    while (rounded < size)
        rounded *= 2;
    buffer *found = cache->buffers, *end = cache->buffers + cache->most_buffers;
    while (found < end &&
           !(found->size == rounded && found->role == role && found->memory.domain == domain))
        found++;
    if (found == end) {
        if (!(found = make_room(cache, rounded)))
            return rig_fail(why, RIG_DEVICE_ERROR,
                            "one matmul needs more than %d buffers or %d MiB", cache->most_buffers,
                            RIG_NPU_BUFFER_MEBIBYTES);
        if (rig_npu_allocate(cache->vendor, domain, rounded, &found->memory, NULL) != RIG_OK) {
            drop_unpinned(cache);
            RIG_TRY(rig_npu_allocate(cache->vendor, domain, rounded, &found->memory, why));
        }
        found->role = role;
        found->size = rounded;
        cache->buffer_bytes += rounded;
    }
    found->last_used = ++cache->clock;
    *out_buffer = &found->memory;
    return RIG_OK;
}

void rig_npu_unpin_buffers(rig_npu_cache *cache, const rig_npu_memory *except) {
    cache->pinned_after = cache->clock;
    if (except)
        ((buffer *)except)->last_used = ++cache->clock;
}

void rig_npu_empty_cache(rig_npu_cache *cache) {
    rig_npu_unpin_buffers(cache, NULL);
    drop_unpinned(cache);
}
