// Decides whether cpu may repack a memory's weights.
//
// A repacked copy takes the place of a mapped file's pages, but unlike those it cannot be evicted.
// So it is made only if everything fits with room to spare. Other memory cannot be released at all,
// so there it is made only of small models.
#include "os/host_memory.h"
#include "os/pages.h"
#include "os/settings.h"
#include "runtime/memory.h"
#include "util/util.h"

#include <stdatomic.h>
#include <stdlib.h>

enum { PERCENT_OF_FREE_MEMORY = 75, SECOND_COPIES_MIB = 32, PROBE_SIZE = 128 << 10 };

// Of the whole process's memories: weights, caches and compute buffers.
static _Atomic size_t total_size, copied_size;

void rig_repacking_count(const rig_memory *memory, bool is_new) {
    total_size += is_new ? memory->size : -memory->size;
    if (memory->repacking == RIG_REPACK_SMALL)
        copied_size -= memory->size;
}

rig_status rig_repacking_asked_for(rig_repacking *out_repacking, rig_why *why) {
    static const char *const words[] = {"auto", "on", "off", "1", "0", NULL};
    int choice = 0;
    rig_status status =
        rig_choose("OUTRIGGER_REPACK", getenv("OUTRIGGER_REPACK"), words, &choice, why);
    *out_repacking = choice == 0  ? RIG_REPACK_UNDECIDED
                     : choice % 2 ? RIG_REPACK
                                  : RIG_REPACK_IS_OFF;
    return status;
}

static rig_repacking take_allowance(size_t size) {
    if (atomic_fetch_add(&copied_size, size) + size <= (size_t)SECOND_COPIES_MIB << 20)
        return RIG_REPACK_SMALL;
    copied_size -= size;
    return RIG_REPACK_NOT_MAPPED;
}

static rig_repacking decide(const rig_memory *memory) {
    rig_repacking asked;
    if (rig_repacking_asked_for(&asked, NULL) == RIG_OK && asked != RIG_REPACK_UNDECIDED)
        return asked;
    if (!memory->is_mapped_file)
        return take_allowance(memory->size);
    size_t available, total;
    rig_host_memory(&available, &total);
    if (total_size > available / 100 * PERCENT_OF_FREE_MEMORY)
        return RIG_REPACK_NO_ROOM;
    size_t probed = memory->size < PROBE_SIZE ? memory->size : PROBE_SIZE;
    return rig_drop_mapped_pages(memory->bytes, probed) ? RIG_REPACK : RIG_REPACK_LOCKED;
}

bool rig_memory_may_repack(rig_memory *memory, rig_range weight, rig_why *why) {
    // A copy of lent memory would have to be checked against it before every graph.
    if (memory->is_lent || rig_memory_is_volatile(memory, weight))
        return rig_decline(why, "the program may rewrite them at any time");
    pthread_mutex_lock(&memory->lock);
    if (memory->repacking == RIG_REPACK_UNDECIDED)
        memory->repacking = decide(memory);
    rig_repacking verdict = memory->repacking;
    pthread_mutex_unlock(&memory->lock);
    if (verdict == RIG_REPACK_IS_OFF)
        return rig_decline(why, "OUTRIGGER_REPACK is off");
    if (verdict == RIG_REPACK_NOT_MAPPED)
        return rig_decline(why, "they are not mapped from a file, so a copy would double them");
    if (verdict == RIG_REPACK_LOCKED)
        return rig_decline(why, "they are locked in memory, so a copy would double them");
    if (verdict == RIG_REPACK_NO_ROOM)
        return rig_decline(why, "with the caches they take over %d%% of the free memory",
                           PERCENT_OF_FREE_MEMORY);
    return true;
}
