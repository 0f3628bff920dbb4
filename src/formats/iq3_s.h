// IQ3_S: d * factor times one of 512 points of four odd numbers each, with signs.
#ifndef RIG_FORMATS_IQ3_S_H
#define RIG_FORMATS_IQ3_S_H

#include "formats/format.h"

typedef struct rig_iq3_s {
    uint16_t d;
    uint8_t low[64];
    uint8_t high[8]; // a bit of each index
    uint8_t signs[32], scales[4];
} rig_iq3_s;

RIG_INLINE rig_sub_block rig_unpack_iq3_s(const rig_iq3_s *block, int sub) {
    rig_sub_block out = {.factor = rig_odd_factor(block->scales, sub / 2)};
    RIG_UNROLLED for (int i = 0; i < 4; i++) {
        int n = 4 * sub + i;
        out.indices[i] = block->low[n] | (block->high[n / 8] >> n % 8 & 1) << 8;
        out.signs[i / 2] = block->signs[n / 2];
    }
    return out;
}

static const rig_format rig_format_iq3_s = {
    .name = "iq3_s",
    .block_length = 256,
    .block_size = sizeof(rig_iq3_s),
    .number_in_gguf = 21,
    .code_bits = 8,
    .largest_level = 15,
    .scale_at = offsetof(rig_iq3_s, d),
    .factor_length = 32,
    .factor_bits = 6,
    .grid = {(const int8_t *)rig_iq3_s_grid, .length = 4, .index_bits = 9, .sign_bits = 8},
};

#endif
