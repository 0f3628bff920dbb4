#include "ir/names.h"

#include "ir/expr.h"
#include "util/util.h"

#include <string.h>

typedef struct rig_name {
    const char *text;
    rig_tensor *tensor;
} rig_name;

static rig_name *slot_for(const rig_names *names, const char *text) {
    uint64_t hash = 0;
    for (const char *c = text; *c; c++)
        hash = rig_mix(hash, (unsigned char)*c);
    for (;; hash++) {
        rig_name *slot = &names->slots[hash & (names->capacity - 1)];
        if (!slot->text || strcmp(slot->text, text) == 0)
            return slot;
    }
}

rig_tensor *rig_names_find(const rig_names *names, const char *name) {
    return names->count ? slot_for(names, name)->tensor : NULL;
}

static bool make_room(rig_names *names) {
    if (2 * names->count < names->capacity)
        return true;
    rig_name *old = names->slots;
    size_t old_capacity = names->capacity;
    size_t capacity = old_capacity ? 2 * old_capacity : 64;
    rig_name *larger = RIG_NEW(&names->arena, rig_name, capacity);
    if (!larger)
        return false;
    names->slots = larger;
    names->capacity = capacity;
    for (size_t i = 0; i < old_capacity; i++)
        if (old[i].text)
            *slot_for(names, old[i].text) = old[i];
    return true;
}

const char *rig_names_add(rig_names *names, const char *name, rig_tensor *tensor) {
    const char *kept = rig_arena_text(&names->arena, name);
    if (!kept || !make_room(names))
        return NULL;
    *slot_for(names, kept) = (rig_name){kept, tensor};
    names->count++;
    return kept;
}

void rig_names_free(rig_names *names) {
    rig_arena_free(&names->arena);
    *names = (rig_names){0};
}

static bool is_letter(char c) {
    return (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z');
}

bool rig_is_name_character(char c) {
    return is_letter(c) || (c >= '0' && c <= '9') || (c && strchr("_.-~", c));
}

bool rig_is_usable_name(const char *word) {
    static const char *const keywords[] = {"then", "as", "into", "rows", "output", "inf", "nan"};
    for (size_t i = 0; i < RIG_COUNT_OF(keywords); i++)
        if (strcmp(word, keywords[i]) == 0)
            return false;
    for (const char *c = word; *c; c++)
        if (!rig_is_name_character(*c))
            return false;
    return is_letter(word[0]) && rig_fn_named(word) == RIG_FN_COUNT;
}

const char *rig_role_keyword(rig_role role) {
    static const char *const keywords[] = {
        [RIG_ROLE_PRIVATE] = "temp", [RIG_ROLE_INPUT] = "input", [RIG_ROLE_CONSTANT] = "const",
        [RIG_ROLE_STATE] = "state",  [RIG_ROLE_OUTPUT] = "temp", [RIG_ROLE_FOLDED] = "temp",
    };
    return keywords[role];
}
