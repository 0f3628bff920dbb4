// TQ2_0: d * (code - 1), for ternary models.
#ifndef RIG_FORMATS_TQ2_0_H
#define RIG_FORMATS_TQ2_0_H

#include "formats/format.h"

typedef struct rig_tq2_0 {
    uint8_t codes[64];
    uint16_t d;
} rig_tq2_0;

RIG_INLINE rig_sub_block rig_unpack_tq2_0(const rig_tq2_0 *block, int sub) {
    return (rig_sub_block){.codes = rig_two_bit_plane(block->codes, sub)};
}

static const rig_format rig_format_tq2_0 = {
    .name = "tq2_0",
    .block_length = 256,
    .block_size = sizeof(rig_tq2_0),
    .number_in_gguf = 35,
    .code_bits = 2,
    .zero_code = 1,
    .largest_level = 2,
    .scale_at = offsetof(rig_tq2_0, d),
};

#endif
