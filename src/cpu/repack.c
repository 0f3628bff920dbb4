// Repacks weights of any format, four rows at a time, through that format's own unpacker.
#include "cpu/repacked.h"

#include "util/four.h"
#include "util/util.h"

#define UNROLLED _Pragma("GCC unroll 16")

enum { QUAD = 4, MOST_SUB_BLOCKS = RIG_MAX_BLOCK_LENGTH / RIG_SUB_BLOCK };

typedef rig_u8x16 quad_codes[MOST_SUB_BLOCKS][QUAD];

// Stores one row's scales and factors in its lane, and leaves its codes in `codes`.
RIG_INLINE void unpack_row(rig_type type, const char *block, int row, quad_codes codes, char *out) {
    const rig_format *format = rig_format_of(type);
    rig_repacked_block at = rig_repacked_block_of(format);
    uint8_t *own = (uint8_t *)out + row;
    if (format->scale_type == RIG_SCALE_F16)
        ((uint16_t *)out)[row] = rig_scale_bits(format, block, 0);
    if (format->has_offset)
        ((uint16_t *)(out + at.offsets))[row] = rig_half_at(block, format->offset_at);
    UNROLLED for (int sub = 0; sub < format->block_length / RIG_SUB_BLOCK; sub++) {
        rig_sub_block fields = rig_unpack(type, block, sub);
        codes[sub][row % QUAD] = fields.codes;
        if (format->scale_type != RIG_SCALE_F16 && sub * RIG_PANEL < at.offsets)
            own[(ptrdiff_t)sub * RIG_PANEL] = (uint8_t)rig_scale_bits(format, block, sub);
        if (!format->factor_length || sub * RIG_SUB_BLOCK % format->factor_length)
            continue;
        int place = sub * RIG_SUB_BLOCK / format->factor_length * RIG_PANEL;
        bool shares = rig_factors_share_a_byte(format);
        own[at.factors + place] = (uint8_t)(fields.factor - shares * 16 * fields.offset_factor);
        if (format->has_offset && !shares)
            own[at.offset_factors + place] = (uint8_t)-fields.offset_factor;
    }
}

// From sixteen codes of each of four rows, to those rows' part of four lines.
RIG_INLINE void make_lines(const rig_u8x16 rows[QUAD], bool is_paired, rig_u8x16 lines[QUAD]) {
    rig_f32x4 words[QUAD];
    UNROLLED for (int r = 0; r < QUAD; r++) words[r] = (rig_f32x4)rows[r];
    if (!is_paired)
        rig_transpose_four(words);
    UNROLLED for (int r = 0; r < QUAD; r += 2) {
        rig_f32x4 a = words[r], b = words[r + 1];
        lines[r / 2] = (rig_u8x16)(is_paired ? RIG_SHUFFLE(a, b, 0, 1, 4, 5) : words[r / 2]);
        lines[r / 2 + 2] =
            (rig_u8x16)(is_paired ? RIG_SHUFFLE(a, b, 2, 3, 6, 7) : words[r / 2 + 2]);
    }
}

RIG_INLINE void store_codes(int bits, quad_codes codes, int length, bool is_paired, uint8_t flip,
                            char *out) {
    for (int sub = 0; sub < length / RIG_SUB_BLOCK; sub += 2, out += (ptrdiff_t)bits * RIG_LINE) {
        rig_u8x16 lines[RIG_LINES], stored[RIG_LINES] = {{0}};
        make_lines(codes[sub], is_paired, lines);
        make_lines(codes[sub + 1], is_paired, lines + QUAD);
        UNROLLED for (int line = 0; line < RIG_LINES; line++) {
            UNROLLED for (int i = 0; i < RIG_MOST_FIELDS; i++) {
                rig_field field = rig_field_of(bits, line, i);
                rig_u64x2 part = (rig_u64x2)(lines[line] ^ flip);
                if (field.width > 0 && field.width < bits)
                    part = (rig_u64x2)((rig_u8x16)(part >> field.to) &
                                       (uint8_t)((1 << field.width) - 1));
                if (field.width > 0)
                    stored[field.line] |= (rig_u8x16)(part << field.from);
            }
        }
        UNROLLED for (ptrdiff_t line = 0; line < bits; line++)
            memcpy(out + line * RIG_LINE, &stored[line], sizeof stored[line]);
    }
}

RIG_INLINE void repack(rig_type type, rig_weights weights, int64_t length, rig_weight_layout layout,
                       char *out) {
    const rig_format *format = rig_format_of(type);
    rig_repacked_block at = rig_repacked_block_of(format);
    uint8_t flip = layout != RIG_LANES && rig_is_centred(format) ? (uint8_t)format->zero_code : 0;
    // The next panel's rows follow ours, but are read side by side, which hides that.
    const char *next = weights.first + RIG_PANEL * weights.stride;
    for (int64_t done = 0; done < length; done += format->block_length, out += at.size) {
        for (int first = 0; first < RIG_PANEL; first += QUAD) {
            quad_codes codes;
            for (int i = 0; i < QUAD * format->block_size; i += RIG_LINE)
                __builtin_prefetch(next + i, 0, 2);
            next += (ptrdiff_t)QUAD * format->block_size;
            _Pragma("GCC unroll 1") for (int row = first; row < first + QUAD; row++)
                unpack_row(type, weights.first + rig_min(row, weights.count - 1) * weights.stride,
                           row, codes, out);
            store_codes(format->code_bits, codes, format->block_length, layout == RIG_PAIRED_LANES,
                        flip, out + at.codes + (ptrdiff_t)first * 4);
        }
        weights.first += format->block_size;
    }
}

#define REPACK_CASE(NAME, name)                                                                    \
    case RIG_TYPE_##NAME:                                                                          \
        if (rig_can_repack(&rig_format_##name))                                                    \
            repack(RIG_TYPE_##NAME, weights, length, layout, panel);                               \
        break;

void rig_repack(rig_weights weights, int64_t length, rig_weight_layout layout, char *panel) {
    switch (weights.type) {
        RIG_EACH_FORMAT(REPACK_CASE)
    default: // not quantised
        break;
    }
}
