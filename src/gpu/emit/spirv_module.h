// A SPIR-V module being written: its sections, and the declarations that must be made only once.
#ifndef RIG_GPU_EMIT_SPIRV_MODULE_H
#define RIG_GPU_EMIT_SPIRV_MODULE_H

#include "util/arena.h"

#include <stdint.h>

// In the order that a module needs.
typedef enum rig_spirv_section {
    SPV_HEADER,
    SPV_DECORATIONS,
    SPV_DECLARATIONS,
    SPV_VARIABLES, // the start of the function
    SPV_CODE,
    SPV_SECTION_COUNT,
} rig_spirv_section;

// A zeroed one with an arena is empty and ready. Running out of memory sets arena->failed.
typedef struct rig_spirv_module {
    rig_arena *arena;
    uint32_t *words[SPV_SECTION_COUNT];
    int n_words[SPV_SECTION_COUNT];
    uint32_t last_id;
} rig_spirv_module;

// An instruction's opcode, then its operands.
typedef struct rig_spirv_words {
    const uint32_t *words;
    uint32_t count;
} rig_spirv_words;

#define SPV(...)                                                                                   \
    ((rig_spirv_words){(const uint32_t[]){__VA_ARGS__},                                            \
                       sizeof((const uint32_t[]){__VA_ARGS__}) / sizeof(uint32_t)})

static inline uint32_t rig_spirv_id(rig_spirv_module *module) {
    return ++module->last_id;
}

void rig_spirv_put(rig_spirv_module *module, rig_spirv_section section, rig_spirv_words words);
// For the header: an instruction with a string between two runs of words.
void rig_spirv_put_named(rig_spirv_module *module, rig_spirv_words before, const char *name,
                         rig_spirv_words after);

// These take an instruction without its result's id, and return that id.
uint32_t rig_spirv_value(rig_spirv_module *module, rig_spirv_section section,
                         rig_spirv_words words);
// For a type or constant, which may have been declared already.
uint32_t rig_spirv_declare(rig_spirv_module *module, rig_spirv_words words);

// NULL if memory ran out at any point.
const uint32_t *rig_spirv_finish(rig_spirv_module *module, uint32_t version, size_t *out_size);

#endif
