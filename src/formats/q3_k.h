// Q3_K: d * factor * (code - 4), with a factor for each 16 weights.
#ifndef RIG_FORMATS_Q3_K_H
#define RIG_FORMATS_Q3_K_H

#include "formats/format.h"

typedef struct rig_q3_k {
    uint8_t high[32], low[64];
    uint8_t scales[12]; // the factors plus 32: eight bytes of low nibbles, then their top two bits
    uint16_t d;
} rig_q3_k;

RIG_INLINE rig_sub_block rig_unpack_q3_k(const rig_q3_k *block, int sub) {
    int low = block->scales[sub % 8] >> (sub / 8 * 4) & 15;
    int high = block->scales[8 + sub % 4] >> (sub / 4 * 2) & 3;
    return (rig_sub_block){.codes = rig_two_bit_plane(block->low, sub) |
                                    rig_one_bit_plane(block->high, sub) << 2,
                           .factor = (low | high << 4) - 32};
}

static const rig_format rig_format_q3_k = {
    .name = "q3_k",
    .block_length = 256,
    .block_size = sizeof(rig_q3_k),
    .number_in_gguf = 11,
    .code_bits = 3,
    .zero_code = 4,
    .largest_level = 4,
    .scale_at = offsetof(rig_q3_k, d),
    .factor_length = 16,
    .factor_bits = 6,
};

#endif
