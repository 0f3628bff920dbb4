// Quantised weights with a row to a vector lane, in as few bytes as the file has them.
//
// A panel is sixteen rows, and is a run of blocks as one row is. A repacked block has the sixteen
// scales side by side, then any offsets, factors and offset factors likewise, and then the codes.
//
// Codes are in lines of 64 bytes. Unpacked, line i of each 32 weights is weights 4i to 4i + 3 of
// every row, which is what a dot product instruction takes. With codes of n bits, those eight lines
// are stored in n: see rig_field_of().
#ifndef RIG_CPU_REPACKED_H
#define RIG_CPU_REPACKED_H

#include "cpu/isa.h"
#include "formats/unpack.h"

enum { RIG_LINE = 64, RIG_LINES = 8 };

// Where each part of a repacked block starts. The scales come first.
typedef struct rig_repacked_block {
    int offsets, factors, offset_factors, codes, size;
} rig_repacked_block;

// Then the factor is the low half of a byte, and the negated offset factor the high.
RIG_INLINE bool rig_factors_share_a_byte(const rig_format *format) {
    return format->has_offset && format->factor_length && format->factor_bits <= 4;
}

RIG_INLINE rig_repacked_block rig_repacked_block_of(const rig_format *format) {
    int n_factors = format->factor_length ? format->block_length / format->factor_length : 0;
    int scale_size = format->scale_type == RIG_SCALE_F16    ? 2
                     : format->scale_type == RIG_SCALE_E8M0 ? 1
                                                            : format->block_length / RIG_SUB_BLOCK;
    rig_repacked_block at = {.offsets = RIG_PANEL * scale_size};
    at.factors = at.offsets + RIG_PANEL * 2 * format->has_offset;
    at.offset_factors = at.factors + RIG_PANEL * n_factors * !rig_factors_share_a_byte(format);
    at.codes = at.offset_factors + RIG_PANEL * n_factors * format->has_offset;
    at.size = at.codes + RIG_PANEL * format->block_length * format->code_bits / 8;
    return at;
}

// One row's share of a panel that is `length` long.
RIG_INLINE int64_t rig_repacked_row_size(const rig_format *format, int64_t length) {
    return length / format->block_length * (rig_repacked_block_of(format).size / RIG_PANEL);
}

// Grids and base-3 digits are denser than any whole number of bits, so they stay as they are.
RIG_INLINE bool rig_can_repack(const rig_format *format) {
    return format->block_length > 1 &&
           20 * rig_repacked_block_of(format).size <= 21 * RIG_PANEL * format->block_size;
}

// In the signed layouts, such a type's codes are its levels in two's complement.
RIG_INLINE bool rig_is_centred(const rig_format *format) {
    return !format->levels && format->zero_code == 1 << (format->code_bits - 1);
}

// Bits `from` and up of a stored line are bits `to` and up of an unpacked one.
typedef struct rig_field {
    int line, from, width, to;
} rig_field;

enum { RIG_MOST_FIELDS = 7 };

// The first lines are stored whole, as many to a byte as fit. The rest are cut up, and fill the
// bits that those leave, in order. Fields run from a code's lowest bits; past its last, the width
// is 0.
RIG_INLINE rig_field rig_field_of(int bits, int line, int number) {
    int per_byte = 8 / bits, spare = 8 % bits;
    if (line < bits * per_byte || spare == 0)
        return (rig_field){line / per_byte, line % per_byte * bits, number == 0 ? bits : 0, 0};
    int first = (line - bits * per_byte) * bits, stored = first / spare + number;
    int start = number == 0 ? first : stored * spare, end = (stored + 1) * spare;
    if (end > first + bits)
        end = first + bits;
    return (rig_field){stored, 8 - spare + start % spare, end > start ? end - start : 0,
                       start - first};
}

// Makes one panel of up to RIG_PANEL rows. Spare rows repeat the last.
void rig_repack(rig_weights weights, int64_t length, rig_weight_layout layout, char *panel);

#endif
