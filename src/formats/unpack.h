// The list of quantised formats, and their common form. Where the type is a constant, everything
// here folds into that format's own code.
#ifndef RIG_FORMATS_UNPACK_H
#define RIG_FORMATS_UNPACK_H

#include "formats/f8_e4m3.h"
#include "formats/iq1_m.h"
#include "formats/iq1_s.h"
#include "formats/iq2_s.h"
#include "formats/iq2_xs.h"
#include "formats/iq2_xxs.h"
#include "formats/iq3_s.h"
#include "formats/iq3_xxs.h"
#include "formats/iq4_nl.h"
#include "formats/iq4_xs.h"
#include "formats/mxfp4.h"
#include "formats/nvfp4.h"
#include "formats/q1_0.h"
#include "formats/q2_0.h"
#include "formats/q2_k.h"
#include "formats/q3_k.h"
#include "formats/q4_0.h"
#include "formats/q4_1.h"
#include "formats/q4_k.h"
#include "formats/q5_0.h"
#include "formats/q5_1.h"
#include "formats/q5_k.h"
#include "formats/q6_k.h"
#include "formats/q8_0.h"
#include "formats/tq1_0.h"
#include "formats/tq2_0.h"

#define RIG_EACH_FORMAT(DEFINE)                                                                    \
    DEFINE(TQ2_0, tq2_0)                                                                           \
    DEFINE(Q8_0, q8_0)                                                                             \
    DEFINE(Q4_0, q4_0)                                                                             \
    DEFINE(Q4_1, q4_1)                                                                             \
    DEFINE(Q5_0, q5_0)                                                                             \
    DEFINE(Q5_1, q5_1)                                                                             \
    DEFINE(Q4_K, q4_k)                                                                             \
    DEFINE(Q5_K, q5_k)                                                                             \
    DEFINE(Q6_K, q6_k)                                                                             \
    DEFINE(IQ4_NL, iq4_nl)                                                                         \
    DEFINE(Q2_K, q2_k)                                                                             \
    DEFINE(Q3_K, q3_k)                                                                             \
    DEFINE(IQ4_XS, iq4_xs)                                                                         \
    DEFINE(MXFP4, mxfp4)                                                                           \
    DEFINE(IQ1_S, iq1_s)                                                                           \
    DEFINE(IQ1_M, iq1_m)                                                                           \
    DEFINE(IQ2_XXS, iq2_xxs)                                                                       \
    DEFINE(IQ2_XS, iq2_xs)                                                                         \
    DEFINE(IQ2_S, iq2_s)                                                                           \
    DEFINE(IQ3_XXS, iq3_xxs)                                                                       \
    DEFINE(IQ3_S, iq3_s)                                                                           \
    DEFINE(Q1_0, q1_0)                                                                             \
    DEFINE(Q2_0, q2_0)                                                                             \
    DEFINE(TQ1_0, tq1_0)                                                                           \
    DEFINE(NVFP4, nvfp4)

#define RIG_LIST_FORMAT(NAME, name) [RIG_TYPE_##NAME] = &rig_format_##name,

// As rig_formats[type], for a quantised type.
RIG_INLINE const rig_format *rig_format_of(rig_type type) {
    static const rig_format *const formats[RIG_TYPE_COUNT] = {RIG_EACH_FORMAT(RIG_LIST_FORMAT)};
    return formats[type];
}

#define RIG_UNPACK_CASE(NAME, name)                                                                \
    case RIG_TYPE_##NAME:                                                                          \
        out = rig_unpack_##name(block, sub);                                                       \
        break;

RIG_INLINE uint64_t rig_eight_levels(const rig_grid *grid, const rig_sub_block *sub, ptrdiff_t n) {
    if (grid->length == 8)
        return ((const uint64_t *)grid->points)[sub->indices[n]];
    const uint32_t *points = (const uint32_t *)grid->points;
    return points[sub->indices[2 * n]] | (uint64_t)points[sub->indices[2 * n + 1]] << 32;
}

RIG_INLINE rig_u8x16 rig_grid_levels(const rig_grid *grid, const rig_sub_block *sub) {
    rig_u64x2 levels = {rig_eight_levels(grid, sub, 0), rig_eight_levels(grid, sub, 1)};
    if (grid->sign_bits == 1) {
        const uint64_t twos = 0x0202020202020202U;
        return (rig_u8x16)levels -
               (rig_u8x16)(rig_u64x2){sub->signs[0] * twos, sub->signs[1] * twos};
    }
    const uint64_t *signs = grid->sign_bits == 7 ? rig_signs_of_7_bits : rig_signs_of_8_bits;
    return (rig_u8x16)levels * (rig_u8x16)(rig_u64x2){signs[sub->signs[0]], signs[sub->signs[1]]};
}

RIG_INLINE rig_sub_block rig_unpack(rig_type type, const void *block, int sub) {
    rig_sub_block out = {.factor = 0};
    switch (type) {
        RIG_EACH_FORMAT(RIG_UNPACK_CASE)
    default: // not quantised
        break;
    }
    if (rig_format_of(type)->factor_length == 0)
        out.factor = out.offset_factor = 1;
    if (rig_format_of(type)->grid.length)
        out.codes = rig_grid_levels(&rig_format_of(type)->grid, &out);
    return out;
}

RIG_INLINE int rig_level_of(const rig_format *format, int code) {
    return format->levels ? format->levels[code] : (int8_t)(code - format->zero_code);
}

RIG_INLINE uint16_t rig_half_at(const void *block, int offset) {
    uint16_t half;
    memcpy(&half, (const char *)block + offset, sizeof half);
    return half;
}

// The two smallest are subnormal.
RIG_INLINE float rig_from_e8m0(uint32_t exponent) {
    return rig_bits_float(exponent < 2 ? (exponent + 1) << 21 : (exponent - 1) << 23);
}

// As rig_unpacked has it.
RIG_INLINE uint16_t rig_scale_bits(const rig_format *format, const void *block, int sub) {
    const uint8_t *own = (const uint8_t *)block + format->scale_at;
    if (format->scale_type == RIG_SCALE_E8M0)
        return *own;
    if (format->scale_type == RIG_SCALE_UE4M3) // the format reads a NaN as 0, and ignores a sign
        return own[sub] == 0x7f ? 0 : own[sub] & 0x7f;
    if (format->has_split_scale)
        return (uint16_t)(own[1] >> 4 | (own[3] & 0xf0) | own[5] >> 4 << 8 | own[7] >> 4 << 12);
    return rig_half_at(own, 0);
}

// Any scale but an E8M0 is this F16 times this gain.
RIG_INLINE uint16_t rig_scale_half(const rig_format *format, uint16_t bits) {
    return format->scale_type == RIG_SCALE_UE4M3 ? (uint16_t)(bits << 7) : bits;
}

RIG_INLINE float rig_scale_gain(const rig_format *format) {
    return format->scale_type == RIG_SCALE_UE4M3 ? RIG_E4M3_OVER_F16 / 2
                                                 : 1 / (float)(1 << format->scale_shift);
}

#endif
