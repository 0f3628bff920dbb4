#include "drivers/rknpu/heap.h"

#include "os/host_memory.h"
#include "util/util.h"

#include <string.h>

#define MEBIBYTES(n) ((size_t)(n) << 20)

// A sync covers a whole chunk, so they are small until there would be too many. Half a gibibyte of
// a domain is left for contexts and working buffers.
static const size_t small_chunk = MEBIBYTES(256), large_chunk = MEBIBYTES(896),
                    per_domain = MEBIBYTES(3584);
static const size_t most_headroom = MEBIBYTES(192), spare_host_memory = MEBIBYTES(128);
enum { PAGE = 4096, FEW_CHUNKS = 16 };

static size_t least(size_t a, size_t b) {
    return a < b ? a : b;
}

void rig_npu_heap_init(rig_npu_heap *heap, rig_npu_vendor *vendor, unsigned domains, size_t limit) {
    heap->vendor = vendor;
    heap->domains = domains;
    heap->capacity = least(per_domain * __builtin_popcount(domains), limit ? limit : SIZE_MAX);
}

size_t rig_npu_heap_share(size_t size) {
    return (size + PAGE - 1) / PAGE * PAGE;
}

static size_t held_in(const rig_npu_heap *heap, int domain) {
    size_t held = 0;
    for (int i = 0; i < RIG_NPU_MOST_CHUNKS; i++)
        held += heap->chunks[i].memory.domain == domain ? heap->chunks[i].size : 0;
    return held;
}

// An IOMMU domain may hold less than it should, and a full one has no room for working buffers. So
// some headroom is allocated first, and freed afterwards.
static rig_status allocate_with_headroom(rig_npu_vendor *vendor, int domain, size_t size,
                                         rig_npu_memory *out_memory, rig_why *why) {
    rig_npu_memory headroom;
    RIG_TRY(rig_npu_allocate(vendor, domain, least(most_headroom, MEBIBYTES(8) + size / 4),
                             &headroom, why));
    rig_status status = rig_npu_allocate(vendor, domain, size, out_memory, why);
    rig_npu_free(vendor, &headroom);
    return status;
}

// Large weights tend to come in one size, and a chunk that is no multiple of it wastes its tail.
static size_t trimmed(size_t size, size_t share, size_t expected) {
    return size >= expected ? size : size / share * share;
}

static rig_status allocate_in(rig_npu_heap *heap, int domain, size_t share, size_t wanted,
                              size_t expected, rig_npu_chunk *chunk, rig_why *why) {
    size_t size = trimmed(least(wanted, per_domain - held_in(heap, domain)), share, expected);
    if (size < share)
        return rig_fail(why, RIG_NO_MEMORY, "the NPU's domains are full");
    if (heap->refused[domain] && share >= heap->refused[domain])
        return rig_fail(why, RIG_NO_MEMORY, "%s", heap->why_refused.text);
    bool is_open = rig_npu_enter_domain(heap->vendor, domain, &heap->why_refused) == RIG_OK;
    for (;; size = size / 2 > share ? size / 2 / share * share : share) {
        if (is_open && allocate_with_headroom(heap->vendor, domain, size, &chunk->memory,
                                              &heap->why_refused) == RIG_OK)
            break;
        RIG_TRY(rig_npu_check_pulse(heap->vendor, why));
        if (!is_open || size == share) {
            heap->refused[domain] = is_open ? share : 1;
            return rig_fail(why, RIG_NO_MEMORY, "%s", heap->why_refused.text);
        }
    }
    if (!rig_ranges_add(&chunk->free, (rig_range){0, size})) {
        rig_npu_free(heap->vendor, &chunk->memory);
        return rig_fail(why, RIG_NO_MEMORY, "no memory to keep track of an allocation");
    }
    chunk->size = size;
    heap->held += size;
    return RIG_OK;
}

static rig_status add_chunk(rig_npu_heap *heap, size_t share, size_t expected,
                            rig_npu_chunk **out_chunk, rig_why *why) {
    int n_chunks = 0, n_last = 0;
    for (rig_npu_chunk *each = heap->chunks; each < heap->chunks + RIG_NPU_MOST_CHUNKS; each++) {
        n_chunks += each->size > 0;
        n_last += each->was_last;
        *out_chunk = each->size ? *out_chunk : each;
    }
    // The NPU's memory is the host's and cannot be paged, so asking for too much kills a process.
    size_t available, total;
    rig_host_memory(&available, &total);
    available -= least(available, spare_host_memory + least(most_headroom, share / 4));
    if (!*out_chunk || share > available)
        return rig_fail(why, RIG_NO_MEMORY, "%d allocations hold %.0f MiB, and %.0f MiB are free",
                        n_chunks, rig_mebibytes(heap->held), rig_mebibytes(available));
    if (heap->held + share > heap->capacity)
        return rig_fail(why, RIG_NO_MEMORY, "the %.0f MiB that the NPU may use are taken",
                        rig_mebibytes(heap->capacity));

    // Weights that arrive a few at a time must not use up the chunks. A model that arrives whole
    // gets no more than it needs.
    size_t announced = expected;
    if (n_chunks >= FEW_CHUNKS && n_last >= FEW_CHUNKS / 4 && expected < heap->held / 8)
        expected = heap->held / 8;
    size_t usual_chunk = heap->held / FEW_CHUNKS > small_chunk
                             ? least(heap->held / FEW_CHUNKS, large_chunk)
                             : small_chunk;
    size_t wanted =
        least(least(expected, usual_chunk), least(available, heap->capacity - heap->held));
    wanted = wanted > share ? wanted / PAGE * PAGE : share;
    rig_status status = RIG_NO_MEMORY;
    for (int domain = 0; domain < RIG_NPU_DOMAINS && status == RIG_NO_MEMORY; domain++)
        if (heap->domains >> domain & 1)
            status = allocate_in(heap, domain, share, wanted, expected, *out_chunk, why);
    (*out_chunk)->was_last = status == RIG_OK && (*out_chunk)->size >= announced;
    return status;
}

rig_status rig_npu_heap_take(rig_npu_heap *heap, size_t share, size_t expected,
                             rig_npu_chunk **out_chunk, size_t *out_offset, rig_why *why) {
    rig_npu_chunk *chunk = NULL;
    rig_range taken = {0};
    // The oldest come last in the list. Trying them first lets small weights fill their tails.
    for (int i = RIG_NPU_MOST_CHUNKS - 1; i >= 0 && !chunk; i--)
        chunk = rig_ranges_take(&heap->chunks[i].free, share, 1, &taken) ? &heap->chunks[i] : NULL;
    if (!chunk) {
        RIG_TRY(add_chunk(heap, share, expected, &chunk, why));
        rig_ranges_take(&chunk->free, share, 1, &taken);
    }
    *out_offset = taken.start;
    *out_chunk = chunk;
    chunk->n_weights++;
    chunk->is_unsynced = true;
    return RIG_OK;
}

// If memory runs out for the list of free ranges, this room is lost until the chunk is empty.
void rig_npu_heap_return(rig_npu_heap *heap, rig_npu_chunk *chunk, size_t offset, size_t share) {
    if (--chunk->n_weights > 0) {
        rig_ranges_add(&chunk->free, (rig_range){offset, offset + share});
        return;
    }
    rig_npu_free(heap->vendor, &chunk->memory);
    rig_ranges_free(&chunk->free);
    heap->held -= chunk->size;
    *chunk = (rig_npu_chunk){0};
    memset(heap->refused, 0, sizeof heap->refused);
}
