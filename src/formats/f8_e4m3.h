// F8_E4M3: a float of one byte, with four bits of exponent and three of mantissa. It has no
// infinity, and is a NaN if all seven are set. It has no blocks or scales, so is not quantised.
#ifndef RIG_FORMATS_F8_E4M3_H
#define RIG_FORMATS_F8_E4M3_H

#include "util/half.h"

// Moved up by seven, its exponent and mantissa are those of an F16 that is this many times smaller.
#define RIG_E4M3_OVER_F16 256.F

static inline float rig_from_e4m3(uint8_t bits) {
    uint32_t size = bits & 0x7fU;
    return rig_from_f16((uint16_t)((bits & 0x80U) << 8 | (size == 0x7f ? 0x7e00U : size << 7))) *
           RIG_E4M3_OVER_F16;
}

// Rounds to nearest, ties to even. Anything larger becomes the largest, 448.
static inline uint8_t rig_to_e4m3(float value) {
    if (isnan(value))
        return 0x7f;
    uint32_t sign = rig_float_bits(value) >> 24 & 0x80U;
    float magnitude = fabsf(value) < 448 ? fabsf(value) : 448;
    // Floats near 2^14 are 2^-9 apart, as the subnormals are, so the addition rounds.
    if (magnitude < 0x1p-6F)
        return (uint8_t)(sign | (rig_float_bits(magnitude + 0x1p14F) - rig_float_bits(0x1p14F)));
    uint32_t bits = rig_float_bits(magnitude) - ((127U - 7U) << 23);
    return (uint8_t)(sign | (bits + 0x7ffffU + (bits >> 20 & 1U)) >> 20);
}

#endif
