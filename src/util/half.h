// The 16-bit float formats, one value at a time. Narrowing rounds to nearest, ties to even.
#ifndef RIG_UTIL_HALF_H
#define RIG_UTIL_HALF_H

#include <math.h>
#include <stdint.h>
#include <string.h>

static inline uint32_t rig_float_bits(float value) {
    uint32_t bits;
    memcpy(&bits, &value, sizeof bits);
    return bits;
}

static inline float rig_bits_float(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static inline float rig_from_f16(uint16_t half) {
    uint32_t magnitude = half & 0x7fffU;
    uint32_t bits = (magnitude << 13) + ((127U - 15U) << 23);
    if (magnitude >= 0x7c00U)
        bits |= 0x7f800000U;
    else if (magnitude < 0x0400U)
        bits = rig_float_bits((float)magnitude * 0x1p-24F);
    return rig_bits_float(bits | (uint32_t)(half & 0x8000U) << 16);
}

static inline uint16_t rig_to_f16(float value) {
    uint32_t sign = (rig_float_bits(value) >> 16) & 0x8000U;
    float magnitude = fabsf(value);
    if (!(magnitude < 65520.0F))
        return (uint16_t)(sign | (isnan(value) ? 0x7e00U : 0x7c00U));
    // Floats near one half are 2^-24 apart, as subnormal halves are, so the addition rounds.
    if (magnitude < 0x1p-14F)
        return (uint16_t)(sign | (rig_float_bits(magnitude + 0.5F) - rig_float_bits(0.5F)));
    uint32_t bits = rig_float_bits(magnitude) - ((127U - 15U) << 23);
    return (uint16_t)(sign | (bits + 0xfffU + ((bits >> 13) & 1U)) >> 13);
}

static inline float rig_from_bf16(uint16_t half) {
    return rig_bits_float((uint32_t)half << 16);
}

static inline uint16_t rig_to_bf16(float value) {
    uint32_t bits = rig_float_bits(value);
    if (isnan(value))
        return (uint16_t)(bits >> 16 | 0x40U);
    return (uint16_t)((bits + 0x7fffU + ((bits >> 16) & 1U)) >> 16);
}

#endif
