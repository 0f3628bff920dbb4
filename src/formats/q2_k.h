// Q2_K: d * factor * code - m * minimum, with a factor and a minimum for each 16 weights.
#ifndef RIG_FORMATS_Q2_K_H
#define RIG_FORMATS_Q2_K_H

#include "formats/format.h"

typedef struct rig_q2_k {
    uint8_t scales[16]; // a factor in the low four bits, and a minimum in the high
    uint8_t low[64];
    uint16_t d, m;
} rig_q2_k;

RIG_INLINE rig_sub_block rig_unpack_q2_k(const rig_q2_k *block, int sub) {
    return (rig_sub_block){.codes = rig_two_bit_plane(block->low, sub),
                           .factor = block->scales[sub] & 15,
                           .offset_factor = -(block->scales[sub] >> 4)};
}

static const rig_format rig_format_q2_k = {
    .name = "q2_k",
    .block_length = 256,
    .block_size = sizeof(rig_q2_k),
    .number_in_gguf = 10,
    .code_bits = 2,
    .largest_level = 3,
    .scale_at = offsetof(rig_q2_k, d),
    .has_offset = true,
    .offset_at = offsetof(rig_q2_k, m),
    .factor_length = 16,
    .factor_bits = 4,
};

#endif
