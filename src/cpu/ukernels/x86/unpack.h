// Unpacks a group of quantised weights: any format through its own unpacker, and the common ones
// with readers tuned for them.
#ifndef RIG_CPU_UKERNELS_X86_UNPACK_H
#define RIG_CPU_UKERNELS_X86_UNPACK_H

#include "cpu/ukernels/x86/unpack_grid.h"
#include "cpu/ukernels/x86/unpack_narrow.h"

// For the types whose blocks keep element i + 16 above element i.
INLINE void unpack_nibbles(rig_type type, const char *first, int64_t stride, int last,
                           unpacked *out) {
    __m256i both[4];
    gather_steps(first, stride, last, both);
    UNROLLED for (int step = 0; step < STEPS; step++) out->codes[step] =
        moved_bits(both[step % 4], step / 4 * -4, 15);
    if (!rig_format_of(type)->levels)
        return;
    __m256i levels = _mm256_add_epi8(load_128_twice(rig_format_of(type)->levels),
                                     _mm256_set1_epi8((char)unpacked_zero(type)));
    UNROLLED for (int step = 0; step < STEPS; step++) out->codes[step] =
        _mm256_shuffle_epi8(levels, out->codes[step]);
}

INLINE void add_fifth_bits(__m256i words, unpacked *out) {
    UNROLLED for (int step = 0; step < STEPS; step++) {
        __m256i copies = byte_everywhere(words, step / 2);
        out->codes[step] |=
            where_set(copies, _mm256_set1_epi32((int)(0x08040201U << step % 2 * 4)), 16);
    }
}

// The types whose blocks are stored one after another.
INLINE void unpack_blocks(rig_type type, const char *group, int last, unpacked *out) {
    int64_t stride = group_bytes(type) / GROUP_BLOCKS;
    if (type == RIG_TYPE_Q8_0) {
        const char *codes = group + offsetof(rig_q8_0, codes);
        UNROLLED for (int block = 0; block < GROUP_BLOCKS; block++) if (block <= last)
            out->codes[block] =
            load_256(codes + block * stride) ^ _mm256_set1_epi8((char)unpacked_zero(type));
    } else {
        unpack_nibbles(type, low_bits_of(type, group, 0), stride, last, out);
    }
    if (type == RIG_TYPE_Q5_0 || type == RIG_TYPE_Q5_1)
        add_fifth_bits(gather_words(fifth_bits_of(type, group, 0), stride, last), out);

    if (type == RIG_TYPE_MXFP4) { // the two scales that are subnormal come out as zero
        __m256i exponents = gather_words(group, stride, last) & _mm256_set1_epi32(255);
        out->scales[0] =
            (vf)_mm256_slli_epi32(_mm256_subs_epu16(exponents, _mm256_set1_epi32(1)), 23);
    } else {
        out->scales[0] = gather_halves(group, stride, last);
    }
    if (has_offsets(type))
        out->offsets[0] = gather_halves(group + offsetof(rig_q4_1, m), stride, last);
}

// Byte i of `high` has a bit for element i of each block.
INLINE void add_high_bits(const uint8_t *high, int bit, unpacked *out) {
    UNROLLED for (int block = 0; block < GROUP_BLOCKS; block++) out->codes[block] |=
        moved_bits(load_256(high), bit - block, 1 << bit);
}

INLINE void unpack_q4_k(rig_type type, const char *group, unpacked *out) {
    UNROLLED for (int block = 0; block < GROUP_BLOCKS; block++) out->codes[block] =
        moved_bits(load_256(k_low_bits_of(type, group, block)), block % 2 * -4, 15);
    if (type == RIG_TYPE_Q5_K)
        add_high_bits(((const rig_q5_k *)group)->high, 4, out);

    // Each lane gets a byte of its scale and of its minimum. The last four keep only two bits
    // there, and share a third byte for the rest.
    const rig_q4_k *stored = (const rig_q4_k *)group;
    const vu place = {0, 1, 2, 3, 0, 1, 2, 3}, is_later = {0, 0, 0, 0, ~0U, ~0U, ~0U, ~0U};
    __m256i bytes = load_128_twice(stored);
    vu own = (vu)_mm256_shuffle_epi8(bytes, (__m256i)(0x80088004 + place * 0x10001));
    vu shared = (vu)_mm256_shuffle_epi8(bytes, (__m256i)((0x8080800c + place) | ~is_later));
    own = own >> (is_later & 2) & (0x3f003f ^ (is_later & 0x0f000f));
    set_factors(0, (vi)((own & 63) | (shared & 15)), &stored->d, out);
    out->offsets[0] = vf_from_ints((vi)(own >> 16 | shared >> 4)) * -half_everywhere(&stored->m);
}

// Sixteen bytes, one for each half of a block, as the low and the high bytes of eight lanes.
INLINE __m256i pair_of_each_block(__m128i bytes) {
    return _mm256_cvtepu16_epi32(bytes);
}

INLINE void unpack_q6_k(const rig_q6_k *stored, unpacked *out) {
    UNROLLED for (int block = 0; block < GROUP_BLOCKS; block++) {
        int64_t side = block / 4;
        int place = block % 4;
        out->codes[block] = moved_bits(load_256(stored->low + 64 * side + (place % 2 ? 32 : 0)),
                                       place / 2 * -4, 15) |
                            moved_bits(load_256(stored->high + 32 * side), 4 - 2 * place, 0x30);
    }
    vu factors = (vu)pair_of_each_block(_mm_loadu_si128((const void *)stored->scales));
    set_factors(0, (vi)(factors << 24) >> 24, &stored->d, out);
    set_factors(1, (vi)(factors << 16) >> 24, &stored->d, out);
}

INLINE void unpack_two_bits(const uint8_t *low, unpacked *out) {
    UNROLLED for (int block = 0; block < GROUP_BLOCKS; block++) out->codes[block] =
        moved_bits(load_256(low + (block < 4 ? 0 : 32)), block % 4 * -2, 3);
}

INLINE void unpack_q2_k(const rig_q2_k *stored, unpacked *out) {
    unpack_two_bits(stored->low, out);
    vi factors = (vi)pair_of_each_block(_mm_loadu_si128((const void *)stored->scales));
    UNROLLED for (int half = 0; half < 2; half++) {
        set_factors(half, factors >> 8 * half & 15, &stored->d, out);
        out->offsets[half] =
            vf_from_ints(factors >> (8 * half + 4) & 15) * -half_everywhere(&stored->m);
    }
}

INLINE void unpack_q3_k(const rig_q3_k *stored, unpacked *out) {
    unpack_two_bits(stored->low, out);
    add_high_bits(stored->high, 2, out);
    UNROLLED for (int block = 0; block < GROUP_BLOCKS; block++) out->codes[block] =
        _mm256_add_epi8(out->codes[block], _mm256_set1_epi8(HALF_ZERO - 4));
    // Each lane gets the two bytes with its scales' low bits, and then the two with their high.
    __m256i bytes = load_128_twice(stored->scales - 2); // the block ends 14 bytes after these
    vu low = (vu)_mm256_shuffle_epi8(
        bytes, (__m256i)(vu){0x0302, 0x0504, 0x0706, 0x0908, 0x0302, 0x0504, 0x0706, 0x0908});
    vu high = (vu)_mm256_shuffle_epi8(
        bytes, (__m256i)(vu){0x0b0a, 0x0d0c, 0x0b0a, 0x0d0c, 0x0b0a, 0x0d0c, 0x0b0a, 0x0d0c});
    vi factors = (vi)((low >> (vu){0, 0, 0, 0, 4, 4, 4, 4} & 0x0f0f) |
                      (high >> (vu){0, 0, 2, 2, 4, 4, 6, 6} & 0x0303) << 4);
    set_factors(0, (factors & 63) - 32, &stored->d, out);
    set_factors(1, (factors >> 8) - 32, &stored->d, out);
}

INLINE void unpack_iq4_xs(const rig_iq4_xs *stored, unpacked *out) {
    unpack_nibbles(RIG_TYPE_IQ4_XS, (const char *)stored->low, BLOCK / 2, GROUP_BLOCKS - 1, out);
    const vu block = {0, 1, 2, 3, 4, 5, 6, 7};
    vu low = (vu)load_32_everywhere(stored->scales_low) >> 4 * block & 15;
    vu high = (vu)load_32_everywhere(stored) >> (12 + 2 * block) & 0x30; // they follow d
    set_factors(0, (vi)(low | high) - 32, &stored->d, out);
}

INLINE void unpack_nvfp4(const rig_nvfp4 *stored, int last, unpacked *out) {
    __m256i blocks[4], both[4];
    __m256i each[4];
    UNROLLED for (int64_t i = 0; i < 4; i++) {
        blocks[i] = load_halves(stored[rig_min(i, last) / 2].low[i % 2 * 2],
                                stored[rig_min(i + 4, last) / 2].low[i % 2 * 2]);
        each[i] = load_32_everywhere(stored[rig_min(i, last / 2)].scales);
    }
    make_steps(blocks, both);
    __m256i levels = _mm256_add_epi8(load_128_twice(rig_fp4_levels), _mm256_set1_epi8(HALF_ZERO));
    UNROLLED for (int step = 0; step < STEPS; step++) out->codes[step] = _mm256_shuffle_epi8(
        levels, moved_bits(both[step / 4 * 2 + step % 2], step / 2 % 2 * -4, 15));

    // As rig_scale_half(), for the first half of each block and then for the second.
    __m256i scales = join_quarters(each);
    scales = masked(_mm256_andnot_si256(_mm256_cmpeq_epi8(scales, _mm256_set1_epi8(0x7f)), scales),
                    0x7f);
    const vu order = {0x80028000, 0x800a8008, 0x80038001, 0x800b8009,
                      0x80028000, 0x800a8008, 0x80038001, 0x800b8009};
    __m256i halves = _mm256_permute4x64_epi64(
        _mm256_slli_epi16(_mm256_shuffle_epi8(scales, (__m256i)order), 7), 0xd8);
    out->scales[0] = _mm256_cvtph_ps(_mm256_castsi256_si128(halves)) * (RIG_E4M3_OVER_F16 / 2);
    out->scales[1] = _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1)) * (RIG_E4M3_OVER_F16 / 2);
}

INLINE void unpack_any(rig_type type, const char *group, int n_blocks, unpacked *out) {
    const rig_format *format = rig_format_of(type);
    UNROLLED for (int block = 0; block < GROUP_BLOCKS; block++) {
        if (block >= n_blocks)
            break;
        rig_u8x16 halves[2];
        UNROLLED for (int half = 0; half < 2; half++) halves[half] =
            (rig_u8x16)unpack_levels(type, group, block, half) + (uint8_t)unpacked_zero(type);
        out->codes[block] = _mm256_set_m128i((__m128i)halves[1], (__m128i)halves[0]);
        UNROLLED for (int half = 0; half <= is_halved(type); half++) {
            out->scales[half][block] = unpack_scale(type, group, block, half);
            out->offsets[half][block] = unpack_offset(type, group, block, half);
            out->factors[half][block] = unpack_half(type, group, block, half).factor;
        }
    }
    if (format->factor_length)
        out->unit = vf_all(unpack_unit(type, group, 0, 0));
}

INLINE unpacked unpack(rig_type type, const char *group, int n_blocks) {
    unpacked out = {0};
    if (type == RIG_TYPE_Q2_K)
        unpack_q2_k((const void *)group, &out);
    else if (type == RIG_TYPE_Q3_K)
        unpack_q3_k((const void *)group, &out);
    else if (type == RIG_TYPE_Q4_K || type == RIG_TYPE_Q5_K)
        unpack_q4_k(type, group, &out);
    else if (type == RIG_TYPE_Q6_K)
        unpack_q6_k((const void *)group, &out);
    else if (type == RIG_TYPE_IQ4_XS)
        unpack_iq4_xs((const void *)group, &out);
    else if (type == RIG_TYPE_Q8_0 || has_nibble_blocks(type))
        unpack_blocks(type, group, n_blocks - 1, &out);
    else if (type == RIG_TYPE_NVFP4)
        unpack_nvfp4((const void *)group, n_blocks - 1, &out);
    else if (has_two_bit_reader(type))
        unpack_narrow(type, group, n_blocks - 1, &out);
    else if (has_grid_reader(type))
        unpack_grid(type, group, &out);
    else
        unpack_any(type, group, n_blocks, &out);
    return out;
}

#endif
