// IQ1_M: as IQ1_S, with a sign bit for each 8 weights and a factor for each 16.
#ifndef RIG_FORMATS_IQ1_M_H
#define RIG_FORMATS_IQ1_M_H

#include "formats/format.h"

typedef struct rig_iq1_m {
    uint8_t low[32];
    uint8_t high[16];   // a nibble for each index: its three high bits, and its sign bit
    uint16_t scales[4]; // three bits for each of four factors, and four bits of d
} rig_iq1_m;

RIG_INLINE rig_sub_block rig_unpack_iq1_m(const rig_iq1_m *block, int sub) {
    rig_sub_block out = {.factor = 2 * (block->scales[sub / 4] >> sub % 4 * 3 & 7) + 1};
    for (int i = 0; i < 2; i++) {
        out.indices[i] = block->low[2 * sub + i] | (block->high[sub] >> 4 * i & 7) << 8;
        out.signs[i] = block->high[sub] >> (4 * i + 3) & 1;
    }
    return out;
}

static const rig_format rig_format_iq1_m = {
    .name = "iq1_m",
    .block_length = 256,
    .block_size = sizeof(rig_iq1_m),
    .number_in_gguf = 29,
    .code_bits = 8,
    .largest_level = 9,
    .scale_at = offsetof(rig_iq1_m, scales),
    .has_split_scale = true,
    .scale_shift = 3,
    .factor_length = 16,
    .factor_bits = 5,
    .grid = {(const int8_t *)rig_iq1_grid, .length = 8, .index_bits = 11, .sign_bits = 1},
};

#endif
