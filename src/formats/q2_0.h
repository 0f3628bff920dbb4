// Q2_0: d * (code - 1).
#ifndef RIG_FORMATS_Q2_0_H
#define RIG_FORMATS_Q2_0_H

#include "formats/format.h"

typedef struct rig_q2_0 {
    uint16_t d;
    uint8_t codes[4][4]; // four to a byte, from the bottom up
} rig_q2_0;

RIG_INLINE rig_sub_block rig_unpack_q2_0(const rig_q2_0 *block, int sub) {
    const uint8_t *bytes = block->codes[sub];
    // Moved up by 6i, a byte has code i at the bottom of byte i of its lane.
    rig_u32x4 lanes = {bytes[0], bytes[1], bytes[2], bytes[3]};
    lanes |= lanes << 12;
    return (rig_sub_block){.codes = (rig_u8x16)(lanes | lanes << 6) & 3};
}

static const rig_format rig_format_q2_0 = {
    .name = "q2_0",
    .block_length = 64,
    .block_size = sizeof(rig_q2_0),
    .number_in_gguf = 42,
    .code_bits = 2,
    .zero_code = 1,
    .largest_level = 2,
    .scale_at = offsetof(rig_q2_0, d),
};

#endif
