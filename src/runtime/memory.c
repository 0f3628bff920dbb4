#include "runtime/memory.h"

#include "os/host_memory.h"
#include "os/pages.h"
#include "util/util.h"

#include <stdlib.h>

static rig_status no_bookkeeping(rig_why *why) {
    return rig_fail(why, RIG_NO_MEMORY, "no memory to keep track of a buffer's contents");
}

rig_status rig_memory_new(rig_device *device, void *bytes, size_t size, rig_memory **out_memory,
                          rig_why *why) {
    rig_memory *memory = *out_memory = calloc(1, sizeof *memory);
    if (!memory)
        return no_bookkeeping(why);
    memory->device = device;
    memory->size = size;
    memory->owns_bytes = !bytes;
    memory->is_mapped_file = bytes && rig_is_mapped_file(bytes, size);
    memory->is_lent = bytes && !memory->is_mapped_file;
    memory->copies.checked = memory->is_lent ? bytes : NULL;
    memory->bytes = bytes ? bytes : rig_pages_alloc(size);
    if (memory->bytes) {
        pthread_mutex_init(&memory->lock, NULL);
        rig_repacking_count(memory, true);
        return RIG_OK;
    }
    free(memory);
    *out_memory = NULL;
    size_t available, total;
    rig_host_memory(&available, &total);
    return rig_fail(why, RIG_NO_MEMORY,
                    "cannot allocate %.1f MiB of host memory for %s (%.1f MiB of %.1f are free)",
                    rig_mebibytes(size), device->name, rig_mebibytes(available),
                    rig_mebibytes(total));
}

static void return_allotment(const rig_memory *memory) {
    if (memory->allotted.resident == 0)
        return;
    pthread_mutex_lock(&memory->device->lock);
    memory->device->allotted.resident -= memory->allotted.resident;
    memory->device->allotted.packed -= memory->allotted.packed;
    pthread_mutex_unlock(&memory->device->lock);
}

void rig_memory_free(rig_memory *memory) {
    if (!memory)
        return;
    return_allotment(memory);
    rig_repacking_count(memory, false);
    memory->device->epoch++;
    rig_copies_drop(&memory->copies, memory->device, (rig_range){0, SIZE_MAX});
    rig_device_free(memory->device, memory->mirror);
    rig_ranges_free(&memory->host_stale);
    rig_ranges_free(&memory->mirror_stale);
    rig_ranges_free(&memory->written_by_graphs);
    rig_ranges_free(&memory->rewritten);
    rig_ranges_free(&memory->rewritten_again);
    if (memory->owns_bytes)
        rig_pages_free(memory->bytes, memory->size);
    pthread_mutex_destroy(&memory->lock);
    free(memory);
}

static rig_status refresh(rig_memory *memory, rig_range range, bool on_mirror, rig_why *why) {
    rig_ranges *stale = on_mirror ? &memory->mirror_stale : &memory->host_stale;
    for (rig_range part; rig_ranges_find(stale, range, &part);) {
        rig_address address = {memory->mirror, part.start};
        RIG_TRY(rig_device_copy(memory->device, on_mirror, address, memory->bytes + part.start,
                                part.end - part.start, why));
        rig_ranges_remove(stale, part);
    }
    return RIG_OK;
}

// Brings everything to the host and marks the whole mirror stale. It is the fallback for ggml's
// reads and writes, which cannot report failure, and it allocates nothing, since the list of stale
// ranges has had room for one from the start.
static rig_status abandon_mirror(rig_memory *memory, rig_why *why) {
    rig_range whole = {0, memory->size};
    RIG_TRY(refresh(memory, whole, false, why));
    rig_ranges_add(&memory->mirror_stale, whole);
    return RIG_OK;
}

static rig_status claim(rig_memory *memory, rig_range range, bool on_mirror, bool reads,
                        bool writes, rig_why *why) {
    rig_ranges *here = on_mirror ? &memory->mirror_stale : &memory->host_stale;
    rig_ranges *there = on_mirror ? &memory->host_stale : &memory->mirror_stale;
    if (!rig_ranges_make_room(here, 2) || !rig_ranges_make_room(there, 1))
        return on_mirror ? no_bookkeeping(why) : abandon_mirror(memory, why);
    if (reads)
        RIG_TRY(refresh(memory, range, on_mirror, why));
    // Saving or restoring a cache must not leave a second copy of it with the host.
    if (on_mirror && reads && writes && memory->owns_bytes && !rig_ranges_cover(there, range))
        rig_drop_mapped_pages(memory->bytes + range.start, range.end - range.start);
    if (writes) {
        rig_ranges_remove(here, range);
        rig_ranges_add(there, range);
    }
    return RIG_OK;
}

rig_status rig_memory_claim(rig_memory *memory, rig_range range, bool on_mirror, bool reads,
                            bool writes, rig_why *why) {
    pthread_mutex_lock(&memory->lock);
    rig_status status =
        memory->mirror ? claim(memory, range, on_mirror, reads, writes, why) : RIG_OK;
    pthread_mutex_unlock(&memory->lock);
    return status;
}

rig_status rig_memory_before_read(rig_memory *memory, rig_range range, rig_why *why) {
    return rig_memory_claim(memory, range, false, true, false, why);
}

static bool was_rewritten_lately(const rig_memory *memory) {
    enum { LATELY = 64 };
    return memory->device->n_runs - memory->rewritten_at <= LATELY;
}

// The history only steers speed, so it may be lost if memory runs out.
static void drop_copies(rig_memory *memory, rig_range range) {
    if (rig_copies_drop(&memory->copies, memory->device, range)) {
        memory->device->epoch++;
        if (!was_rewritten_lately(memory))
            memory->rewritten.count = memory->rewritten_again.count = 0;
        bool is_again = rig_ranges_find(&memory->rewritten, range, NULL);
        rig_ranges_add(is_again ? &memory->rewritten_again : &memory->rewritten, range);
    } else if (!rig_ranges_find(&memory->rewritten_again, range, NULL)) {
        return;
    }
    memory->rewritten_at = memory->device->n_runs;
}

bool rig_memory_is_volatile(rig_memory *memory, rig_range range) {
    pthread_mutex_lock(&memory->lock);
    // Lent memory stays volatile for good: its writes are noticed only while it has copies.
    bool is_volatile = rig_ranges_find(&memory->rewritten_again, range, NULL) &&
                       (memory->is_lent || was_rewritten_lately(memory));
    pthread_mutex_unlock(&memory->lock);
    return is_volatile;
}

void rig_memory_check_copies(rig_memory *memory, rig_range range) {
    pthread_mutex_lock(&memory->lock);
    for (rig_range changed; rig_copies_find_outdated(&memory->copies, range, &changed);)
        drop_copies(memory, changed);
    pthread_mutex_unlock(&memory->lock);
}

rig_status rig_memory_before_write(rig_memory *memory, rig_range range, rig_why *why) {
    pthread_mutex_lock(&memory->lock);
    drop_copies(memory, range);
    pthread_mutex_unlock(&memory->lock);
    return rig_memory_claim(memory, range, false, false, true, why);
}

bool rig_memory_is_constant(rig_memory *memory, rig_range range) {
    pthread_mutex_lock(&memory->lock);
    bool is_written = rig_ranges_find(&memory->written_by_graphs, range, NULL);
    pthread_mutex_unlock(&memory->lock);
    return !is_written;
}

rig_status rig_memory_note_graph_write(rig_memory *memory, rig_range range, rig_why *why) {
    rig_status status = RIG_OK;
    pthread_mutex_lock(&memory->lock);
    if (!rig_ranges_cover(&memory->written_by_graphs, range)) {
        drop_copies(memory, range);
        memory->device->epoch++;
        if (!rig_ranges_add(&memory->written_by_graphs, range))
            status = no_bookkeeping(why);
    }
    pthread_mutex_unlock(&memory->lock);
    return status;
}

rig_status rig_memory_make_constant(rig_memory *memory, rig_range range, rig_why *why) {
    rig_status status = RIG_OK;
    pthread_mutex_lock(&memory->lock);
    if (rig_ranges_find(&memory->written_by_graphs, range, NULL)) {
        memory->device->epoch++;
        if (!rig_ranges_remove(&memory->written_by_graphs, range))
            status = no_bookkeeping(why);
    }
    pthread_mutex_unlock(&memory->lock);
    return status;
}

uint64_t rig_memory_stamp(rig_memory *memory, rig_range range) {
    pthread_mutex_lock(&memory->lock);
    uint64_t stamp = rig_copies_stamp(&memory->copies, range);
    pthread_mutex_unlock(&memory->lock);
    return stamp;
}

bool rig_memory_has_mirror(rig_memory *memory) {
    pthread_mutex_lock(&memory->lock);
    bool has_mirror = memory->mirror != NULL;
    pthread_mutex_unlock(&memory->lock);
    return has_mirror;
}

rig_status rig_memory_mirror(rig_memory *memory, void **out_block, rig_why *why) {
    rig_status status = RIG_OK;
    pthread_mutex_lock(&memory->lock);
    if (!memory->mirror)
        status = rig_ranges_add(&memory->mirror_stale, (rig_range){0, memory->size})
                     ? rig_device_alloc(memory->device, memory->size, &memory->mirror, why)
                     : no_bookkeeping(why);
    *out_block = memory->mirror;
    pthread_mutex_unlock(&memory->lock);
    return status;
}
