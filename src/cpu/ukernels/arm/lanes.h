// Reads repacked weights a quad at a time, on cores that have the dot product instructions.
#ifndef RIG_CPU_UKERNELS_ARM_LANES_H
#define RIG_CPU_UKERNELS_ARM_LANES_H

#include "cpu/ukernels/arm/cursors.h"
#include "cpu/ukernels/generic/repacked_gemv.h"

INLINE bool gains_from_repacking(rig_type type) {
    return rig_can_repack(rig_format_of(type));
}

// A signed code takes one instruction less if it is left at the top of its byte, where it is this
// many times its level.
INLINE int code_gain(rig_type type) {
    const rig_format *format = rig_format_of(type);
    return rig_is_centred(format) ? 1 << (8 - format->code_bits) : 1;
}

// The top `count` bits of `top`, over `rest` moved down by as many.
INLINE vub insert_below(vub top, vub rest, int count) {
    __asm__("sri %0.16b, %1.16b, %2" : "+w"(top) : "w"(rest), "i"(count));
    return top;
}

// A quad's part of the lines that a block is stored in.
typedef struct stored_lines {
    vub each[RIG_LINES];
} stored_lines;

INLINE vb unpack_line(rig_type type, stored_lines stored, int line) {
    const rig_format *format = rig_format_of(type);
    uint8_t spare = (uint8_t)(8 - format->code_bits);
    rig_field field = rig_field_of(format->code_bits, line, 0);
    bool is_whole = field.width == format->code_bits;
    vub at_top = stored.each[field.line] << (uint8_t)(8 - field.from - field.width);
    UNROLLED for (int i = 1; i < RIG_MOST_FIELDS; i++) {
        rig_field next = rig_field_of(format->code_bits, line, i);
        if (next.width > 0)
            at_top = insert_below(stored.each[next.line] << (uint8_t)(8 - next.from - next.width),
                                  at_top, next.width);
    }
    if (rig_is_centred(format))
        return (vb)(is_whole && field.from == 0 ? at_top : at_top & (uint8_t)(255 << spare));
    vub codes = at_top >> spare;
    if (is_whole && field.from == 0)
        codes = stored.each[field.line] & (uint8_t)(255 >> spare);
    if (format->levels)
        return vqtbl1q_s8(vld1q_s8(format->levels), codes);
    return (vb)(codes - (uint8_t)format->zero_code);
}

// `codes` is where a block's start, for a quad that is a constant `quad` before this one.
INLINE stored_lines load_lines(rig_type type, const char *codes, int64_t quad) {
    stored_lines stored = {0};
    UNROLLED for (int64_t i = 0; i < rig_format_of(type)->code_bits; i++) stored.each[i] =
        (vub)peek_vector(codes, i * RIG_LINE + quad * (int64_t)sizeof(vub));
    return stored;
}

// A byte of each of a quad's rows, at byte `place` of its lane.
INLINE vu bytes_of_quad(const char *panels, int64_t quad, int place) {
    vub bytes;
    __asm__("ldr %s0, [%1]" : "=w"(bytes) : "r"(panels + quad * QUAD));
    const vu lanes = {0, 1, 2, 3};
    return (vu)vqtbl1q_u8(bytes, (vub)(lanes << 8 * place | ~(255U << 8 * place)));
}

INLINE vf halves_of_quad(const char *panels, int64_t quad) {
    return vf_from_f16(*(const vh *)(panels + quad * (int64_t)sizeof(vh)));
}

// What is left of the scales once block_scales() has been applied: a group has one of these.
INLINE vf group_units(rig_type type, const char *group, int64_t quad) {
    const rig_format *format = rig_format_of(type);
    float gain = (format->scale_type == RIG_SCALE_E8M0 ? 1 : rig_scale_gain(format)) /
                 (float)code_gain(type);
    return is_k_type(type) && format->scale_type == RIG_SCALE_F16
               ? halves_of_quad(group, quad) * gain
               : vf_all(gain);
}

INLINE vf block_scales(rig_type type, const char *group, int64_t block, int half, int64_t quad) {
    const rig_format *format = rig_format_of(type);
    const char *own = group + repacked_block(type, block);
    int64_t place = repacked_factors(type, block, half);
    if (format->scale_type == RIG_SCALE_E8M0) // whose two subnormal scales become zero
        return (vf)(vqsubq_u32(bytes_of_quad(own, quad, 0), vdupq_n_u32(1)) << 23);
    if (format->scale_type == RIG_SCALE_UE4M3)
        return vf_from_f16(vshrn_n_u32(bytes_of_quad(own + place, quad, 1), 1));
    if (!is_k_type(type))
        return halves_of_quad(own, quad);
    if (!format->factor_length)
        return vf_all(1);
    vu bytes = bytes_of_quad(own + rig_repacked_block_of(format).factors + place, quad, 3);
    if (rig_factors_share_a_byte(format))
        bytes &= 15U << 24;
    return vcvtq_n_f32_s32((vi)bytes, 24);
}

// An offset is the product of these two.
INLINE vf group_offsets(rig_type type, const char *group, int64_t quad) {
    rig_repacked_block at = rig_repacked_block_of(rig_format_of(type));
    return has_offsets(type) && rig_format_of(type)->factor_length
               ? -halves_of_quad(group + at.offsets, quad)
               : vf_all(1);
}

INLINE vf block_offsets(rig_type type, const char *group, int64_t block, int half, int64_t quad) {
    const rig_format *format = rig_format_of(type);
    rig_repacked_block at = rig_repacked_block_of(format);
    if (!format->factor_length)
        return halves_of_quad(group + repacked_block(type, block) + at.offsets, quad);
    vu bytes =
        bytes_of_quad(group + at.offset_factors + repacked_factors(type, block, half), quad, 0);
    return vf_from_ints((vi)(rig_factors_share_a_byte(format) ? bytes >> 4 : bytes));
}

#endif
