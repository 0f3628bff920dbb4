// GGUF's quantised blocks. Fields named d and m are F16; q is an element's integer code.
//
// In the types of 32 elements, byte i of `low` holds element i in its low four bits and element
// i + 16 in its high four, and bit i of `high` is the fifth bit of element i.
#ifndef RIG_BASE_BLOCKS_H
#define RIG_BASE_BLOCKS_H

#include <stdint.h>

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

static const int8_t rig_iq4_levels[16] = {-127, -104, -83, -65, -49, -35, -22, -10,
                                          1,    13,   25,  38,  53,  69,  89,  113};

#endif
