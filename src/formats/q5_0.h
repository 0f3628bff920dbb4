// Q5_0: d * (code - 16).
#ifndef RIG_FORMATS_Q5_0_H
#define RIG_FORMATS_Q5_0_H

#include "formats/format.h"

typedef struct rig_q5_0 {
    uint16_t d;
    uint8_t high[4], low[16];
} rig_q5_0;

RIG_INLINE rig_sub_block rig_unpack_q5_0(const rig_q5_0 *block, int sub) {
    return (rig_sub_block){.codes =
                               rig_nibbles(block->low, sub) | rig_fifth_bits(block->high, sub)};
}

static inline void rig_quantize_q5_0(const float *values, void *out) {
    rig_q5_0 *block = out;
    block->d = rig_quantize_centred(values, block->low, block->high);
}

static const rig_format rig_format_q5_0 = {
    .name = "q5_0",
    .block_length = 32,
    .block_size = sizeof(rig_q5_0),
    .number_in_gguf = 6,
    .code_bits = 5,
    .zero_code = 16,
    .largest_level = 16,
    .scale_at = offsetof(rig_q5_0, d),
    .quantize = rig_quantize_q5_0,
};

#endif
