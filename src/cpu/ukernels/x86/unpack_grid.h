// Readers for the grid types. Each gathers its type's fields with vectors, and all then look up
// their points in the same way.
#ifndef RIG_CPU_UKERNELS_X86_UNPACK_GRID_H
#define RIG_CPU_UKERNELS_X86_UNPACK_GRID_H

#include "cpu/ukernels/x86/unpacked.h"

typedef struct grid_fields {
    // Indices of eight bits are read where they are, `stride` bytes from one block's to the next's.
    const uint8_t *bytes;
    int64_t stride;
    __m256i signs; // a byte for each eight weights
    vu odd[2];     // a factor is twice this, and 1
} grid_fields;

// Longer indices, 32 at a time, in the order that interleaving leaves: 0-7, 16-23, 8-15 and 24-31.
typedef union long_indices {
    __m256i vectors[4];
    uint16_t each[64];
} long_indices;

INLINE void join_indices(const uint8_t *low, __m256i high, __m256i out[2]) {
    out[0] = _mm256_unpacklo_epi8(load_256(low), high);
    out[1] = _mm256_unpackhi_epi8(load_256(low), high);
}

// The eighth bit of each byte, which must be clear, becomes the parity of the rest.
INLINE __m256i with_parity(__m256i bytes) {
    const vu of_nibbles = {0x00808000, 0x80000080, 0x80000080, 0x00808000,
                           0x00808000, 0x80000080, 0x80000080, 0x00808000};
    return bytes | _mm256_shuffle_epi8((__m256i)of_nibbles,
                                       masked(bytes ^ _mm256_srli_epi16(bytes, 4), 15));
}

// As rig_signs_and_factor().
INLINE void take_signs_and_factors(vu words, grid_fields *out) {
    vu pairs = (vu)_mm256_blend_epi16((__m256i)words, (__m256i)(words << 2), 0xaa);
    out->signs = with_parity((__m256i)((pairs & 0x007f007f) | (pairs << 1 & 0x7f007f00)));
    out->odd[0] = words >> 28;
}

INLINE vu byte_of_each_block(const uint8_t *bytes) {
    return (vu)_mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)bytes));
}

INLINE void take_nibble_factors(const uint8_t *scales, grid_fields *out) {
    out->odd[0] = byte_of_each_block(scales) & 15;
    out->odd[1] = byte_of_each_block(scales) >> 4;
}

INLINE void read_iq1_s(const rig_iq1_s *stored, grid_fields *out, long_indices *indices) {
    vu fields = (vu)_mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)stored->fields));
    vu pairs = (vu)_mm256_blend_epi16((__m256i)fields, (__m256i)(fields << 10), 0xaa);
    join_indices(stored->low, (__m256i)((pairs & 0x00070007) | (pairs << 5 & 0x07000700)),
                 indices->vectors);
    out->signs = (__m256i)((vi)fields > 0x7fff);
    out->odd[0] = fields >> 12 & 7;
}

INLINE void read_iq1_m(const rig_iq1_m *stored, grid_fields *out, long_indices *indices) {
    __m256i pairs = _mm256_cvtepu8_epi16(_mm_loadu_si128((const void *)stored->high));
    __m256i nibbles = pairs | _mm256_slli_epi16(pairs, 4);
    join_indices(stored->low, masked(nibbles, 7), indices->vectors);
    out->signs = _mm256_cmpeq_epi8(masked(nibbles, 8), _mm256_set1_epi8(8));
    const vu own_word = {0x0100, 0x0100, 0x0302, 0x0302, 0x0504, 0x0504, 0x0706, 0x0706};
    vu scales = (vu)_mm256_shuffle_epi8(load_64_everywhere(stored->scales), (__m256i)own_word) >>
                (vu){0, 6, 0, 6, 0, 6, 0, 6};
    out->odd[0] = scales & 7;
    out->odd[1] = scales >> 3 & 7;
}

INLINE void read_iq2_xxs(const rig_iq2_xxs *stored, grid_fields *out) {
    __m256i pairs[2] = {load_halves(&stored->runs[0], &stored->runs[4]),
                        load_halves(&stored->runs[2], &stored->runs[6])};
    take_signs_and_factors((vu)word_of_pairs(pairs, 1), out);
    out->bytes = (const uint8_t *)stored->runs;
    out->stride = sizeof stored->runs[0];
}

INLINE void read_iq2_xs(const rig_iq2_xs *stored, grid_fields *out, long_indices *indices) {
    __m256i signs[2];
    UNROLLED for (int64_t i = 0; i < 2; i++) {
        __m256i fields = load_halves(&stored->fields[8 * i], &stored->fields[8 * i + 16]);
        indices->vectors[i] = fields & _mm256_set1_epi16(511);
        signs[i] = _mm256_srli_epi16(fields, 9);
    }
    out->signs = with_parity(_mm256_packus_epi16(signs[0], signs[1]));
    take_nibble_factors(stored->scales, out);
}

INLINE void read_iq2_s(const rig_iq2_s *stored, grid_fields *out, long_indices *indices) {
    vu high = byte_of_each_block(stored->high);
    high |= high << 12;
    join_indices(stored->low, masked((__m256i)(high | high << 6), 3), indices->vectors);
    out->signs = load_256(stored->signs);
    take_nibble_factors(stored->scales, out);
}

INLINE void read_iq3_xxs(const rig_iq3_xxs *stored, grid_fields *out) {
    take_signs_and_factors((vu)load_256(stored->signs_and_factor), out);
    out->bytes = stored->indices;
    out->stride = BLOCK / 4;
}

INLINE void read_iq3_s(const rig_iq3_s *stored, grid_fields *out, long_indices *indices) {
    const vu own_byte = (vu){0, 0, 1, 1, 2, 2, 3, 3} * 0x01010101;
    UNROLLED for (int64_t i = 0; i < 2; i++) {
        __m256i copies =
            _mm256_shuffle_epi8(load_32_everywhere(stored->high + 4 * i), (__m256i)own_byte);
        join_indices(stored->low + 32 * i,
                     where_set(copies, _mm256_set1_epi64x((long long)0x8040201008040201U), 1),
                     &indices->vectors[2 * i]);
    }
    out->signs = load_256(stored->signs);
    out->odd[0] = (vu)load_32_everywhere(stored->scales) >> (vu){0, 4, 8, 12, 16, 20, 24, 28} & 15;
}

// Point number `n` of a block.
INLINE const int8_t *point_of(const rig_grid *grid, const grid_fields *fields,
                              const long_indices *indices, int block, int n) {
    if (grid->index_bits == 8)
        return grid->points + (ptrdiff_t)fields->bytes[block * fields->stride + n] * grid->length;
    n += block * BLOCK / grid->length;
    return grid->points +
           (ptrdiff_t)indices->each[(n & ~24) | (n & 8) << 1 | (n & 16) >> 1] * grid->length;
}

// Steps 2 * octet and the next. Broadcasts and blends leave the shuffle unit free.
INLINE void look_up_octets(const rig_grid *grid, const grid_fields *fields,
                           const long_indices *indices, int octet, __m256i out[2]) {
    __m256i each[GROUP_BLOCKS], pairs[2];
    UNROLLED for (int i = 0; i < 2; i++) {
        if (grid->length == 4) {
            UNROLLED for (int block = 0; block < GROUP_BLOCKS; block++) each[block] =
                load_32_everywhere(point_of(grid, fields, indices, block, 2 * octet + i));
            out[i] = join_lanes(each);
        } else {
            UNROLLED for (int q = 0; q < 4; q++) each[q] = load_64_everywhere(
                point_of(grid, fields, indices, 2 * i + q / 2 * 4 + q % 2, octet));
            pairs[i] = join_quarters(each);
        }
    }
    UNROLLED for (int i = 0; i < 2; i++) if (grid->length == 8) out[i] = word_of_pairs(pairs, i);
}

// For a grid with one sign bit, whose bytes of `signs` are all ones or all zeros.
INLINE void lower_points(rig_type type, __m256i signs, int step, unpacked *out) {
    __m256i shifts =
        _mm256_add_epi8(_mm256_add_epi8(signs, signs), _mm256_set1_epi8((char)unpacked_zero(type)));
    out->codes[step] = _mm256_add_epi8(
        out->sizes[step], type == RIG_TYPE_IQ1_S ? shifts : byte_everywhere(shifts, step / 2));
}

// A clear bit becomes 1 or more, and a set one -1, as the sign instruction needs.
INLINE void sign_points(rig_type type, __m256i signs, int step, unpacked *out) {
    __m256i nibbles = step % 2 ? _mm256_srli_epi16(signs, 3) : _mm256_add_epi8(signs, signs);
    __m256i clear =
        _mm256_andnot_si256(byte_everywhere(nibbles, step / 2), _mm256_set1_epi32(0x10080402));
    out->signs[step] = _mm256_add_epi8(clear, _mm256_set1_epi8(-1));
    out->codes[step] = _mm256_add_epi8(_mm256_sign_epi8(out->sizes[step], out->signs[step]),
                                       _mm256_set1_epi8((char)unpacked_zero(type)));
}

INLINE void unpack_grid(rig_type type, const void *group, unpacked *out) {
    const rig_format *format = rig_format_of(type);
    grid_fields fields = {0};
    long_indices indices;
    if (type == RIG_TYPE_IQ1_S)
        read_iq1_s(group, &fields, &indices);
    else if (type == RIG_TYPE_IQ1_M)
        read_iq1_m(group, &fields, &indices);
    else if (type == RIG_TYPE_IQ2_XXS)
        read_iq2_xxs(group, &fields);
    else if (type == RIG_TYPE_IQ2_XS)
        read_iq2_xs(group, &fields, &indices);
    else if (type == RIG_TYPE_IQ2_S)
        read_iq2_s(group, &fields, &indices);
    else if (type == RIG_TYPE_IQ3_XXS)
        read_iq3_xxs(group, &fields);
    else
        read_iq3_s(group, &fields, &indices);
    if (format->grid.index_bits > 8) // loading each is cheaper than taking it from its register
        __asm__("" : "+m"(indices));

    UNROLLED for (int step = 0; step < STEPS; step++) {
        if (step % 2 == 0)
            look_up_octets(&format->grid, &fields, &indices, step / 2, &out->sizes[step]);
        if (format->grid.sign_bits == 1)
            lower_points(type, fields.signs, step, out);
        else
            sign_points(type, fields.signs, step, out);
    }
    uint16_t bits = rig_scale_bits(format, group, 0);
    out->unit = half_everywhere(&bits) * rig_scale_gain(format);
    UNROLLED for (int half = 0; half <= is_halved(type); half++) {
        out->factors[half] = (vi)(fields.odd[half] + fields.odd[half] + 1);
        out->scales[half] = vf_from_ints(out->factors[half]) * out->unit;
    }
}

#endif
