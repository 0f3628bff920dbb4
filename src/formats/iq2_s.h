// IQ2_S: as IQ2_XS, with 1,024 points and a sign for every weight.
#ifndef RIG_FORMATS_IQ2_S_H
#define RIG_FORMATS_IQ2_S_H

#include "formats/format.h"

typedef struct rig_iq2_s {
    uint16_t d;
    uint8_t low[32], signs[32];
    uint8_t high[8]; // two bits of each index
    uint8_t scales[8];
} rig_iq2_s;

RIG_INLINE rig_sub_block rig_unpack_iq2_s(const rig_iq2_s *block, int sub) {
    rig_sub_block out = {.factor = rig_odd_factor(block->scales, sub)};
    for (int i = 0; i < 2; i++) {
        int n = 2 * sub + i;
        out.indices[i] = block->low[n] | (block->high[n / 4] >> n % 4 * 2 & 3) << 8;
        out.signs[i] = block->signs[n];
    }
    return out;
}

static const rig_format rig_format_iq2_s = {
    .name = "iq2_s",
    .block_length = 256,
    .block_size = sizeof(rig_iq2_s),
    .number_in_gguf = 22,
    .code_bits = 8,
    .largest_level = 43,
    .scale_at = offsetof(rig_iq2_s, d),
    .scale_shift = 3,
    .factor_length = 16,
    .factor_bits = 6,
    .grid = {(const int8_t *)rig_iq2_s_grid, .length = 8, .index_bits = 10, .sign_bits = 8},
};

#endif
