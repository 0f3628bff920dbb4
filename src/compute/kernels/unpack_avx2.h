// Unpacks quantised weights a block, or a group's scales, to a vector.
#ifndef RIG_COMPUTE_KERNELS_UNPACK_AVX2_H
#define RIG_COMPUTE_KERNELS_UNPACK_AVX2_H

#include "compute/kernels/quantised.h"

// These types' codes are signed bytes. The others' are left as stored, from 0 up.
INLINE bool has_byte_codes(rig_type type) {
    return type == RIG_TYPE_Q8_0 || type == RIG_TYPE_IQ4_NL;
}

INLINE __m256i load_256(const void *from) {
    return _mm256_loadu_si256((const __m256i *)from);
}

INLINE __m256i load_128_twice(const void *from) {
    return _mm256_broadcastsi128_si256(_mm_loadu_si128((const __m128i *)from));
}

// A float broadcast needs no arithmetic unit.
INLINE __m256i load_32_everywhere(const void *from) {
    float bits;
    memcpy(&bits, from, sizeof bits);
    return (__m256i)_mm256_set1_ps(bits);
}

// The bits of `mask` in each byte, after moving the byte's bits up by `shift` (or down, if < 0).
INLINE __m256i moved_bits(__m256i bytes, int shift, char mask) {
    if (shift != 0)
        bytes = shift > 0 ? _mm256_slli_epi16(bytes, shift) : _mm256_srli_epi16(bytes, -shift);
    return bytes & _mm256_set1_epi8(mask);
}

INLINE __m256i spread_bits(const char *from) {
    const int64_t every_byte = 0x0101010101010101;
    __m256i own_bit = _mm256_set1_epi64x((int64_t)0x8040201008040201U);
    __m256i copies =
        _mm256_shuffle_epi8(load_32_everywhere(from),
                            _mm256_setr_epi64x(0, every_byte, 2 * every_byte, 3 * every_byte));
    return _mm256_cmpeq_epi8(copies & own_bit, own_bit) & _mm256_set1_epi8(16);
}

INLINE __m256i unpack_codes(rig_type type, const char *group, int block) {
    if (type == RIG_TYPE_Q8_0)
        return load_256(((const rig_q8_0 *)group)[block].q);
    if (type == RIG_TYPE_Q6_K) {
        const rig_q6_k *stored = (const rig_q6_k *)group;
        ptrdiff_t side = block / 4;
        int place = block % 4;
        return moved_bits(load_256(stored->low + 64 * side + (place % 2 ? 32 : 0)), place / 2 * -4,
                          15) |
               moved_bits(load_256(stored->high + 32 * side), 4 - 2 * place, 0x30);
    }
    if (is_k_type(type)) {
        __m256i codes = moved_bits(load_256(k_low_bits_of(type, group, block)), block % 2 * -4, 15);
        if (type == RIG_TYPE_Q5_K)
            codes |= moved_bits(load_256(((const rig_q5_k *)group)->high), 4 - block, 16);
        return codes;
    }
    __m256i both = load_128_twice(low_bits_of(type, group, block));
    __m256i codes = moved_bits(_mm256_srlv_epi64(both, _mm256_setr_epi64x(0, 0, 4, 4)), 0, 15);
    if (type == RIG_TYPE_Q5_0 || type == RIG_TYPE_Q5_1)
        codes |= spread_bits(fifth_bits_of(type, group, block));
    return type == RIG_TYPE_IQ4_NL ? _mm256_shuffle_epi8(load_128_twice(rig_iq4_levels), codes)
                                   : codes;
}

// One F16 field of each of the first `n_blocks` blocks, and zeros for the rest.
INLINE vf gather_field(rig_type type, const char *group, int n_blocks, int field) {
    vh halves = {0};
    UNROLLED for (int block = 0; block < GROUP_BLOCKS; block++) if (block < n_blocks)
        halves[block] = ((const uint16_t *)block_start(type, group, block))[field];
    return vf_from_f16(halves);
}

INLINE vf widen_factors(uint64_t bytes) {
    return vf_from_ints((vi)_mm256_cvtepu8_epi32(_mm_cvtsi64_si128((int64_t)bytes)));
}

// For every type but Q6_K.
INLINE vf unpack_scales(rig_type type, const char *group, int n_blocks) {
    if (is_k_type(type))
        return widen_factors(k_factors(group, false)) * from_f16(((const rig_q4_k *)group)->d);
    return gather_field(type, group, n_blocks, 0);
}

// For the types that have them.
INLINE vf unpack_offsets(rig_type type, const char *group, int n_blocks) {
    if (is_k_type(type))
        return widen_factors(k_factors(group, true)) * -from_f16(((const rig_q4_k *)group)->m);
    return gather_field(type, group, n_blocks, 1);
}

// Where the scale of half a block stands among a group's sixteen. Each vector of eight has four
// blocks' first halves and then their second, as a block's own vector has its two halves.
INLINE int half_index(int block, int half) {
    return block / 4 * 8 + half * 4 + block % 4;
}

// Q6_K's scales for blocks 4 * side to 4 * side + 3.
INLINE vf unpack_half_scales(const char *group, int side) {
    const rig_q6_k *stored = (const rig_q6_k *)group;
    __m128i factors =
        _mm_shuffle_epi8(_mm_loadl_epi64((const __m128i *)(stored->scales + (side ? 8 : 0))),
                         _mm_cvtsi64_si128(0x0705030106040200));
    return vf_from_ints((vi)_mm256_cvtepi8_epi32(factors)) * from_f16(stored->d);
}

#endif
