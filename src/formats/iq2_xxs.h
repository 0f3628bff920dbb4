// IQ2_XXS: d / 8 * factor times one of 256 points of a grid of 8, 25 and 43, with signs.
#ifndef RIG_FORMATS_IQ2_XXS_H
#define RIG_FORMATS_IQ2_XXS_H

#include "formats/format.h"

typedef struct rig_iq2_xxs {
    uint16_t d;
    struct {
        uint8_t indices[4], signs_and_factor[4];
    } runs[8];
} rig_iq2_xxs;

RIG_INLINE rig_sub_block rig_unpack_iq2_xxs(const rig_iq2_xxs *block, int sub) {
    rig_sub_block out = rig_signs_and_factor(block->runs[sub / 2].signs_and_factor, sub % 2);
    for (int i = 0; i < 2; i++)
        out.indices[i] = block->runs[sub / 2].indices[sub % 2 * 2 + i];
    return out;
}

static const rig_format rig_format_iq2_xxs = {
    .name = "iq2_xxs",
    .block_length = 256,
    .block_size = sizeof(rig_iq2_xxs),
    .number_in_gguf = 16,
    .code_bits = 8,
    .largest_level = 43,
    .scale_at = offsetof(rig_iq2_xxs, d),
    .scale_shift = 3,
    .factor_length = 32,
    .factor_bits = 6,
    .grid = {(const int8_t *)rig_iq2_xxs_grid, .length = 8, .index_bits = 8, .sign_bits = 7},
};

#endif
