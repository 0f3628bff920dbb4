// Q5_1: d * code + m.
#ifndef RIG_FORMATS_Q5_1_H
#define RIG_FORMATS_Q5_1_H

#include "formats/format.h"

typedef struct rig_q5_1 {
    uint16_t d, m;
    uint8_t high[4], low[16];
} rig_q5_1;

RIG_INLINE rig_sub_block rig_unpack_q5_1(const rig_q5_1 *block, int sub) {
    return (rig_sub_block){.codes =
                               rig_nibbles(block->low, sub) | rig_fifth_bits(block->high, sub)};
}

static inline void rig_quantize_q5_1(const float *values, void *out) {
    rig_q5_1 *block = out;
    block->d = rig_quantize_from_least(values, &block->m, block->low, block->high);
}

static const rig_format rig_format_q5_1 = {
    .name = "q5_1",
    .block_length = 32,
    .block_size = sizeof(rig_q5_1),
    .number_in_gguf = 7,
    .code_bits = 5,
    .largest_level = 31,
    .scale_at = offsetof(rig_q5_1, d),
    .has_offset = true,
    .offset_at = offsetof(rig_q5_1, m),
    .quantize = rig_quantize_q5_1,
};

#endif
