// IQ4_XS: d * factor times one of IQ4_NL's levels, with a factor for each run of 32 weights.
#ifndef RIG_FORMATS_IQ4_XS_H
#define RIG_FORMATS_IQ4_XS_H

#include "formats/iq4_nl.h"

typedef struct rig_iq4_xs {
    uint16_t d;
    uint16_t scales_high; // the top two bits of each factor plus 32
    uint8_t scales_low[4], low[8][16];
} rig_iq4_xs;

RIG_INLINE rig_sub_block rig_unpack_iq4_xs(const rig_iq4_xs *block, int sub) {
    int run = sub / 2, low = block->scales_low[run / 2] >> (run % 2 * 4) & 15;
    return (rig_sub_block){.codes = rig_nibbles(block->low[run], sub % 2),
                           .factor = (low | (block->scales_high >> 2 * run & 3) << 4) - 32};
}

static const rig_format rig_format_iq4_xs = {
    .name = "iq4_xs",
    .block_length = 256,
    .block_size = sizeof(rig_iq4_xs),
    .number_in_gguf = 23,
    .code_bits = 4,
    .levels = rig_iq4_levels,
    .largest_level = 127,
    .scale_at = offsetof(rig_iq4_xs, d),
    .factor_length = 32,
    .factor_bits = 6,
};

#endif
