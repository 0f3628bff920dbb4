// Reads a group of weights with a row to a lane, either from panels or as they were repacked.
#ifndef RIG_CPU_UKERNELS_X86_WEIGHTS_H
#define RIG_CPU_UKERNELS_X86_WEIGHTS_H

#include "cpu/ukernels/generic/repacked_gemv.h"
#include "cpu/ukernels/x86/panel.h"
#include "cpu/ukernels/x86/wide.h"

// A constant, which chooses the code that is compiled.
typedef struct source {
    rig_type type; // of a panel: any that has its kind
    bool is_repacked;
} source;

// Bytes are read as fast from the file, and AVX2's sums cannot hold other wide levels.
INLINE bool gains_from_repacking(rig_type type) {
    const rig_format *format = rig_format_of(type);
    return rig_can_repack(format) && format->code_bits < 8 && suits_i8(type) &&
           !has_signed_codes(type) && (format->zero_code & (format->zero_code - 1)) == 0;
}

// The code for zero: none, or a power of two up to full_zero().
INLINE int zero_of(source from) {
    const rig_format *format = rig_format_of(from.type);
    if (!from.is_repacked)
        return panel_zero(kind_of(from.type));
    if (format->has_offset)
        return largest_level(from.type) > 15 && BLOCK_ZERO == 16 ? 16 : 0;
    return format->levels ? full_zero(kind_of(from.type)) : format->zero_code;
}

INLINE int64_t in_panel(size_t array, int64_t block, int half) {
    return (int64_t)array + (block + (int64_t)half * GROUP_BLOCKS) * RIG_LINE;
}

INLINE wide_bits codes_of(source from, sides w, int side, int64_t block, int step) {
    if (!from.is_repacked)
        return wide_load(side_of(w, side, (block * STEPS + step) * RIG_LINE, 4));
    const rig_format *format = rig_format_of(from.type);
    int64_t first = repacked_codes(from.type, block);
    wide_u8 codes = {0};
    UNROLLED for (int i = 0; i < RIG_MOST_FIELDS; i++) {
        rig_field field = rig_field_of(format->code_bits, step, i);
        if (field.width == 0)
            break;
        wide_u16 bits =
            (wide_u16)wide_load(side_of(w, side, first + (int64_t)field.line * RIG_LINE, 4));
        bits = field.from > field.to ? bits >> (field.from - field.to)
                                     : bits << (field.to - field.from);
        codes |= (wide_u8)bits & (uint8_t)(((1 << field.width) - 1) << field.to);
    }
    return format->levels ? wide_look_up(format->levels, zero_of(from), (wide_bits)codes)
                          : (wide_bits)codes;
}

// What a block's factors multiply, or its scale if it has none.
INLINE wide_f32 unit_of(source from, sides w, int side, int64_t block, int half) {
    if (!from.is_repacked)
        return (wide_f32)wide_load(side_of(w, side, offsetof(panel, units), 4));
    const rig_format *format = rig_format_of(from.type);
    int64_t at = repacked_block(from.type, block);
    if (format->scale_type == RIG_SCALE_F16)
        return wide_from_f16(side_of(w, side, at, 2)) * rig_scale_gain(format);
    if (format->scale_type == RIG_SCALE_E8M0) { // the two scales that are subnormal become zero
        wide_i32 exponents = wide_from_bytes(side_of(w, side, at, 1));
        return (wide_f32)((exponents + (exponents > 0)) << 23);
    }
    at += repacked_factors(from.type, block, half);
    // Setting the leading bit of a subnormal and taking it off again keeps the multiplier fast.
    wide_i32 bits = wide_from_bytes(side_of(w, side, at, 1)), is_subnormal = bits < 8;
    const int bias = (127 - 8) << 23, least_normal = bias + (1 << 23);
    return (wide_f32)((bits << 20) + bias + (is_subnormal & 1 << 23)) -
           (wide_f32)(is_subnormal & least_normal);
}

INLINE const char *factor_bytes(rig_type type, sides w, int side, int first, int64_t block,
                                int half) {
    return side_of(w, side, first + repacked_factors(type, block, half), 1);
}

INLINE wide_i32 whole_factors(rig_type type, sides w, int side, int64_t block, int half) {
    const rig_format *format = rig_format_of(type);
    const char *bytes =
        factor_bytes(type, w, side, rig_repacked_block_of(format).factors, block, half);
    if (!format->has_offset)
        return wide_from_signed_bytes(bytes);
    return rig_factors_share_a_byte(format) ? wide_from_bytes(bytes) & 15 : wide_from_bytes(bytes);
}

INLINE wide_f32 scale_of(source from, sides w, int side, int64_t block, int half) {
    if (!from.is_repacked)
        return (wide_f32)wide_load(
            side_of(w, side, in_panel(offsetof(panel, scales), block, half), 4));
    wide_f32 unit = unit_of(from, w, side, block, half);
    if (!rig_format_of(from.type)->factor_length)
        return unit;
    return unit * wide_floats(whole_factors(from.type, w, side, block, half));
}

// Each is in both halves of its lane.
INLINE wide_bits factors_of(source from, sides w, int side, int64_t block, int half) {
#if !defined(RIG_WITH_VNNI)
    const rig_format *format = rig_format_of(from.type);
    if (from.is_repacked) {
        const vu twice = 0x80008000 + (vu){0, 1, 2, 3, 4, 5, 6, 7} * 0x10001;
        __m256i bytes = load_64_everywhere(
            factor_bytes(from.type, w, side, rig_repacked_block_of(format).factors, block, half));
        if (!format->has_offset)
            return _mm256_srai_epi16(_mm256_shuffle_epi8(bytes, (__m256i)(twice << 8 | 0x80)), 8);
        bytes = _mm256_shuffle_epi8(bytes, (__m256i)twice);
        return rig_factors_share_a_byte(format) ? masked(bytes, 15) : bytes;
    }
#endif
    return (wide_bits)scale_of(from, w, side, block, half);
}

// The weight whose code is 0.
INLINE wide_f32 offset_of(source from, sides w, int side, int64_t block, int half) {
    if (!from.is_repacked)
        return (wide_f32)wide_load(
            side_of(w, side, in_panel(offsetof(panel, offsets), block, half), 4));
    const rig_format *format = rig_format_of(from.type);
    rig_repacked_block at = rig_repacked_block_of(format);
    wide_f32 offset =
        wide_from_f16(side_of(w, side, repacked_block(from.type, block) + at.offsets, 2));
    if (format->factor_length) {
        wide_i32 bytes =
            wide_from_bytes(factor_bytes(from.type, w, side, at.offset_factors, block, half));
        offset = -offset * wide_floats(rig_factors_share_a_byte(format) ? bytes >> 4 : bytes);
    }
    return offset;
}

#endif
