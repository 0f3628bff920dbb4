// GGUF's quantised blocks. Fields named d and m are F16; q is an element's integer code.
//
// In the types of 32 elements, byte i of `low` holds element i in its low four bits and element
// i + 16 in its high four, and bit i of `high` is the fifth bit of element i.
#ifndef RIG_BASE_BLOCKS_H
#define RIG_BASE_BLOCKS_H

#include "base/half.h"

typedef struct { // d * q
    uint16_t d;
    int8_t q[32];
} rig_q8_0;

typedef struct { // d * (q - 8); for IQ4_NL, d * rig_iq4_levels[q]
    uint16_t d;
    uint8_t low[16];
} rig_q4_0;

typedef struct { // d * q + m
    uint16_t d, m;
    uint8_t low[16];
} rig_q4_1;

typedef struct { // d * (q - 16)
    uint16_t d;
    uint8_t high[4], low[16];
} rig_q5_0;

typedef struct { // d * q + m
    uint16_t d, m;
    uint8_t high[4], low[16];
} rig_q5_1;

typedef struct { // 2^(exponent - 128) * rig_fp4_levels[q]
    uint8_t exponent, low[16];
} rig_mxfp4;

// d * scale * q - m * minimum, with the scale and minimum of each 16 elements in the low and high
// halves of a byte of `scales`. Each 128 elements use 32 bytes of `low`, two bits at a time from
// the bottom.
typedef struct {
    uint8_t scales[16], low[64];
    uint16_t d, m;
} rig_q2_k;

// d * rig_q3_k_scale(i / 16) * (q - 4). `low` is as in Q2_K, and bit i / 32 of high[i % 32] is the
// third bit of element i.
typedef struct {
    uint8_t high[32], low[64], scales[12];
    uint16_t d;
} rig_q3_k;

// Eight runs of 32 elements: d * scale[run] * q - m * minimum[run]. Runs 2i and 2i + 1 are the low
// and high halves of the bytes from low[32i].
typedef struct {
    uint16_t d, m;
    uint8_t scales[12], low[128];
} rig_q4_k;

typedef struct { // as Q4_K; bit `run` of high[i] is the fifth bit of that run's element i
    uint16_t d, m;
    uint8_t scales[12], high[32], low[128];
} rig_q5_k;

// d * scales[i / 16] * (q - 32). Each 128 elements use 64 bytes of `low` (low halves, then high
// halves) and 32 bytes of `high` (two bits at a time, from the bottom).
typedef struct {
    uint8_t low[128], high[64];
    int8_t scales[16];
    uint16_t d;
} rig_q6_k;

// d * rig_iq4_xs_scale(run) * rig_iq4_levels[q], in eight runs that are each laid out as in Q4_0.
typedef struct {
    uint16_t d, scales_high;
    uint8_t scales_low[4], low[128];
} rig_iq4_xs;

static const int8_t rig_iq4_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                          1,    13,   25,  38,  53,  69,  89,  113};
// Twice the values of a four-bit float, which makes them whole.
static const int8_t rig_fp4_levels[16] = {0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12};

static inline int rig_q3_k_scale(const rig_q3_k *block, int number) {
    int low = block->scales[number % 8] >> (number / 8 * 4) & 15;
    int high = block->scales[8 + number % 4] >> (number / 4 * 2) & 3;
    return (low | high << 4) - 32;
}

static inline int rig_iq4_xs_scale(const rig_iq4_xs *block, int run) {
    int low = block->scales_low[run / 2] >> (run % 2 * 4) & 15;
    return (low | (block->scales_high >> 2 * run & 3) << 4) - 32;
}

// The two smallest are subnormal.
static inline float rig_mxfp4_scale(const rig_mxfp4 *block) {
    uint32_t exponent = block->exponent;
    return rig_bits_float(exponent < 2 ? (exponent + 1) << 21 : (exponent - 1) << 23);
}

#endif
