// Reads four rows of quantised weights in step, a block at a time. Codes come as signed bytes, and
// scales and offsets with a lane for each row, so unpacking those is shared between the rows.
// The common formats have tuned readers, and any other goes through its own unpacker.
#ifndef RIG_CPU_UKERNELS_ARM_READER_H
#define RIG_CPU_UKERNELS_ARM_READER_H

#include "cpu/ukernels/arm/cursors.h"
#include "util/util.h"

typedef struct reader {
    const char *at[QUAD]; // the start of each row's group, or with a small reader its next byte
    // In the K types: sixteen small integers for each row, four to a lane, and their own scales.
    // In a grid type: the last sixteen bytes, where most have their factors.
    vub factors[4];
    vf d, m;
} reader;

// A weight is scale * code + offset. Only a halved type has the second of each.
typedef struct quad_block {
    vb_pair rows[QUAD];
    vf scale[2], offset[2];
} quad_block;

INLINE bool has_small_reader(rig_type type) {
    return type == RIG_TYPE_Q8_0 || type == RIG_TYPE_Q4_0 || type == RIG_TYPE_Q4_1 ||
           type == RIG_TYPE_Q5_0 || type == RIG_TYPE_Q5_1 || type == RIG_TYPE_IQ4_NL ||
           type == RIG_TYPE_MXFP4;
}

INLINE bool has_k_reader(rig_type type) {
    return type == RIG_TYPE_Q2_K || type == RIG_TYPE_Q3_K || type == RIG_TYPE_Q4_K ||
           type == RIG_TYPE_Q5_K || type == RIG_TYPE_Q6_K || type == RIG_TYPE_IQ4_XS;
}

INLINE bool is_grid(rig_type type) {
    return rig_format_of(type)->grid.length > 0;
}

// Spare rows repeat the last, and their results are never read.
INLINE reader read_from(rig_weights weights, int64_t first) {
    reader in = {0};
    if (__builtin_expect(first + QUAD <= weights.count, 1)) {
        in.at[0] = weights.first + first * weights.stride;
        UNROLLED for (int r = 1; r < QUAD; r++) in.at[r] = in.at[r - 1] + weights.stride;
    } else {
        UNROLLED for (int r = 0; r < QUAD; r++) in.at[r] =
            weights.first + rig_min(first + r, weights.count - 1) * weights.stride;
    }
    return in;
}

// ---- Blocks of 32 -----------------------------------------------------------------------------

INLINE void split_halves(vu pairs, vf *out_first, vf *out_second) {
    *out_first = vf_from_f16(vmovn_u32(pairs));
    *out_second = vf_from_f16(vshrn_n_u32(pairs, 16));
}

// Whatever comes before the codes in each row's block.
INLINE vu take_fields(rig_type type, reader *in) {
    if (type == RIG_TYPE_MXFP4)
        return take_byte_lanes(in->at);
    return has_offsets(type) ? take_word_lanes(in->at) : take_half_lanes(in->at);
}

INLINE void unpack_fields(rig_type type, vu fields, quad_block *out) {
    if (type == RIG_TYPE_MXFP4) // whose two subnormal scales become zero
        out->scale[0] = (vf)(vqsubq_u32(fields, vdupq_n_u32(1)) << 23);
    else if (has_offsets(type))
        split_halves(fields, &out->scale[0], &out->offset[0]);
    else
        out->scale[0] = vf_from_f16(vget_low_u16((uint16x8_t)fields));
    if (type == RIG_TYPE_Q5_1) // whose codes are given less 16
        out->offset[0] += out->scale[0] * 16;
}

// The top four bits of `top`, over the low or the high four of `nibbles`.
INLINE vb join_nibbles(vub top, vub nibbles, bool wants_high) {
    return (vb)(wants_high ? vsriq_n_u8(top, nibbles, 4) : vbslq_u8(vdupq_n_u8(15), nibbles, top));
}

// From 0 to 15, or the levels that those stand for.
INLINE vb_pair split_nibbles(rig_type type, vub bytes) {
    if (!rig_format_of(type)->levels)
        return (vb_pair){{(vb)(bytes & 15), (vb)(bytes >> 4)}};
    vb levels = vld1q_s8(rig_format_of(type)->levels);
    return (vb_pair){{vqtbl1q_s8(levels, bytes & 15), vqtbl1q_s8(levels, bytes >> 4)}};
}

// Codes of five bits, less 16: where the fifth bit is clear, all four top bits are set.
INLINE vb_pair five_bit_codes(vub fifth_bits, vub low) {
    const vub own_bit = (vub)vdupq_n_u64(0x8040201008040201U);
    const vub own_byte = {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1};
    vb_pair codes;
    UNROLLED for (int half = 0; half < 2; half++) {
        vub copies = vqtbl1q_u8(~fifth_bits, own_byte + (uint8_t)(2 * half));
        codes.half[half] = join_nibbles(vtstq_u8(copies, own_bit), low, half);
    }
    return codes;
}

// Q4_0's codes are left from 0 to 15, since each caller has its own way to take off their 8. All
// the loads come first, so that a core which issues in order need not wait.
INLINE quad_block read_small_block(rig_type type, reader *in) {
    bool has_five_bits = type == RIG_TYPE_Q5_0 || type == RIG_TYPE_Q5_1;
    vu fields = take_fields(type, in);
    vub fifth_bits[QUAD] = {{0}}, low[QUAD] = {{0}};
    quad_block out = {0};
    if (has_five_bits)
        take_four_words(in->at, fifth_bits);
    if (type == RIG_TYPE_Q8_0)
        take_four_pairs(in->at, out.rows);
    else
        take_four_vectors(in->at, low);
    unpack_fields(type, fields, &out);
    UNROLLED for (int r = 0; r < QUAD; r++) {
        if (has_five_bits)
            out.rows[r] = five_bit_codes(fifth_bits[r], low[r]);
        else if (type != RIG_TYPE_Q8_0)
            out.rows[r] = split_nibbles(type, low[r]);
    }
    return out;
}

// ---- Groups of 256 ----------------------------------------------------------------------------

// Word i of the sixteen bytes at `offset` in every row.
INLINE void load_words(const reader *in, size_t offset, vub out[4]) {
    vf rows[QUAD];
    UNROLLED for (int r = 0; r < QUAD; r++) rows[r] = (vf)load_bytes(in->at[r] + offset);
    vf_transpose(rows);
    UNROLLED for (int i = 0; i < 4; i++) out[i] = (vub)rows[i];
}

// The last two F16 fields of each row's group.
INLINE void load_last_halves(rig_type type, const reader *in, vf *out_first, vf *out_second) {
    vu pairs = {0};
    UNROLLED for (int r = 0; r < QUAD; r++) {
        uint32_t pair;
        memcpy(&pair, in->at[r] + group_bytes(type) - sizeof pair, sizeof pair);
        pairs[r] = pair;
    }
    split_halves(pairs, out_first, out_second);
}

// The F16 scale of each row's block.
INLINE vf load_units(rig_type type, const reader *in, int block) {
    const rig_format *format = rig_format_of(type);
    vh halves = {0};
    UNROLLED for (int r = 0; r < QUAD; r++) halves[r] =
        rig_scale_bits(format, stored_block(type, in->at[r], block), 0);
    return vf_from_f16(halves) * rig_scale_gain(format);
}

INLINE vub centred_six_bits(vub low, vub high) {
    return vsliq_n_u8(low, high & 3, 4) - 32;
}

INLINE void begin_group(rig_type type, reader *in) {
    vub words[4];
    vf unused;
    if (type == RIG_TYPE_Q2_K) {
        load_words(in, offsetof(rig_q2_k, scales), in->factors);
        load_last_halves(type, in, &in->d, &in->m);
    } else if (type == RIG_TYPE_Q3_K) {
        load_words(in, offsetof(rig_q3_k, scales) - 4, words);
        UNROLLED for (int i = 0; i < 4; i++) in->factors[i] = centred_six_bits(
            words[1 + i % 2] >> (uint8_t)(i / 2 * 4), words[3] >> (uint8_t)(2 * i));
        load_last_halves(type, in, &unused, &in->d);
    } else if (type == RIG_TYPE_Q6_K) {
        load_words(in, offsetof(rig_q6_k, scales), in->factors);
        load_last_halves(type, in, &unused, &in->d);
    } else if (type == RIG_TYPE_IQ4_XS) { // the even blocks' scales, then the odd ones'
        const vub twice = {2, 2, 3, 3, 6, 6, 7, 7, 10, 10, 11, 11, 14, 14, 15, 15};
        load_words(in, 0, words);
        vub high = vshlq_u8(vqtbl1q_u8(words[0], twice), (vb)vdupq_n_u16(0xfc00));
        in->factors[0] = centred_six_bits(words[1], high);
        in->factors[1] = centred_six_bits(words[1] >> 4, high >> 2);
        split_halves((vu)words[0], &in->d, &unused);
    } else if (is_grid(type)) {
        load_words(in, group_bytes(type) - sizeof(vub), in->factors);
        in->d = load_units(type, in, 0);
    } else if (has_k_reader(type)) { // eight scales, then eight minimums
        load_words(in, 0, words);
        in->factors[0] = words[1] & 63;
        in->factors[1] = vsliq_n_u8(words[3], words[1] >> 6, 4);
        in->factors[2] = words[2] & 63;
        in->factors[3] = vsriq_n_u8(words[2] >> 2, words[3], 4);
        split_halves((vu)words[0], &in->d, &in->m);
    }
}

INLINE void end_group(rig_type type, reader *in) {
    UNROLLED for (int r = 0; r < QUAD; r++) in->at[r] +=
        has_small_reader(type) ? 0 : group_bytes(type);
}

// One signed byte of each lane.
INLINE vf byte_of(vub lanes, int number) {
    const vu to_top = {0x00ffffff, 0x04ffffff, 0x08ffffff, 0x0cffffff};
    return vcvtq_n_f32_s32((vi)vqtbl1q_u8(lanes, (vub)(to_top + ((uint32_t)number << 24))), 24);
}

// For a halved type: the four bytes of each row among which is the scale of half number `number`.
INLINE vub half_scales(rig_type type, const reader *in, int number) {
    return in->factors[number / 4] & (uint8_t)(type == RIG_TYPE_Q2_K ? 15 : 255);
}

INLINE void read_k_factors(rig_type type, const reader *in, int block, quad_block *out) {
    if (is_halved(type)) {
        UNROLLED for (int half = 0; half < 2; half++) {
            int number = 2 * block + half;
            out->scale[half] = in->d * byte_of(half_scales(type, in, number), number % 4);
            if (has_offsets(type))
                out->offset[half] = -in->m * byte_of(in->factors[number / 4] >> 4, number % 4);
        }
    } else if (type == RIG_TYPE_IQ4_XS) {
        out->scale[0] = in->d * byte_of(in->factors[block % 2], block / 2);
    } else {
        out->scale[0] = in->d * byte_of(in->factors[block / 4], block % 4);
        out->offset[0] = -in->m * byte_of(in->factors[2 + block / 4], block % 4);
        if (type == RIG_TYPE_Q5_K)
            out->offset[0] += out->scale[0] * 16;
    }
}

// All ones where the block's bit of `bits` is clear.
INLINE vub lacks_bit(const uint8_t *bits, int block) {
    return vcgezq_s8((vb)(load_bytes(bits) << (uint8_t)(7 - block)));
}

// GCC 10 rejects a conditional expression between these.
INLINE vub nibbles_of(vub bytes, bool is_high) {
    if (is_high)
        return bytes >> 4;
    return bytes & 15;
}

INLINE vb k_codes(rig_type type, const char *group, ptrdiff_t block, ptrdiff_t half) {
    ptrdiff_t side = block / 4, place = block % 4, skip = BLOCK / 2 * half;
    if (type == RIG_TYPE_Q2_K) {
        const rig_q2_k *stored = (const rig_q2_k *)group;
        return (vb)(load_bytes(stored->low + BLOCK * side + skip) >> (uint8_t)(2 * place) & 3);
    }
    if (type == RIG_TYPE_Q3_K) {
        const rig_q3_k *stored = (const rig_q3_k *)group;
        vub low = load_bytes(stored->low + BLOCK * side + skip) >> (uint8_t)(2 * place);
        return (vb)vbslq_u8(vdupq_n_u8(3), low, lacks_bit(stored->high + skip, (int)block));
    }
    if (type == RIG_TYPE_Q6_K) {
        // A nibble has the top two bits of two codes. A table picks one pair and takes off the 32.
        static const int8_t tops[2][16] = {
            {-32, -16, 0, 16, -32, -16, 0, 16, -32, -16, 0, 16, -32, -16, 0, 16},
            {-32, -32, -32, -32, -16, -16, -16, -16, 0, 0, 0, 0, 16, 16, 16, 16}};
        const rig_q6_k *stored = (const rig_q6_k *)group;
        vub high = load_bytes(stored->high + BLOCK * side + skip);
        vub top = vqtbl1q_u8(load_bytes(tops[place % 2]), nibbles_of(high, place / 2));
        return join_nibbles(top, load_bytes(stored->low + BLOCK * (2 * side + place % 2) + skip),
                            place / 2);
    }
    if (type == RIG_TYPE_IQ4_XS)
        return split_nibbles(type, load_bytes(((const rig_iq4_xs *)group)->low[block])).half[half];
    vub low = load_bytes(k_low_bits_of(type, group, (int)block) + skip);
    if (type == RIG_TYPE_Q4_K)
        return (vb)nibbles_of(low, block % 2);
    return join_nibbles(lacks_bit(((const rig_q5_k *)group)->high + skip, (int)block), low,
                        block % 2);
}

// ---- Any format -------------------------------------------------------------------------------

// These few are quicker than their unpackers, which have no table lookups or shifts by lane.
INLINE vb levels_of(rig_type type, const char *group, ptrdiff_t block, ptrdiff_t half) {
    const void *stored = stored_block(type, group, (int)block);
    uint8_t sub = (uint8_t)sub_block_number(type, (int)block, (int)half);
    if (type == RIG_TYPE_Q1_0) {
        const vub own_byte = {0, 0, 0, 0, 0, 0, 0, 0, 1, 1, 1, 1, 1, 1, 1, 1};
        vub copies = vqtbl1q_u8(~load_bytes(((const rig_q1_0 *)stored)->bits),
                                own_byte + (uint8_t)(2 * sub));
        return (vb)(vtstq_u8(copies, (vub)vdupq_n_u64(0x8040201008040201U)) | 1);
    }
    if (type == RIG_TYPE_Q2_0) {
        const vub own_byte = {0, 0, 0, 0, 1, 1, 1, 1, 2, 2, 2, 2, 3, 3, 3, 3};
        vub copies = vqtbl1q_u8(load_bytes(((const rig_q2_0 *)stored)->codes),
                                own_byte + (uint8_t)(4 * sub));
        return (vb)(vshlq_u8(copies, (vb)vdupq_n_u32(0xfafcfe00)) & 3) - 1;
    }
    if (type == RIG_TYPE_IQ3_S) {
        const rig_iq3_s *own = stored;
        uint16x8_t high = vshlq_u16(vld1q_dup_u16((const uint16_t *)own->high + block / 2),
                                    (vs){8, 7, 6, 5, 4, 3, 2, 1} - (int16_t)(block % 2 * 8));
        uint16x8_t indices = vaddw_u8(high & 256, vld1_u8(own->low + 8 * block));
        rig_sub_block fields = {.signs = {own->signs[2 * (ptrdiff_t)sub], own->signs[2 * sub + 1]}};
        UNROLLED for (int i = 0; i < 4; i++) fields.indices[i] = indices[4 * half + i];
        return (vb)rig_grid_levels(&rig_format_iq3_s.grid, &fields);
    }
    return (vb)unpack_levels(type, group, (int)block, (int)half);
}

// Which of a grid type's last 128 bits start the n of a factor 2n + 1, or -1 if it lies elsewhere.
INLINE int place_of_factor(rig_type type, int block, int half) {
    int sub = 2 * block + half;
    if (type == RIG_TYPE_IQ1_S)
        return 16 * block + 12;
    if (type == RIG_TYPE_IQ1_M)
        return 64 + sub / 4 * 16 + sub % 4 * 3;
    if (type == RIG_TYPE_IQ2_XS || type == RIG_TYPE_IQ2_S)
        return 64 + 4 * sub;
    if (type == RIG_TYPE_IQ3_S)
        return 96 + 4 * block;
    return -1;
}

INLINE vf scales_of(rig_type type, const reader *in, int block, int half) {
    const rig_format *format = rig_format_of(type);
    int place = place_of_factor(type, block, half);
    if (place >= 0) {
        vu n = (vu)in->factors[place / 32] >> place % 32 & ((1U << (format->factor_bits - 2)) - 1);
        return vf_from_ints((vi)n) * (in->d + in->d) + in->d;
    }
    if (format->scale_type == RIG_SCALE_UE4M3) { // as rig_scale_bits() and rig_scale_half()
        vu words = {0};
        int sub = sub_block_number(type, block, half);
        UNROLLED for (int r = 0; r < QUAD; r++) words[r] =
            rig_word_at(stored_block(type, in->at[r], block) + format->scale_at + (sub & -4));
        vu bytes = (vu)((vub)words & ((vub)words != 0x7f)) >> sub % 4 * 8;
        return vf_from_f16(vmovn_u32(bytes) << 7 & 0x3f80) * rig_scale_gain(format);
    }
    if (format->scale_type == RIG_SCALE_F16 && !format->factor_length)
        return load_units(type, in, block);
    if (is_grid(type)) {
        vi factors = {0};
        UNROLLED for (int r = 0; r < QUAD; r++) factors[r] =
            unpack_half(type, in->at[r], block, half).factor;
        return vf_from_ints(factors) * in->d;
    }
    float scales[QUAD];
    UNROLLED for (int r = 0; r < QUAD; r++) scales[r] = unpack_scale(type, in->at[r], block, half);
    return vf_load(scales);
}

INLINE quad_block read_any_block(rig_type type, const reader *in, int block) {
    int centre = has_offsets(type) && range_of(type) == NARROW && largest_level(type) > 16 ? 16 : 0;
    quad_block out = {0};
    float offsets[2][QUAD] = {0};
    UNROLLED for (int i = 0; i < 2 * QUAD; i++) {
        int r = i / 2, half = i % 2;
        out.rows[r].half[half] = levels_of(type, in->at[r], block, half) - (int8_t)centre;
        if (half <= is_halved(type))
            offsets[half][r] = unpack_offset(type, in->at[r], block, half);
    }
    UNROLLED for (int half = 0; half <= is_halved(type); half++) out.scale[half] =
        scales_of(type, in, block, half);
    memcpy(out.offset, offsets, sizeof offsets);
    if (centre)
        out.offset[0] += out.scale[0] * (float)centre;
    return out;
}

// Blocks must be read in order, between begin_group() and end_group().
INLINE quad_block read_block(rig_type type, reader *in, int block) {
    if (has_small_reader(type))
        return read_small_block(type, in);
    if (!has_k_reader(type))
        return read_any_block(type, in, block);
    quad_block out = {0};
    UNROLLED for (int r = 0; r < QUAD; r++) {
        in->at[r] = afresh(in->at[r]);
        out.rows[r] =
            (vb_pair){{k_codes(type, in->at[r], block, 0), k_codes(type, in->at[r], block, 1)}};
    }
    read_k_factors(type, in, block, &out);
    return out;
}

#endif
