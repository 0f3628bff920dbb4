// IQ1_S: d / 8 * factor times a point of a grid of -7, 1 and 9, or that less 2.
#ifndef RIG_FORMATS_IQ1_S_H
#define RIG_FORMATS_IQ1_S_H

#include "formats/format.h"

typedef struct rig_iq1_s {
    uint16_t d;
    uint8_t low[32];
    // For each run of 32: three high bits of each index, three of its factor, and its sign bit.
    uint16_t fields[8];
} rig_iq1_s;

RIG_INLINE rig_sub_block rig_unpack_iq1_s(const rig_iq1_s *block, int sub) {
    int fields = block->fields[sub / 2];
    rig_sub_block out = {.factor = 2 * (fields >> 12 & 7) + 1};
    for (int i = 0; i < 2; i++) {
        out.indices[i] = block->low[2 * sub + i] | (fields >> 3 * (sub % 2 * 2 + i) & 7) << 8;
        out.signs[i] = fields >> 15;
    }
    return out;
}

static const rig_format rig_format_iq1_s = {
    .name = "iq1_s",
    .block_length = 256,
    .block_size = sizeof(rig_iq1_s),
    .number_in_gguf = 19,
    .code_bits = 8,
    .largest_level = 9,
    .scale_at = offsetof(rig_iq1_s, d),
    .scale_shift = 3,
    .factor_length = 32,
    .factor_bits = 5,
    .grid = {(const int8_t *)rig_iq1_grid, .length = 8, .index_bits = 11, .sign_bits = 1},
};

#endif
