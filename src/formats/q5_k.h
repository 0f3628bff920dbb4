// Q5_K: as Q4_K, with a fifth bit.
#ifndef RIG_FORMATS_Q5_K_H
#define RIG_FORMATS_Q5_K_H

#include "formats/q4_k.h"

typedef struct rig_q5_k {
    uint16_t d, m;
    uint8_t scales[12], high[32], low[128];
} rig_q5_k;

RIG_INLINE rig_sub_block rig_unpack_q5_k(const rig_q5_k *block, int sub) {
    rig_sub_block out = rig_unpack_k_fields(block->scales, block->low, sub);
    out.codes |= rig_one_bit_plane(block->high, sub) << 4;
    return out;
}

static const rig_format rig_format_q5_k = {
    .name = "q5_k",
    .block_length = 256,
    .block_size = sizeof(rig_q5_k),
    .number_in_gguf = 13,
    .code_bits = 5,
    .largest_level = 31,
    .scale_at = offsetof(rig_q5_k, d),
    .has_offset = true,
    .offset_at = offsetof(rig_q5_k, m),
    .factor_length = 32,
    .factor_bits = 6,
};

#endif
