#include "util/arena.h"

#include <stdalign.h>
#include <stdlib.h>
#include <string.h>

#ifdef RIG_EXACT_ARENAS // each allocation is then a block, whose bounds AddressSanitizer checks
enum { FIRST_BLOCK_SIZE = 0, LARGEST_BLOCK_SIZE = 0 };
#else
enum { FIRST_BLOCK_SIZE = 8 << 10, LARGEST_BLOCK_SIZE = 1 << 20 };
#endif
enum { FIRST_CAPACITY = 16 };

typedef struct rig_arena_block {
    struct rig_arena_block *next;
    size_t size;
    alignas(max_align_t) char bytes[];
} block;

static bool advance(rig_arena *arena, size_t size) {
    block **link = arena->current ? &arena->current->next : &arena->first;
    while (*link && (*link)->size < size)
        link = &(*link)->next;
    if (!*link) {
        size_t wanted = arena->current ? 2 * arena->current->size : FIRST_BLOCK_SIZE;
        if (wanted > LARGEST_BLOCK_SIZE)
            wanted = LARGEST_BLOCK_SIZE;
        if (wanted < size)
            wanted = size;
        block *fresh = malloc(sizeof *fresh + wanted);
        if (!fresh)
            return false;
        fresh->next = NULL;
        fresh->size = wanted;
        *link = fresh;
    }
    arena->current = *link;
    arena->used = 0;
    return true;
}

void *rig_arena_alloc(rig_arena *arena, size_t size) {
    size = (size + alignof(max_align_t) - 1) & ~(alignof(max_align_t) - 1);
    bool fits = arena->current && size <= arena->current->size - arena->used;
    if (!fits && !advance(arena, size)) {
        arena->failed = true;
        return NULL;
    }
    char *bytes = arena->current->bytes + arena->used;
    arena->used += size;
    return memset(bytes, 0, size);
}

void *rig_arena_copy(rig_arena *arena, const void *data, size_t size) {
    void *copy = rig_arena_alloc(arena, size);
    return copy && size ? memcpy(copy, data, size) : copy;
}

char *rig_arena_text(rig_arena *arena, const char *text) {
    return rig_arena_copy(arena, text, strlen(text) + 1);
}

// Capacities are powers of two, so the count alone shows when an array may be full.
void *rig_arena_grow(rig_arena *arena, void *items, int count, size_t item_size) {
    if (items && (count < FIRST_CAPACITY || (count & (count - 1)) != 0))
        return items;
    void *larger = rig_arena_alloc(arena, item_size * (items ? 2 * count : FIRST_CAPACITY));
    return larger && items ? memcpy(larger, items, item_size * count) : larger;
}

bool rig_arena_append(rig_arena *arena, void *items, int *count, const void *item, size_t size) {
    char *all;
    memcpy(&all, items, sizeof all);
    if (!(all = rig_arena_grow(arena, all, *count, size)))
        return false;
    memcpy(all + size * (*count)++, item, size);
    memcpy(items, &all, sizeof all);
    return true;
}

void rig_arena_reset(rig_arena *arena) {
    *arena = (rig_arena){.first = arena->first};
}

void rig_arena_free(rig_arena *arena) {
    for (block *next, *each = arena->first; each; each = next) {
        next = each->next;
        free(each);
    }
    *arena = (rig_arena){0};
}
