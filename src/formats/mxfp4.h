// MXFP4: a power of two times a float of four bits.
#ifndef RIG_FORMATS_MXFP4_H
#define RIG_FORMATS_MXFP4_H

#include "formats/format.h"

typedef struct rig_mxfp4 {
    uint8_t exponent, low[16];
} rig_mxfp4;

// Twice the floats' values, which makes them whole.
static const int8_t rig_fp4_levels[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

RIG_INLINE rig_sub_block rig_unpack_mxfp4(const rig_mxfp4 *block, int sub) {
    return (rig_sub_block){.codes = rig_nibbles(block->low, sub)};
}

static const rig_format rig_format_mxfp4 = {
    .name = "mxfp4",
    .block_length = 32,
    .block_size = sizeof(rig_mxfp4),
    .number_in_gguf = 39,
    .code_bits = 4,
    .levels = rig_fp4_levels,
    .largest_level = 12,
    .scale_type = RIG_SCALE_E8M0,
    .scale_at = offsetof(rig_mxfp4, exponent),
};

#endif
