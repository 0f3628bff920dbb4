// What a reader makes of a group of quantised weights, and what readers are written with.
#ifndef RIG_CPU_UKERNELS_X86_UNPACKED_H
#define RIG_CPU_UKERNELS_X86_UNPACKED_H

#include "cpu/ukernels/x86/i8.h"
#include "util/util.h"

// With a check on each access, unrolling every type's kernels takes the compiler minutes.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__)
#undef UNROLLED
#define UNROLLED
#endif

// A weight is scale * (code - unpacked_zero()) + offset. Only the halved types have second halves.
typedef struct unpacked {
    __m256i codes[STEPS]; // in the order that is_by_step() says
    vf scales[2], offsets[2];
    vi factors[2]; // in the K types, each scale is one of these times `unit`
    vf unit;
    // If has_signs(): each code is its size, negated where that byte of `signs` is negative.
    __m256i sizes[STEPS], signs[STEPS];
} unpacked;

// True of the types whose tuned readers find a block's low bits in sixteen bytes.
INLINE bool has_nibble_blocks(rig_type type) {
    return type == RIG_TYPE_Q4_0 || type == RIG_TYPE_Q4_1 || type == RIG_TYPE_Q5_0 ||
           type == RIG_TYPE_Q5_1 || type == RIG_TYPE_IQ4_NL || type == RIG_TYPE_MXFP4;
}

INLINE bool has_two_bit_reader(rig_type type) {
    return type == RIG_TYPE_TQ1_0 || type == RIG_TYPE_TQ2_0 || type == RIG_TYPE_Q2_0 ||
           type == RIG_TYPE_Q1_0;
}

INLINE bool has_grid_reader(rig_type type) {
    return type == RIG_TYPE_IQ1_S || type == RIG_TYPE_IQ1_M || type == RIG_TYPE_IQ2_XXS ||
           type == RIG_TYPE_IQ2_XS || type == RIG_TYPE_IQ2_S || type == RIG_TYPE_IQ3_XXS ||
           type == RIG_TYPE_IQ3_S;
}

INLINE bool has_tuned_reader(rig_type type) {
    return has_nibble_blocks(type) || type == RIG_TYPE_Q8_0 || type == RIG_TYPE_Q2_K ||
           type == RIG_TYPE_Q3_K || type == RIG_TYPE_Q4_K || type == RIG_TYPE_Q5_K ||
           type == RIG_TYPE_Q6_K || type == RIG_TYPE_IQ4_XS || type == RIG_TYPE_NVFP4 ||
           has_two_bit_reader(type) || has_grid_reader(type);
}

INLINE bool is_by_step(rig_type type) {
    return has_nibble_blocks(type) || type == RIG_TYPE_IQ4_XS || type == RIG_TYPE_NVFP4 ||
           has_grid_reader(type) || (has_two_bit_reader(type) && type != RIG_TYPE_TQ1_0);
}

INLINE bool has_table_of_levels(rig_type type) {
    return rig_format_of(type)->levels || rig_format_of(type)->grid.length;
}

INLINE bool has_wide_levels(rig_type type) {
    const rig_format *format = rig_format_of(type);
    if (has_offsets(type))
        return false;
    if (is_halved(type))
        return format->largest_level >= HALF_ZERO && format->zero_code != HALF_ZERO;
    return has_table_of_levels(type) ? format->largest_level >= 16
                                     : format->code_bits > 4 && format->zero_code != 16;
}

// Whether i8.h's sums can hold a format's levels, as bytes or else widened to 16 bits.
INLINE bool suits_i8(rig_type type) {
    return !has_offsets(type) ||
           (!rig_format_of(type)->levels && rig_format_of(type)->zero_code == 0 &&
            largest_level(type) <= (is_halved(type) ? 15 : 31));
}

// Codes that fill a byte stay signed unless VNNI is there to take them, a whole block at a time.
INLINE bool has_signed_codes(rig_type type) {
    return has_wide_levels(type) && (BLOCK_ZERO != 128 || is_halved(type));
}

INLINE bool has_signs(rig_type type) {
    return has_signed_codes(type) && has_grid_reader(type);
}

INLINE int unpacked_zero(rig_type type) {
    if (has_signed_codes(type))
        return 0;
    if (is_halved(type))
        return has_offsets(type) ? 0 : HALF_ZERO;
    if (has_two_bit_reader(type))
        return 1;
    if (has_wide_levels(type) || has_table_of_levels(type))
        return BLOCK_ZERO;
    return has_tuned_reader(type) || has_offsets(type) ? rig_format_of(type)->zero_code
                                                       : BLOCK_ZERO;
}

INLINE __m256i load_halves(const void *low, const void *high) {
    return _mm256_inserti128_si256(_mm256_castsi128_si256(_mm_loadu_si128(low)),
                                   _mm_loadu_si128(high), 1);
}

INLINE __m256i load_128_twice(const void *from) {
    return _mm256_broadcastsi128_si256(_mm_loadu_si128(from));
}

INLINE __m256i masked(__m256i bytes, int mask) {
    return bytes & _mm256_set1_epi8((char)mask);
}

// The bits of `mask` in each byte, after moving the byte's bits up by `shift` (or down, if < 0).
INLINE __m256i moved_bits(__m256i bytes, int shift, int mask) {
    if (shift != 0)
        bytes = shift > 0 ? _mm256_slli_epi16(bytes, shift) : _mm256_srli_epi16(bytes, -shift);
    return masked(bytes, mask);
}

// `value` in the bytes that have their bit of `bits` set.
INLINE __m256i where_set(__m256i bytes, __m256i bits, int value) {
    return masked(_mm256_cmpeq_epi8(bytes & bits, bits), value);
}

// Byte `n` of each lane, in all four of its bytes.
INLINE __m256i byte_everywhere(__m256i lanes, int n) {
    const vu first_bytes = {0, 0x04040404, 0x08080808, 0x0c0c0c0c,
                            0, 0x04040404, 0x08080808, 0x0c0c0c0c};
    return _mm256_shuffle_epi8(lanes, (__m256i)(first_bytes + n * 0x01010101U));
}

// Blocks beyond `last` repeat it, and meet activations that are zero.
INLINE const char *block_or_last(const char *first, int64_t stride, int block, int last) {
    return first + rig_min(block, last) * stride;
}

// From sixteen bytes of each block, where vector i has those of blocks i and i + 4.
INLINE void make_steps(const __m256i blocks[4], __m256i steps[4]) {
    __m256i pairs[4] = {
        _mm256_unpacklo_epi32(blocks[0], blocks[1]), _mm256_unpacklo_epi32(blocks[2], blocks[3]),
        _mm256_unpackhi_epi32(blocks[0], blocks[1]), _mm256_unpackhi_epi32(blocks[2], blocks[3])};
    UNROLLED for (int i = 0; i < 4; i += 2) {
        steps[i] = _mm256_unpacklo_epi64(pairs[i], pairs[i + 1]);
        steps[i + 1] = _mm256_unpackhi_epi64(pairs[i], pairs[i + 1]);
    }
}

// Sixteen bytes of each block, as four steps.
INLINE void gather_steps(const char *first, int64_t stride, int last, __m256i steps[4]) {
    __m256i blocks[4];
    UNROLLED for (int i = 0; i < 4; i++) blocks[i] = load_halves(
        block_or_last(first, stride, i, last), block_or_last(first, stride, i + 4, last));
    make_steps(blocks, steps);
}

// The first (0) or second (1) word of each block, from eight bytes of blocks 0, 1, 4 and 5 and then
// of the rest.
INLINE __m256i word_of_pairs(const __m256i pairs[2], int n) {
    if (n == 0)
        return (__m256i)_mm256_shuffle_ps((vf)pairs[0], (vf)pairs[1], 0x88);
    return (__m256i)_mm256_shuffle_ps((vf)pairs[0], (vf)pairs[1], 0xdd);
}

// Quarter i of vector i.
INLINE __m256i join_quarters(const __m256i each[4]) {
    return _mm256_blend_epi32(_mm256_blend_epi32(each[0], each[1], 0x0c),
                              _mm256_blend_epi32(each[2], each[3], 0xc0), 0xf0);
}

// Lane i of vector i.
INLINE __m256i join_lanes(const __m256i each[LANES]) {
    return _mm256_blend_epi32(_mm256_blend_epi32(_mm256_blend_epi32(each[0], each[1], 0x22),
                                                 _mm256_blend_epi32(each[2], each[3], 0x88), 0xcc),
                              _mm256_blend_epi32(_mm256_blend_epi32(each[4], each[5], 0x22),
                                                 _mm256_blend_epi32(each[6], each[7], 0x88), 0xcc),
                              0xf0);
}

// Four bytes of each block.
INLINE __m256i gather_words(const char *first, int64_t stride, int last) {
    __m256i each[GROUP_BLOCKS];
    UNROLLED for (int block = 0; block < GROUP_BLOCKS; block++) each[block] =
        load_32_everywhere(block_or_last(first, stride, block, last));
    return join_lanes(each);
}

INLINE vf gather_halves(const char *first, int64_t stride, int last) {
    if (stride == 18 && last == GROUP_BLOCKS - 1) { // then half i is word i of the i-th 16 bytes
        __m256i low = _mm256_blend_epi32(load_256(first), load_256(first + 32), 0x22);
        __m256i both = _mm256_blend_epi32(
            low, _mm256_blend_epi32(load_256(first + 64), load_256(first + 96), 0x88), 0xcc);
        return _mm256_cvtph_ps(
            _mm_blend_epi16(_mm256_castsi256_si128(both), _mm256_extracti128_si256(both, 1), 0xaa));
    }
    vh halves = {0};
    UNROLLED for (int block = 0; block < GROUP_BLOCKS; block++) if (block <= last) halves[block] =
        *(const uint16_t *)(first + block * stride);
    return vf_from_f16(halves);
}

INLINE vf half_everywhere(const uint16_t *half) {
    return _mm256_cvtph_ps(_mm_set1_epi16((short)*half));
}

INLINE void set_factors(int half, vi factors, const uint16_t *unit, unpacked *out) {
    out->factors[half] = factors;
    out->unit = half_everywhere(unit);
    out->scales[half] = vf_from_ints(factors) * out->unit;
}

#endif
