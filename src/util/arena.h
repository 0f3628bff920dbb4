// Memory that is freed all at once. A zeroed rig_arena is empty and ready.
#ifndef RIG_UTIL_ARENA_H
#define RIG_UTIL_ARENA_H

#include <stdbool.h>
#include <stddef.h>

typedef struct rig_arena {
    struct rig_arena_block *first, *current;
    size_t used;
    bool failed; // some allocation since the last reset returned NULL
} rig_arena;

// These return NULL, and set `failed`, when memory runs out. Memory comes zeroed.
void *rig_arena_alloc(rig_arena *arena, size_t size);
void *rig_arena_copy(rig_arena *arena, const void *data, size_t size);
char *rig_arena_text(rig_arena *arena, const char *text);

#define RIG_NEW(arena, type, count) ((type *)rig_arena_alloc(arena, sizeof(type) * (size_t)(count)))

// Returns an array with room for item number `count`: `items` itself, or a larger copy.
void *rig_arena_grow(rig_arena *arena, void *items, int count, size_t item_size);
// Adds a copy of `item` to such an array, and counts it. False, changing neither, if it cannot.
#define RIG_APPEND(arena, items, count, item)                                                      \
    rig_arena_append(arena, &(items), &(count), &(item), sizeof(__typeof__(*(items))))
bool rig_arena_append(rig_arena *arena, void *items, int *count, const void *item, size_t size);

// Forgets every allocation but keeps the memory for the next ones.
void rig_arena_reset(rig_arena *arena);
void rig_arena_free(rig_arena *arena);

#endif
