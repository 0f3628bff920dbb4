// Q4_1: d * code + m.
#ifndef RIG_FORMATS_Q4_1_H
#define RIG_FORMATS_Q4_1_H

#include "formats/format.h"

typedef struct rig_q4_1 {
    uint16_t d, m;
    uint8_t low[16];
} rig_q4_1;

RIG_INLINE rig_sub_block rig_unpack_q4_1(const rig_q4_1 *block, int sub) {
    return (rig_sub_block){.codes = rig_nibbles(block->low, sub)};
}

static inline void rig_quantize_q4_1(const float *values, void *out) {
    rig_q4_1 *block = out;
    block->d = rig_quantize_from_least(values, &block->m, block->low, NULL);
}

static const rig_format rig_format_q4_1 = {
    .name = "q4_1",
    .block_length = 32,
    .block_size = sizeof(rig_q4_1),
    .number_in_gguf = 3,
    .code_bits = 4,
    .largest_level = 15,
    .scale_at = offsetof(rig_q4_1, d),
    .has_offset = true,
    .offset_at = offsetof(rig_q4_1, m),
    .quantize = rig_quantize_q4_1,
};

#endif
