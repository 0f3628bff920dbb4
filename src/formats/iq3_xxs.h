// IQ3_XXS: d / 4 * factor times one of 256 points of four weights each, with signs.
#ifndef RIG_FORMATS_IQ3_XXS_H
#define RIG_FORMATS_IQ3_XXS_H

#include "formats/format.h"

typedef struct rig_iq3_xxs {
    uint16_t d;
    uint8_t indices[64], signs_and_factor[8][4];
} rig_iq3_xxs;

RIG_INLINE rig_sub_block rig_unpack_iq3_xxs(const rig_iq3_xxs *block, int sub) {
    rig_sub_block out = rig_signs_and_factor(block->signs_and_factor[sub / 2], sub % 2);
    RIG_UNROLLED for (int i = 0; i < 4; i++) out.indices[i] = block->indices[4 * sub + i];
    return out;
}

static const rig_format rig_format_iq3_xxs = {
    .name = "iq3_xxs",
    .block_length = 256,
    .block_size = sizeof(rig_iq3_xxs),
    .number_in_gguf = 18,
    .code_bits = 8,
    .largest_level = 62,
    .scale_at = offsetof(rig_iq3_xxs, d),
    .scale_shift = 2,
    .factor_length = 32,
    .factor_bits = 6,
    .grid = {(const int8_t *)rig_iq3_xxs_grid, .length = 4, .index_bits = 8, .sign_bits = 7},
};

#endif
