// IQ2_XS: as IQ2_XXS, with 512 points and a factor for each 16 weights.
#ifndef RIG_FORMATS_IQ2_XS_H
#define RIG_FORMATS_IQ2_XS_H

#include "formats/format.h"

typedef struct rig_iq2_xs {
    uint16_t d;
    uint16_t fields[32]; // nine bits of an index, and seven of signs
    uint8_t scales[8];
} rig_iq2_xs;

RIG_INLINE rig_sub_block rig_unpack_iq2_xs(const rig_iq2_xs *block, int sub) {
    rig_sub_block out = {.factor = rig_odd_factor(block->scales, sub)};
    for (int i = 0; i < 2; i++) {
        out.indices[i] = block->fields[2 * sub + i] & 511;
        out.signs[i] = block->fields[2 * sub + i] >> 9;
    }
    return out;
}

static const rig_format rig_format_iq2_xs = {
    .name = "iq2_xs",
    .block_length = 256,
    .block_size = sizeof(rig_iq2_xs),
    .number_in_gguf = 17,
    .code_bits = 8,
    .largest_level = 43,
    .scale_at = offsetof(rig_iq2_xs, d),
    .scale_shift = 3,
    .factor_length = 16,
    .factor_bits = 6,
    .grid = {(const int8_t *)rig_iq2_xs_grid, .length = 8, .index_bits = 9, .sign_bits = 7},
};

#endif
