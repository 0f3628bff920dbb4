// How constant weights lie on the card. The host packs them and the kernels read them.
//
// A panel has 16 rows of weights side by side, one to a lane, so that a sum needs no step across
// lanes and an unpacked panel is what the tensor unit wants. Its two halves of eight rows fill a
// vector each. Along the panel:
//
//   F32        a line for each element
//   F16        a line of F32 scales, then a vector for each element, with one half in the low 16
//              bits of each lane and the other in the high. Each row was scaled up by a power of
//              two, because the chip reads F16 subnormals as zero.
//   quantised  groups of 32 elements: a vector of scales, then each lane's codes as a stream of
//              bits, the two halves taking turns a word at a time. The scales are a pair of F16.
//   K types    a line of F32 scales, a line of F32 minimums if there are any, then eight groups.
//              A group's scales are four bytes: for each half a scale, then for each half either
//              a minimum or the scale of the last 16 elements.
#ifndef RIG_DRIVERS_ET_PANELS_H
#define RIG_DRIVERS_ET_PANELS_H

#include "drivers/et/command.h"

enum { ET_VECTOR = 32, ET_GROUP = 32, ET_BLOCK_GROUPS = 8 };

static inline bool et_is_panels(et_type type) {
    return type >= ET_PANELS_F32;
}

static inline bool et_is_k_type(et_type type) {
    return type >= ET_PANELS_U4K;
}

// The codes of these are unsigned, and all others are signed.
static inline bool et_has_minimums(et_type type) {
    return type == ET_PANELS_U4K || type == ET_PANELS_U5K;
}

static inline int et_code_bits(et_type type) {
    if (type == ET_PANELS_S4 || type == ET_PANELS_U4K)
        return 4;
    return type == ET_PANELS_S8 ? 8 : type == ET_PANELS_S6K ? 6 : 5;
}

// A panel can be read from any multiple of this many elements.
static inline uint32_t et_block_length(et_type type) {
    return et_is_k_type(type) ? ET_BLOCK_GROUPS * ET_GROUP : ET_GROUP;
}

static inline uint64_t et_group_size(et_type type) {
    return ET_VECTOR * (1 + 2 * (uint64_t)et_code_bits(type));
}

static inline uint64_t et_block_header_size(et_type type) {
    return ET_LINE * (uint64_t)(et_is_k_type(type) + et_has_minimums(type));
}

// Bytes from the start of a panel to the element that starts a block, or to its end.
static inline uint64_t et_panel_offset(et_type type, uint64_t element) {
    if (type == ET_PANELS_F32)
        return element * ET_LINE;
    if (type == ET_PANELS_F16)
        return ET_LINE + element * ET_VECTOR;
    return element / ET_GROUP * et_group_size(type) +
           element / et_block_length(type) * et_block_header_size(type);
}

#endif
