#include "drivers/rknpu/cache.h"

#include "drivers/rknpu/heap.h"
#include "util/util.h"

#include <dirent.h>
#include <string.h>
#include <sys/resource.h>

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

static void drop_all_but_taken(rig_npu_cache *cache) {
    for (int i = 0; i < RIG_NPU_MOST_CONTEXTS; i++)
        drop_context(cache, i);
    for (int i = 0; i < RIG_NPU_MOST_BUFFERS; i++)
        if (!cache->buffers[i].is_taken)
            drop_buffer(cache, &cache->buffers[i]);
}

static rig_status note_refusal(rig_npu_cache *cache, rig_status status) {
    if (status == RIG_OK)
        return RIG_OK;
    cache->is_out_of_room = rig_npu_check_pulse(cache->vendor, NULL) == RIG_OK;
    return status;
}

rig_status rig_npu_context_for(rig_npu_cache *cache, rig_npu_shape shape, int core, int lane,
                               int place, rig_npu_context **out_context, rig_why *why) {
    int oldest = 0;
    for (int i = 0; i < cache->most_contexts; i++) {
        context_key *key = &cache->context_keys[i];
        if (key->last_used && key->core == core && key->place == place &&
            memcmp(&key->shape, &shape, sizeof shape) == 0) {
            key->last_used = ++cache->clock;
            *out_context = &cache->contexts[i];
            return RIG_OK;
        }
        if (key->last_used < cache->context_keys[oldest].last_used)
            oldest = i;
    }
    drop_context(cache, oldest);
    *out_context = &cache->contexts[oldest];
    if (rig_npu_create_context(cache->vendor, shape, core, lane, *out_context, NULL) != RIG_OK) {
        drop_all_but_taken(cache);
        RIG_TRY(note_refusal(
            cache, rig_npu_create_context(cache->vendor, shape, core, lane, *out_context, why)));
    }
    cache->context_keys[oldest] = (context_key){++cache->clock, shape, core, place};
    return RIG_OK;
}

// A free place, having dropped the oldest buffers until `size` more bytes fit; or NULL.
static buffer *make_room(rig_npu_cache *cache, size_t size) {
    for (;;) {
        buffer *empty = NULL, *oldest = NULL;
        for (buffer *each = cache->buffers; each < cache->buffers + cache->most_buffers; each++) {
            if (!each->last_used)
                empty = empty ? empty : each;
            else if (!each->is_taken && (!oldest || each->last_used < oldest->last_used))
                oldest = each;
        }
        if (empty && cache->buffer_bytes + size <= (size_t)RIG_NPU_BUFFER_MEBIBYTES << 20)
            return empty;
        if (!oldest)
            return NULL;
        drop_buffer(cache, oldest);
    }
}

rig_status rig_npu_take_buffer(rig_npu_cache *cache, int domain, size_t size,
                               const rig_npu_memory **out_buffer, rig_why *why) {
    size_t rounded = SMALLEST_BUFFER;
    while (rounded < size)
        rounded *= 2;
    buffer *found = cache->buffers, *end = cache->buffers + cache->most_buffers;
    while (found < end &&
           !(found->size == rounded && !found->is_taken && found->memory.domain == domain))
        found++;
    if (found == end) {
        if (!(found = make_room(cache, rounded)))
            return rig_fail(why, RIG_DEVICE_ERROR,
                            "one matmul needs more than %d buffers or %d MiB", cache->most_buffers,
                            RIG_NPU_BUFFER_MEBIBYTES);
        if (rig_npu_allocate(cache->vendor, domain, rounded, &found->memory, NULL) != RIG_OK) {
            drop_all_but_taken(cache);
            RIG_TRY(note_refusal(
                cache, rig_npu_allocate(cache->vendor, domain, rounded, &found->memory, why)));
        }
        found->size = rounded;
        cache->buffer_bytes += rounded;
    }
    found->last_used = ++cache->clock;
    found->is_taken = true;
    *out_buffer = &found->memory;
    return RIG_OK;
}

void rig_npu_return_buffer(const rig_npu_memory *taken) {
    if (taken)
        ((buffer *)taken)->is_taken = false;
}

void rig_npu_return_all_buffers(rig_npu_cache *cache) {
    for (int i = 0; i < RIG_NPU_MOST_BUFFERS; i++)
        cache->buffers[i].is_taken = false;
}

void rig_npu_empty_cache(rig_npu_cache *cache) {
    rig_npu_return_all_buffers(cache);
    drop_all_but_taken(cache);
}

// ---- Bounds -------------------------------------------------------------------------------------

enum {
    PLENTY = 16384,
    FOR_THE_HOST = 64,
    FEWEST_CONTEXTS = 12,
    FEWEST_BUFFERS = 65, // two stages of the most segments, and a weight that changes
    FEWEST_IN_ALL = 300,
};

static int count_open(void) {
    DIR *folder = opendir("/proc/self/fd");
    int count = 0;
    while (folder && readdir(folder))
        count++;
    if (folder)
        closedir(folder);
    return count;
}

static rig_status too_few(int n_left, int n_needed, rig_why *why) {
    return rig_fail(why, RIG_UNSUPPORTED,
                    "the NPU needs %d file descriptors, and this process may open only %d more; "
                    "raise the hard limit (ulimit -Hn)",
                    n_needed, n_left);
}

rig_status rig_npu_claim_descriptors(rig_npu_cache *cache, rig_npu_allowance *out_allowance,
                                     rig_why *why) {
    int n_open = count_open();
    rlim_t wanted = n_open + PLENTY;
    struct rlimit limit = {0};
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0 && limit.rlim_cur < wanted) {
        struct rlimit raised = {limit.rlim_max < wanted ? limit.rlim_max : wanted, limit.rlim_max};
        limit = setrlimit(RLIMIT_NOFILE, &raised) == 0 ? raised : limit;
    }
    int n_left = (int)(limit.rlim_cur < wanted ? limit.rlim_cur : wanted) - n_open;
    *out_allowance = (rig_npu_allowance){n_open, n_left};
    cache->most_contexts = FEWEST_CONTEXTS;
    cache->most_buffers = FEWEST_BUFFERS;
    return n_left < FEWEST_IN_ALL ? too_few(n_left, FEWEST_IN_ALL, why) : RIG_OK;
}

rig_status rig_npu_share_descriptors(rig_npu_cache *cache, rig_npu_allowance allowance,
                                     rig_why *why) {
    int n_contexts = 1, n_taken = count_open() - allowance.n_open; // one is the domain's anchor
    for (int i = 0; i < cache->most_contexts; i++)
        n_contexts += cache->context_keys[i].last_used != 0;
    for (int i = 0; i < cache->most_buffers; i++)
        n_taken -= cache->buffers[i].last_used != 0;
    int each = (int)rig_max(1, rig_divide_up(n_taken, n_contexts));

    int fewest = FOR_THE_HOST + RIG_NPU_MOST_CHUNKS + FEWEST_BUFFERS +
                 (RIG_NPU_DOMAINS + FEWEST_CONTEXTS) * each;
    int spare = allowance.n_left - fewest;
    if (spare < 0)
        return too_few(allowance.n_left, fewest, why);
    cache->most_buffers = (int)rig_min(RIG_NPU_MOST_BUFFERS, FEWEST_BUFFERS + spare / 5);
    int n_affordable = FEWEST_CONTEXTS + spare * 3 / 5 / each;
    cache->most_contexts = (int)rig_min(RIG_NPU_MOST_CONTEXTS, n_affordable);
    cache->most_own_contexts =
        (int)rig_min(RIG_NPU_MOST_OWN_CONTEXTS, n_affordable - cache->most_contexts);
    return RIG_OK;
}
