#include "gpu/emit/spirv_module.h"

#include "gpu/emit/spirv_numbers.h"

#include <string.h>

static void put_words(rig_spirv_module *module, rig_spirv_section section, const uint32_t *words,
                      uint32_t count) {
    for (uint32_t i = 0; i < count && !module->arena->failed; i++)
        RIG_APPEND(module->arena, module->words[section], module->n_words[section], words[i]);
}

static void put_start(rig_spirv_module *module, rig_spirv_section section, uint32_t length,
                      rig_spirv_words start) {
    put_words(module, section, &(uint32_t){length << 16 | start.words[0]}, 1);
    put_words(module, section, start.words + 1, start.count - 1);
}

void rig_spirv_put(rig_spirv_module *module, rig_spirv_section section, rig_spirv_words words) {
    put_start(module, section, words.count, words);
}

void rig_spirv_put_named(rig_spirv_module *module, rig_spirv_words before, const char *name,
                         rig_spirv_words after) {
    uint32_t text[16] = {0}, length = (uint32_t)strlen(name) / 4 + 1;
    for (uint32_t i = 0; name[i]; i++)
        text[i / 4] |= (uint32_t)name[i] << (i % 4 * 8);
    put_start(module, SPV_HEADER, before.count + length + after.count, before);
    put_words(module, SPV_HEADER, text, length);
    put_words(module, SPV_HEADER, after.words, after.count);
}

// A result's id follows its type, if it has one.
static uint32_t place_of_id(rig_spirv_words words) {
    uint32_t op = words.words[0];
    return (op >= OP_TYPE_VOID && op <= OP_TYPE_FUNCTION) || op == OP_TYPE_MATRIX ? 1 : 2;
}

uint32_t rig_spirv_value(rig_spirv_module *module, rig_spirv_section section,
                         rig_spirv_words words) {
    uint32_t id = rig_spirv_id(module), place = place_of_id(words);
    put_start(module, section, words.count + 1, (rig_spirv_words){words.words, place});
    put_words(module, section, &id, 1);
    put_words(module, section, words.words + place, words.count - place);
    return id;
}

uint32_t rig_spirv_declare(rig_spirv_module *module, rig_spirv_words words) {
    uint32_t place = place_of_id(words), start = (words.count + 1) << 16 | words.words[0];
    const uint32_t *all = module->words[SPV_DECLARATIONS];
    int end = module->arena->failed ? 0 : module->n_words[SPV_DECLARATIONS];
    for (int at = 0; at < end; at += (int)(all[at] >> 16)) {
        const uint32_t *known = all + at;
        if (known[0] == start && (place == 1 || known[1] == words.words[1]) &&
            memcmp(known + place + 1, words.words + place, (words.count - place) * sizeof *all) ==
                0)
            return known[place];
    }
    return rig_spirv_value(module, SPV_DECLARATIONS, words);
}

const uint32_t *rig_spirv_finish(rig_spirv_module *module, uint32_t version, size_t *out_size) {
    const uint32_t start[] = {SPV_MAGIC, version, 0, module->last_id + 1, 0};
    *out_size = sizeof start;
    for (int i = 0; i < SPV_SECTION_COUNT; i++)
        *out_size += module->n_words[i] * sizeof(uint32_t);
    uint32_t *all = rig_arena_alloc(module->arena, *out_size);
    if (!all || module->arena->failed)
        return NULL;
    memcpy(all, start, sizeof start);
    uint32_t *next = all + sizeof start / sizeof *start;
    for (int i = 0; i < SPV_SECTION_COUNT; i++) {
        memcpy(next, module->words[i], module->n_words[i] * sizeof *next);
        next += module->n_words[i];
    }
    return all;
}
