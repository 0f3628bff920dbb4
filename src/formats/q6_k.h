// Q6_K: d * factor * (code - 32), with a factor for each 16 weights.
#ifndef RIG_FORMATS_Q6_K_H
#define RIG_FORMATS_Q6_K_H

#include "formats/format.h"

typedef struct rig_q6_k {
    uint8_t low[128]; // each 128 weights use 64 bytes: their low halves, and then their high
    uint8_t high[64];
    int8_t scales[16];
    uint16_t d;
} rig_q6_k;

RIG_INLINE rig_sub_block rig_unpack_q6_k(const rig_q6_k *block, int sub) {
    rig_u8x16 low = rig_bits_of(block->low, sub / 8 * 64 + sub % 4 * 16, sub / 4 % 2 * 4, 4);
    return (rig_sub_block){.codes = low | rig_two_bit_plane(block->high, sub) << 4,
                           .factor = block->scales[sub]};
}

static const rig_format rig_format_q6_k = {
    .name = "q6_k",
    .block_length = 256,
    .block_size = sizeof(rig_q6_k),
    .number_in_gguf = 14,
    .code_bits = 6,
    .zero_code = 32,
    .largest_level = 32,
    .scale_at = offsetof(rig_q6_k, d),
    .factor_length = 16,
    .factor_bits = 8,
};

#endif
