// TQ1_0: d * (code - 1), where the codes are the digits of fractions in base 3.
#ifndef RIG_FORMATS_TQ1_0_H
#define RIG_FORMATS_TQ1_0_H

#include "formats/format.h"

typedef struct rig_tq1_0 {
    // Byte i of a piece that is n long has weights i, i + n and so on of that piece: five of them,
    // or in the last four. The first is the most significant digit of the byte over 256.
    uint8_t first[32], second[16], last[4];
    uint16_t d;
} rig_tq1_0;

RIG_INLINE rig_sub_block rig_unpack_tq1_0(const rig_tq1_0 *block, int sub) {
    static const uint8_t powers[] = {1, 3, 9, 27, 81};
    rig_u8x16 fractions;
    if (sub < 10) {
        fractions = rig_bits_of(block->first, sub % 2 * 16, 0, 8) * powers[sub / 2];
    } else if (sub < 15) {
        fractions = rig_bits_of(block->second, 0, 0, 8) * powers[sub - 10];
    } else {
        fractions = (rig_u8x16)((rig_u32x4){0} + rig_word_at(block->last)) *
                    (rig_u8x16){1, 1, 1, 1, 3, 3, 3, 3, 9, 9, 9, 9, 27, 27, 27, 27};
    }
    // A comparison that holds gives -1.
    return (rig_sub_block){.codes = -(rig_u8x16)((fractions > 85) + (fractions > 170))};
}

static const rig_format rig_format_tq1_0 = {
    .name = "tq1_0",
    .block_length = 256,
    .block_size = sizeof(rig_tq1_0),
    .number_in_gguf = 34,
    .code_bits = 2,
    .zero_code = 1,
    .largest_level = 1,
    .scale_at = offsetof(rig_tq1_0, d),
};

#endif
