// Q1_0: d where a bit is set, and -d where it is clear.
#ifndef RIG_FORMATS_Q1_0_H
#define RIG_FORMATS_Q1_0_H

#include "formats/format.h"

typedef struct rig_q1_0 {
    uint16_t d;
    uint8_t bits[16];
} rig_q1_0;

static const int8_t rig_q1_0_levels[16] = {-1, 1};

RIG_INLINE rig_sub_block rig_unpack_q1_0(const rig_q1_0 *block, int sub) {
    return (rig_sub_block){.codes = rig_where_set(block->bits, sub) & 1};
}

static const rig_format rig_format_q1_0 = {
    .name = "q1_0",
    .block_length = 128,
    .block_size = sizeof(rig_q1_0),
    .number_in_gguf = 41,
    .code_bits = 1,
    .levels = rig_q1_0_levels,
    .largest_level = 1,
    .scale_at = offsetof(rig_q1_0, d),
};

#endif
