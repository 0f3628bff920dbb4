// Q4_0: d * (code - 8).
#ifndef RIG_FORMATS_Q4_0_H
#define RIG_FORMATS_Q4_0_H

#include "formats/format.h"

typedef struct rig_q4_0 {
    uint16_t d;
    uint8_t low[16];
} rig_q4_0;

RIG_INLINE rig_sub_block rig_unpack_q4_0(const rig_q4_0 *block, int sub) {
    return (rig_sub_block){.codes = rig_nibbles(block->low, sub)};
}

static inline void rig_quantize_q4_0(const float *values, void *out) {
    rig_q4_0 *block = out;
    block->d = rig_quantize_centred(values, block->low, NULL);
}

static const rig_format rig_format_q4_0 = {
    .name = "q4_0",
    .block_length = 32,
    .block_size = sizeof(rig_q4_0),
    .number_in_gguf = 2,
    .code_bits = 4,
    .zero_code = 8,
    .largest_level = 8,
    .scale_at = offsetof(rig_q4_0, d),
    .quantize = rig_quantize_q4_0,
};

#endif
