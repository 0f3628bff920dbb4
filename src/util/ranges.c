#include "util/ranges.h"

#include <stdlib.h>
#include <string.h>

static size_t first_ending_after(const rig_ranges *set, size_t position) {
    size_t low = 0, high = set->count;
    while (low < high) {
        size_t middle = (low + high) / 2;
        if (set->items[middle].end > position)
            high = middle;
        else
            low = middle + 1;
    }
    return low;
}

bool rig_ranges_make_room(rig_ranges *set, size_t n_more) {
    size_t count = set->count + n_more;
    if (count <= set->capacity)
        return true;
    rig_range *larger = realloc(set->items, (2 * count + 8) * sizeof *larger);
    if (!larger)
        return false;
    set->items = larger;
    set->capacity = 2 * count + 8;
    return true;
}

// Replaces items [first, last) with `n_new` others.
static bool splice(rig_ranges *set, size_t first, size_t last, const rig_range *new_items,
                   size_t n_new) {
    size_t count = set->count - (last - first) + n_new;
    if (count > set->count && !rig_ranges_make_room(set, count - set->count))
        return false;
    memmove(set->items + first + n_new, set->items + last, (set->count - last) * sizeof(rig_range));
    memcpy(set->items + first, new_items, n_new * sizeof(rig_range));
    set->count = count;
    return true;
}

bool rig_ranges_add(rig_ranges *set, rig_range range) {
    if (range.start >= range.end)
        return true;
    size_t first = range.start ? first_ending_after(set, range.start - 1) : 0;
    size_t last = first;
    for (; last < set->count && set->items[last].start <= range.end; last++) {
        if (set->items[last].start < range.start)
            range.start = set->items[last].start;
        if (set->items[last].end > range.end)
            range.end = set->items[last].end;
    }
    return splice(set, first, last, &range, 1);
}

bool rig_ranges_remove(rig_ranges *set, rig_range range) {
    size_t first = first_ending_after(set, range.start);
    size_t last = first;
    while (last < set->count && rig_overlap(set->items[last], range))
        last++;
    if (first == last)
        return true;

    rig_range kept[2];
    size_t n_kept = 0;
    if (set->items[first].start < range.start)
        kept[n_kept++] = (rig_range){set->items[first].start, range.start};
    if (set->items[last - 1].end > range.end)
        kept[n_kept++] = (rig_range){range.end, set->items[last - 1].end};
    return splice(set, first, last, kept, n_kept);
}

bool rig_ranges_take(rig_ranges *set, size_t size, size_t alignment, rig_range *out_taken) {
    for (size_t i = 0; i < set->count; i++) {
        size_t start = (set->items[i].start + alignment - 1) / alignment * alignment;
        *out_taken = (rig_range){start, start + size};
        if (out_taken->end <= set->items[i].end && rig_ranges_remove(set, *out_taken))
            return true;
    }
    return false;
}

bool rig_ranges_find(const rig_ranges *set, rig_range range, rig_range *out_found) {
    size_t index = first_ending_after(set, range.start);
    if (index == set->count || !rig_overlap(set->items[index], range))
        return false;
    rig_range item = set->items[index];
    if (out_found)
        *out_found = (rig_range){item.start > range.start ? item.start : range.start,
                                 item.end < range.end ? item.end : range.end};
    return true;
}

bool rig_ranges_cover(const rig_ranges *set, rig_range range) {
    rig_range found;
    return range.start >= range.end || (rig_ranges_find(set, range, &found) &&
                                        found.start == range.start && found.end == range.end);
}

void rig_ranges_free(rig_ranges *set) {
    free(set->items);
    *set = (rig_ranges){0};
}
