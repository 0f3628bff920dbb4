// Q4_K: d * factor * code - m * minimum, with a factor and a minimum for each run of 32 weights.
#ifndef RIG_FORMATS_Q4_K_H
#define RIG_FORMATS_Q4_K_H

#include "formats/format.h"

typedef struct rig_q4_k {
    uint16_t d, m;
    uint8_t scales[12];
    uint8_t low[128]; // runs 2i and 2i + 1 are the low and high halves of the bytes from 32i
} rig_q4_k;

// The factors of runs 0 to 3 fill the low six bits of bytes 0-3, and their minimums those of 4-7.
// Runs 4 to 7 keep their top two bits above those, and their low four in bytes 8-11.
RIG_INLINE int rig_six_bit_field(const uint8_t *scales, int run, int is_minimum) {
    int own = scales[4 * is_minimum + run % 4];
    return run < 4 ? own & 63 : (scales[4 + run] >> (4 * is_minimum) & 15) | own >> 6 << 4;
}

// What Q5_K has too.
RIG_INLINE rig_sub_block rig_unpack_k_fields(const uint8_t *scales, const uint8_t *low, int sub) {
    int run = sub / 2;
    return (rig_sub_block){.codes = rig_bits_of(low, run / 2 * 32 + sub % 2 * 16, run % 2 * 4, 4),
                           .factor = rig_six_bit_field(scales, run, 0),
                           .offset_factor = -rig_six_bit_field(scales, run, 1)};
}

RIG_INLINE rig_sub_block rig_unpack_q4_k(const rig_q4_k *block, int sub) {
    return rig_unpack_k_fields(block->scales, block->low, sub);
}

static const rig_format rig_format_q4_k = {
    .name = "q4_k",
    .block_length = 256,
    .block_size = sizeof(rig_q4_k),
    .number_in_gguf = 12,
    .code_bits = 4,
    .largest_level = 15,
    .scale_at = offsetof(rig_q4_k, d),
    .has_offset = true,
    .offset_at = offsetof(rig_q4_k, m),
    .factor_length = 32,
    .factor_bits = 6,
};

#endif
