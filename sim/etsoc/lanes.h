// One lane of the vector unit's arithmetic. The host is set to flush subnormals, as the chip does.
#ifndef ETSOC_LANES_H
#define ETSOC_LANES_H

#include "util/half.h"

#define SIGN_BIT 0x80000000U

// The chip has one NaN.
static inline float canonical(float value) {
    return isnan(value) ? rig_bits_float(0x7fc00000) : value;
}

static inline float flushed(float value) {
    uint32_t bits = rig_float_bits(value);
    return rig_bits_float(bits & 0x7f800000 ? bits : bits & SIGN_BIT);
}

// Puts floats in the order of signed integers, so that -0 is below 0.
static inline int32_t rank_of(float value) {
    int32_t bits = (int32_t)rig_float_bits(flushed(value));
    return bits < 0 ? bits ^ INT32_MAX : bits;
}

// A NaN loses to a number.
static inline float lane_min(float a, float b) {
    return canonical(flushed(isnan(b) | (!isnan(a) & (rank_of(a) < rank_of(b))) ? a : b));
}

static inline float lane_max(float a, float b) {
    return canonical(flushed(isnan(b) | (!isnan(a) & (rank_of(a) > rank_of(b))) ? a : b));
}

static inline float lane_round(float value, int mode) {
    value = flushed(value);
    switch (mode) {
    case 0:
        return nearbyintf(value);
    case 1:
        return truncf(value);
    case 2:
        return floorf(value);
    case 3:
        return ceilf(value);
    default:
        return roundf(value);
    }
}

static inline int32_t lane_to_int(float value, int mode) {
    float whole = lane_round(value, mode);
    return whole < -0x1p31F ? INT32_MIN : whole < 0x1p31F ? (int32_t)whole : INT32_MAX;
}

static inline float lane_from_half(uint32_t half) {
    uint32_t magnitude = half & 0x7fff, sign = (half & 0x8000) << 16;
    uint32_t bias = magnitude < 0x7c00 ? 127 - 15 : 255 - 31;
    return canonical(
        rig_bits_float(sign | (magnitude < 0x400 ? 0 : (magnitude << 13) + (bias << 23))));
}

static inline uint32_t lane_to_half(float value) {
    const float rounds_to_normal = 0x1.ffep-15F; // with 11 bits, as if it were normal already
    uint32_t half = rig_to_f16(canonical(value));
    return fabsf(value) < rounds_to_normal ? half & 0x8000 : half;
}

#endif
