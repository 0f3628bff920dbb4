// Unpacks quantised weights sixteen at a time, into signed codes.
#ifndef RIG_COMPUTE_KERNELS_UNPACK_H
#define RIG_COMPUTE_KERNELS_UNPACK_H

#include "compute/kernels/quantised.h"

typedef int8_t vb __attribute__((vector_size(16)));
typedef uint8_t vub __attribute__((vector_size(16)));

INLINE vub load_bytes(const void *from) {
    vub bytes;
    memcpy(&bytes, from, sizeof bytes);
    return bytes;
}

INLINE vub nibbles(const void *from, bool wants_high) {
    return wants_high ? load_bytes(from) >> 4 : load_bytes(from) & 15;
}

// Spreads sixteen bits over sixteen bytes, as 0 or 16.
INLINE vub spread_bits(const char *from) {
    typedef uint64_t words __attribute__((vector_size(16)));
    const uint64_t every_byte = 0x0101010101010101U, own_bit = 0x8040201008040201U;
    words copies = {(uint8_t)from[0] * every_byte, (uint8_t)from[1] * every_byte};
    return (vub)((vub)(copies & own_bit) != 0) & 16;
}

INLINE vb look_up(const int8_t table[16], vub codes) {
#if defined(RIG_WITH_AVX2)
    return (vb)_mm_shuffle_epi8((__m128i)load_bytes(table), (__m128i)codes);
#elif defined(RIG_WITH_NEON)
    return vqtbl1q_s8(vld1q_s8(table), codes);
#else
    vb levels = {0};
    for (int i = 0; i < 16; i++)
        levels[i] = table[codes[i]];
    return levels;
#endif
}

// From 64 bytes that hold two bits of each of a group's codes.
INLINE vub two_bits(const uint8_t *bytes, int block, int half) {
    return load_bytes(bytes + (ptrdiff_t)16 * (block / 4 * 2 + half)) >> (uint8_t)(block % 4 * 2) &
           3;
}

// The first (0) or second (1) half of a block.
INLINE vb unpack_codes(rig_type type, const char *group, int block, int half) {
    ptrdiff_t skip = (ptrdiff_t)16 * half;
    vub codes;
    if (type == RIG_TYPE_Q8_0) {
        codes = load_bytes(((const rig_q8_0 *)group)[block].q + skip);
    } else if (type == RIG_TYPE_Q6_K) {
        const rig_q6_k *stored = (const rig_q6_k *)group;
        ptrdiff_t side = block / 4, place = block % 4;
        vub high = two_bits(stored->high, block, half);
        codes = nibbles(stored->low + 64 * side + 32 * (place % 2) + skip, place / 2) | high << 4;
    } else if (type == RIG_TYPE_Q2_K) {
        codes = two_bits(((const rig_q2_k *)group)->low, block, half);
    } else if (type == RIG_TYPE_Q3_K) {
        const rig_q3_k *stored = (const rig_q3_k *)group;
        codes = two_bits(stored->low, block, half) |
                (load_bytes(stored->high + skip) >> (uint8_t)block & 1) << 2;
    } else if (type == RIG_TYPE_IQ4_XS) {
        codes = nibbles(((const rig_iq4_xs *)group)->low + (ptrdiff_t)16 * block, half);
    } else if (is_k_type(type)) {
        codes = nibbles(k_low_bits_of(type, group, block) + skip, block % 2);
        if (type == RIG_TYPE_Q5_K)
            codes |= (load_bytes(((const rig_q5_k *)group)->high + skip) >> (uint8_t)block & 1)
                     << 4;
    } else {
        codes = nibbles(low_bits_of(type, group, block), half);
        if (type == RIG_TYPE_Q5_0 || type == RIG_TYPE_Q5_1)
            codes |= spread_bits(fifth_bits_of(type, group, block) + skip / 8);
    }
    if (type == RIG_TYPE_IQ4_NL || type == RIG_TYPE_IQ4_XS)
        return look_up(rig_iq4_levels, codes);
    return type == RIG_TYPE_MXFP4 ? look_up(rig_fp4_levels, codes)
                                  : (vb)(codes - (uint8_t)zero_code(type));
}

INLINE float unpack_scale(rig_type type, const char *group, int block, int half) {
    if (type == RIG_TYPE_Q2_K) {
        const rig_q2_k *stored = (const rig_q2_k *)group;
        return from_f16(stored->d) * (float)(stored->scales[2 * block + half] & 15);
    }
    if (type == RIG_TYPE_Q3_K) {
        const rig_q3_k *stored = (const rig_q3_k *)group;
        return from_f16(stored->d) * (float)rig_q3_k_scale(stored, 2 * block + half);
    }
    if (type == RIG_TYPE_IQ4_XS) {
        const rig_iq4_xs *stored = (const rig_iq4_xs *)group;
        return from_f16(stored->d) * (float)rig_iq4_xs_scale(stored, block);
    }
    if (type == RIG_TYPE_MXFP4)
        return rig_mxfp4_scale((const rig_mxfp4 *)group + block);
    if (type == RIG_TYPE_Q6_K) {
        const rig_q6_k *stored = (const rig_q6_k *)group;
        return from_f16(stored->d) * (float)stored->scales[2 * block + half];
    }
    if (is_k_type(type))
        return from_f16(((const rig_q4_k *)group)->d) *
               (float)(uint8_t)(k_factors(group, false) >> 8 * block);
    return from_f16(((const rig_q4_0 *)block_start(type, group, block))->d);
}

INLINE float unpack_offset(rig_type type, const char *group, int block, int half) {
    if (!has_offsets(type))
        return 0;
    if (type == RIG_TYPE_Q2_K) {
        const rig_q2_k *stored = (const rig_q2_k *)group;
        return -from_f16(stored->m) * (float)(stored->scales[2 * block + half] >> 4);
    }
    if (is_k_type(type))
        return -from_f16(((const rig_q4_k *)group)->m) *
               (float)(uint8_t)(k_factors(group, true) >> 8 * block);
    return from_f16(((const rig_q4_1 *)block_start(type, group, block))->m);
}

#endif
