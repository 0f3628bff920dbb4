// Memory that the application can see: host bytes, and whatever a device keeps of them.
//
// A device with its own memory has one mirror of the whole, and the newest copy of each byte stays
// where it was written until the other side asks for it. So a KV cache never leaves the device,
// nor does a result that nobody reads. Constants are copied or packed one by one instead.
//
// Safe from any thread, so long as nobody writes what a running graph uses.
#ifndef RIG_RUNTIME_MEMORY_H
#define RIG_RUNTIME_MEMORY_H

#include "runtime/copies.h"
#include "util/ranges.h"

// Whether cpu may make repacked copies of the weights in a memory, and if not, why not.
typedef enum rig_repacking {
    RIG_REPACK_UNDECIDED,
    RIG_REPACK,
    RIG_REPACK_SMALL, // as a second copy, out of an allowance for those
    RIG_REPACK_IS_OFF,
    RIG_REPACK_NOT_MAPPED,
    RIG_REPACK_LOCKED,
    RIG_REPACK_NO_ROOM,
} rig_repacking;

typedef struct rig_memory {
    rig_device *device;
    char *bytes;
    size_t size;
    bool owns_bytes;
    bool is_mapped_file; // so a constant's pages can go once a device has its own copy
    bool is_lent;        // the application reads and writes `bytes` without saying so
    // Set by a front end: `is_reused` once it has seen results overwrite one another here, and
    // `stores_all` once the application has read a result that was not stored.
    _Atomic bool is_reused, stores_all;

    pthread_mutex_t lock;
    void *mirror;
    rig_ranges host_stale, mirror_stale;
    rig_ranges written_by_graphs;
    rig_copies copies;
    rig_repacking repacking; // decided once, so that every plan agrees
    // Constants whose copies a write has dropped lately, once and more than once.
    rig_ranges rewritten, rewritten_again;
    uint64_t rewritten_at; // in the device's runs

    // If this memory stands for a model in the memory budget: that model's share, and what it
    // leaves to other models. Under the device's lock.
    rig_allotment allotted, left_to_others;
} rig_memory;

// Wraps `bytes`, which must outlive the result, or with NULL makes zeroed bytes of its own.
rig_status rig_memory_new(rig_device *device, void *bytes, size_t size, rig_memory **out_memory,
                          rig_why *why);
void rig_memory_free(rig_memory *memory);

// Called before the application touches `bytes`. After before_read, they hold the newest contents
// of the range; after before_write, the caller must write all of the range there.
rig_status rig_memory_before_read(rig_memory *memory, rig_range range, rig_why *why);
rig_status rig_memory_before_write(rig_memory *memory, rig_range range, rig_why *why);

// True until a graph is bound that writes part of the range.
bool rig_memory_is_constant(rig_memory *memory, rig_range range);
rig_status rig_memory_note_graph_write(rig_memory *memory, rig_range range, rig_why *why);
// Forgets that graphs write the range. A plan that does write there must be bound again before it
// runs, which notes the write again.
rig_status rig_memory_make_constant(rig_memory *memory, rig_range range, rig_why *why);
// As rig_copies_stamp().
uint64_t rig_memory_stamp(rig_memory *memory, rig_range range);

// True if part of the range keeps being rewritten, so that copies of it are made for nothing.
bool rig_memory_is_volatile(rig_memory *memory, rig_range range);
// For lent memory: drops the copies made from any part of the range that has changed since.
void rig_memory_check_copies(rig_memory *memory, rig_range range);

// From OUTRIGGER_REPACK: RIG_REPACK, RIG_REPACK_IS_OFF, or by default RIG_REPACK_UNDECIDED.
rig_status rig_repacking_asked_for(rig_repacking *out_repacking, rig_why *why);
// The reason follows "the weights stay as they are stored, since".
bool rig_memory_may_repack(rig_memory *memory, rig_range weight, rig_why *why);
// Counts a memory that has been made, or is about to be freed, towards those decisions.
void rig_repacking_count(const rig_memory *memory, bool is_new);

bool rig_memory_has_mirror(rig_memory *memory);
rig_status rig_memory_mirror(rig_memory *memory, void **out_block, rig_why *why);

// For a region about to run on one side: brings the range there if it `reads`, and makes the other
// side's copy stale if it `writes`.
rig_status rig_memory_claim(rig_memory *memory, rig_range range, bool on_mirror, bool reads,
                            bool writes, rig_why *why);

#endif
