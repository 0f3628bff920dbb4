// A set of byte ranges. A zeroed rig_ranges is empty and ready.
#ifndef RIG_UTIL_RANGES_H
#define RIG_UTIL_RANGES_H

#include <stdbool.h>
#include <stddef.h>

typedef struct rig_range {
    size_t start, end;
} rig_range;

// Sorted, and no two ranges touch.
typedef struct rig_ranges {
    rig_range *items;
    size_t count, capacity;
} rig_ranges;

static inline bool rig_overlap(rig_range a, rig_range b) {
    return a.start < b.end && b.start < a.end && a.start < a.end && b.start < b.end;
}

// These return false, and leave the set as it was, when memory runs out. Adding or removing needs
// room for at most one more range.
bool rig_ranges_make_room(rig_ranges *set, size_t n_more);
bool rig_ranges_add(rig_ranges *set, rig_range range);
bool rig_ranges_remove(rig_ranges *set, rig_range range);
// Removes the first `size` bytes that start at a multiple of `alignment`. Also false if none do.
bool rig_ranges_take(rig_ranges *set, size_t size, size_t alignment, rig_range *out_taken);

// Finds the first stretch of `range` that is in the set. `out_found` may be NULL.
bool rig_ranges_find(const rig_ranges *set, rig_range range, rig_range *out_found);
bool rig_ranges_cover(const rig_ranges *set, rig_range range);

void rig_ranges_free(rig_ranges *set);

#endif
