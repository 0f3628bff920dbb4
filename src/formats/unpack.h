// The list of quantised formats, and their common form. Where the type is a constant, everything
// here folds into that format's own code.
#ifndef RIG_FORMATS_UNPACK_H
#define RIG_FORMATS_UNPACK_H

#include "formats/iq4_nl.h"
#include "formats/iq4_xs.h"
#include "formats/mxfp4.h"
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
    DEFINE(MXFP4, mxfp4)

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

RIG_INLINE rig_sub_block rig_unpack(rig_type type, const void *block, int sub) {
    rig_sub_block out = {.factor = 0};
    switch (type) {
        RIG_EACH_FORMAT(RIG_UNPACK_CASE)
    default: // not quantised
        break;
    }
    if (rig_format_of(type)->factor_length == 0)
        out.factor = out.offset_factor = 1;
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

// As it is stored.
RIG_INLINE uint16_t rig_scale_bits(const rig_format *format, const void *block) {
    return format->scale_type == RIG_SCALE_E8M0 ? ((const uint8_t *)block)[format->scale_at]
                                                : rig_half_at(block, format->scale_at);
}

#endif
