// Readers for the types of one or two bits that have no factors. Each code is its level plus 1.
#ifndef RIG_CPU_UKERNELS_X86_UNPACK_NARROW_H
#define RIG_CPU_UKERNELS_X86_UNPACK_NARROW_H

#include "cpu/ukernels/x86/unpacked.h"

INLINE void unpack_q1_0(const rig_q1_0 *stored, int last, unpacked *out) {
    const rig_q1_0 *second = stored + last / 4;
    __m256i bits = load_halves(stored->bits, second->bits);
    __m256i nibbles[2] = {bits, _mm256_srli_epi16(bits, 4)};
    UNROLLED for (int step = 0; step < STEPS; step++) out->codes[step] =
        _mm256_sign_epi8(_mm256_set1_epi8(2), byte_everywhere(nibbles[step % 2], step / 2) &
                                                  _mm256_set1_epi32(0x08040201));
    out->scales[0] =
        _mm256_blend_ps(half_everywhere(&stored->d), half_everywhere(&second->d), 0xf0);
}

INLINE void unpack_q2_0(const rig_q2_0 *stored, int last, unpacked *out) {
    const rig_q2_0 *blocks[4];
    __m256i each[4];
    UNROLLED for (int i = 0; i < 4; i++) {
        blocks[i] = stored + rig_min(i, last / 2);
        each[i] = _mm256_set1_epi16((short)blocks[i]->d);
    }
    __m256i pairs[2] = {load_halves(blocks[0]->codes, blocks[2]->codes),
                        load_halves(blocks[1]->codes, blocks[3]->codes)};
    // A step's byte goes twice into its lane, and so does its high nibble. Of each two copies, the
    // second keeps the second code, which a table then moves down.
    const vu copies = {0x02020000, 0x06060404, 0x0a0a0808, 0x0e0e0c0c,
                       0x02020000, 0x06060404, 0x0a0a0808, 0x0e0e0c0c};
    const vu moved_down = {0x03020100, 1, 2, 3, 0x03020100, 1, 2, 3};
    UNROLLED for (int step = 0; step < STEPS; step++) {
        __m256i word = word_of_pairs(pairs, step / 4);
        __m256i both = step % 4 < 2 ? _mm256_blend_epi16(word, _mm256_slli_epi32(word, 12), 0xaa)
                                    : _mm256_blend_epi16(_mm256_srli_epi32(word, 16),
                                                         _mm256_srli_epi32(word, 4), 0xaa);
        both = _mm256_shuffle_epi8(both, (__m256i)(copies + step % 2 * 0x01010101U));
        out->codes[step] =
            _mm256_shuffle_epi8((__m256i)moved_down, both & _mm256_set1_epi16(0x0c03));
    }
    out->scales[0] = _mm256_cvtph_ps(_mm256_castsi256_si128(_mm256_blend_epi32(
        _mm256_blend_epi32(each[0], each[1], 2), _mm256_blend_epi32(each[2], each[3], 8), 12)));
}

INLINE __m256i tripled(__m256i bytes) {
    return _mm256_add_epi8(_mm256_add_epi8(bytes, bytes), bytes);
}

// By block. Fractions are held less 128, for signed comparisons, and tripling keeps them so.
INLINE void unpack_tq1_0(const rig_tq1_0 *stored, unpacked *out) {
    const __m256i top_bits = _mm256_set1_epi8(-128);
    __m256i fractions[GROUP_BLOCKS] = {load_256(stored->first) ^ top_bits};
    UNROLLED for (int block = 1; block < 5; block++) fractions[block] =
        tripled(fractions[block - 1]);

    // The rest have a different power of 3 in each half, or in each four bytes.
    __m256i second = load_128_twice(stored->second) ^ top_bits;
    fractions[5] = _mm256_blend_epi32(second, tripled(second), 0xf0);
    fractions[6] = tripled(tripled(fractions[5]));
    __m256i rest =
        _mm256_blend_epi32(fractions[6], load_32_everywhere(stored->last) ^ top_bits, 0xf0);
    const vu powers = (vu){9, 9, 9, 9, 1, 3, 9, 27} * 0x10001;
    __m256i odd_bytes = _mm256_set1_epi16(-256);
    fractions[7] = _mm256_andnot_si256(odd_bytes, _mm256_mullo_epi16(rest, (__m256i)powers)) |
                   _mm256_mullo_epi16(rest & odd_bytes, (__m256i)powers);

    UNROLLED for (int block = 0; block < GROUP_BLOCKS; block++) out->codes[block] = _mm256_abs_epi8(
        _mm256_add_epi8(_mm256_cmpgt_epi8(fractions[block], _mm256_set1_epi8(85 - 128)),
                        _mm256_cmpgt_epi8(fractions[block], _mm256_set1_epi8(170 - 128))));
    out->scales[0] = half_everywhere(&stored->d);
}

INLINE void unpack_tq2_0(const rig_tq2_0 *stored, unpacked *out) {
    UNROLLED for (int64_t half = 0; half < 2; half++) {
        __m256i words = load_halves(stored->codes + 16 * half, stored->codes + 32 + 16 * half);
        __m256i each[4] = {_mm256_shuffle_epi32(words, 0x00), _mm256_shuffle_epi32(words, 0x55),
                           _mm256_shuffle_epi32(words, 0xaa), _mm256_shuffle_epi32(words, 0xff)};
        UNROLLED for (int i = 0; i < 4; i++) out->codes[4 * half + i] =
            masked((__m256i)((vu)each[i] >> (vu){0, 2, 4, 6, 0, 2, 4, 6}), 3);
    }
    out->scales[0] = half_everywhere(&stored->d);
}

INLINE void unpack_narrow(rig_type type, const void *group, int last, unpacked *out) {
    if (type == RIG_TYPE_Q1_0)
        unpack_q1_0(group, last, out);
    else if (type == RIG_TYPE_Q2_0)
        unpack_q2_0(group, last, out);
    else if (type == RIG_TYPE_TQ1_0)
        unpack_tq1_0(group, out);
    else
        unpack_tq2_0(group, out);
}

#endif
