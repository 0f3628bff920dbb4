// What the integer kernels know about each quantised type, whatever the instruction set.
//
// Every type is seen the same way. A group of 256 weights is eight blocks of 32, and a weight is
// scale * code + offset, where the scale belongs to its block (or in some types to half of it).
#ifndef RIG_COMPUTE_KERNELS_QUANTISED_H
#define RIG_COMPUTE_KERNELS_QUANTISED_H

#include "base/blocks.h"
#include "compute/kernels/simd.h"

#include <stdalign.h>

enum { BLOCK = 32, GROUP_BLOCKS = RIG_GROUP / BLOCK };

#define EACH_QUANTISED_TYPE(DEFINE)                                                                \
    DEFINE(Q8_0)                                                                                   \
    DEFINE(Q4_0)                                                                                   \
    DEFINE(Q4_1)                                                                                   \
    DEFINE(Q5_0)                                                                                   \
    DEFINE(Q5_1)                                                                                   \
    DEFINE(Q4_K)                                                                                   \
    DEFINE(Q5_K)                                                                                   \
    DEFINE(Q6_K)                                                                                   \
    DEFINE(IQ4_NL)                                                                                 \
    DEFINE(Q2_K)                                                                                   \
    DEFINE(Q3_K)                                                                                   \
    DEFINE(IQ4_XS)                                                                                 \
    DEFINE(MXFP4)

// Activations rounded to -127..127, with a scale for each block as in Q8_0. Blocks beyond the end
// of a row are all zero.
typedef struct quantised_group {
    alignas(32) int8_t codes[GROUP_BLOCKS][BLOCK];
    float scale[GROUP_BLOCKS];
    float sum[GROUP_BLOCKS]; // of the rounded values, for the weights' offsets to multiply
    float first_half_sum[GROUP_BLOCKS];
#if defined(RIG_WITH_NEON)
    int32_t code_sum[GROUP_BLOCKS];
#endif
} quantised_group;

// True if each half of a block has its own scale, and its own offset if there are any.
INLINE bool is_halved(rig_type type) {
    return type == RIG_TYPE_Q2_K || type == RIG_TYPE_Q3_K || type == RIG_TYPE_Q6_K;
}

// True if a whole group is stored as one piece.
INLINE bool is_k_type(rig_type type) {
    return is_halved(type) || type == RIG_TYPE_Q4_K || type == RIG_TYPE_Q5_K ||
           type == RIG_TYPE_IQ4_XS;
}

// True if a block stores an offset, rather than having its codes centred on zero.
INLINE bool has_offsets(rig_type type) {
    return type == RIG_TYPE_Q4_1 || type == RIG_TYPE_Q5_1 || type == RIG_TYPE_Q4_K ||
           type == RIG_TYPE_Q5_K || type == RIG_TYPE_Q2_K;
}

// The stored code that means zero.
INLINE int zero_code(rig_type type) {
    return 4 * (type == RIG_TYPE_Q3_K) + 8 * (type == RIG_TYPE_Q4_0) +
           16 * (type == RIG_TYPE_Q5_0) + 32 * (type == RIG_TYPE_Q6_K);
}

INLINE int64_t group_bytes(rig_type type) {
    switch (type) {
    case RIG_TYPE_Q8_0:
        return GROUP_BLOCKS * sizeof(rig_q8_0);
    case RIG_TYPE_Q4_1:
        return GROUP_BLOCKS * sizeof(rig_q4_1);
    case RIG_TYPE_Q5_0:
        return GROUP_BLOCKS * sizeof(rig_q5_0);
    case RIG_TYPE_Q5_1:
        return GROUP_BLOCKS * sizeof(rig_q5_1);
    case RIG_TYPE_Q5_K:
        return sizeof(rig_q5_k);
    case RIG_TYPE_Q6_K:
        return sizeof(rig_q6_k);
    case RIG_TYPE_Q2_K:
        return sizeof(rig_q2_k);
    case RIG_TYPE_Q3_K:
        return sizeof(rig_q3_k);
    case RIG_TYPE_IQ4_XS:
        return sizeof(rig_iq4_xs);
    case RIG_TYPE_MXFP4:
        return GROUP_BLOCKS * sizeof(rig_mxfp4);
    default: // Q4_0, IQ4_NL and Q4_K happen to agree
        return sizeof(rig_q4_k);
    }
}

// For the types whose blocks are stored one after another: each ends with its low bits, has any
// fifth bits just before those, and starts with its scale and then any offset.
INLINE const char *block_start(rig_type type, const char *group, int block) {
    return group + block * (group_bytes(type) / GROUP_BLOCKS);
}

INLINE const char *low_bits_of(rig_type type, const char *group, int block) {
    return block_start(type, group, block + 1) - BLOCK / 2;
}

INLINE const char *fifth_bits_of(rig_type type, const char *group, int block) {
    return low_bits_of(type, group, block) - BLOCK / 8;
}

INLINE const char *k_low_bits_of(rig_type type, const char *group, int block) {
    return group + group_bytes(type) - RIG_GROUP / 2 + (ptrdiff_t)(block / 2) * BLOCK;
}

// Q4_K's and Q5_K's eight 6-bit scales, or minimums, one to a byte.
INLINE uint64_t k_factors(const char *group, bool wants_minimums) {
    uint32_t words[3];
    memcpy(words, ((const rig_q4_k *)group)->scales, sizeof words);
    uint32_t own = words[wants_minimums], shared = words[2] >> (wants_minimums ? 4 : 0);
    uint32_t later = (shared & 0x0f0f0f0fU) | (own >> 2 & 0x30303030U);
    return (uint64_t)later << 32 | (own & 0x3f3f3f3fU);
}

INLINE void prefetch_group(rig_type type, const char *group) {
    UNROLLED for (int offset = 0; offset < group_bytes(type); offset += 64)
        __builtin_prefetch(group + PREFETCH_DISTANCE + offset);
}

#endif
