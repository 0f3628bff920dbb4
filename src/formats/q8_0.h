// Q8_0: d * code, for signed bytes.
#ifndef RIG_FORMATS_Q8_0_H
#define RIG_FORMATS_Q8_0_H

#include "formats/format.h"

typedef struct rig_q8_0 {
    uint16_t d;
    int8_t codes[32];
} rig_q8_0;

RIG_INLINE rig_sub_block rig_unpack_q8_0(const rig_q8_0 *block, int sub) {
    return (rig_sub_block){.codes = rig_bits_of(block->codes, 16 * sub, 0, 8)};
}

static inline void rig_quantize_q8_0(const float *values, void *out) {
    rig_q8_0 *block = out;
    block->d = rig_quantize_bytes(values, block->codes);
}

static const rig_format rig_format_q8_0 = {
    .name = "q8_0",
    .block_length = 32,
    .block_size = sizeof(rig_q8_0),
    .number_in_gguf = 8,
    .code_bits = 8,
    .largest_level = 128,
    .scale_at = offsetof(rig_q8_0, d),
    .quantize = rig_quantize_q8_0,
};

#endif
