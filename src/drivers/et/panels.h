// How constant weights lie on the card. The host packs them and the kernels read them.
//
// A panel has 16 rows of weights side by side, one to a lane, so that a sum needs no step across
// lanes and an unpacked panel is what the tensor unit wants. Its two halves of eight rows fill a
// vector each. A line thus has a word for each row. A shared vector has 16 bits for each, with the
// first half's in the low bits of a lane. Along the panel:
//
//   F32        a line for each element
//   F16        a line of F32 scales, then a shared vector for each element. Each row was scaled up
//              by a power of two, because the chip reads F16 subnormals as zero.
//   F8         a shared vector for each two elements
//   quantised  for each of the format's blocks, a header with its scale and minimum, and then its
//              groups. A group has its factors, if any, in a shared vector, and then lines that
//              hold each row's codes as a stream of bits.
//
// The widths of all those follow from the format's description, by the functions here. The kernels
// call them on constants, so each format gets code of its own with nothing left to decide.
#ifndef RIG_DRIVERS_ET_PANELS_H
#define RIG_DRIVERS_ET_PANELS_H

#include "drivers/et/command.h"
#include "outrigger/formats.h"

#define ET_INLINE static inline __attribute__((always_inline))

enum { ET_VECTOR = 32, ET_GROUP = 32, ET_POINT = 8, ET_LARGEST_GROUP = 64 };

ET_INLINE bool et_is_panels(et_type type) {
    return type >= ET_PANELS_F32;
}

// Weights can be read from any multiple of this many elements.
ET_INLINE uint64_t et_block_length(const et_operand *w) {
    return (uint64_t)ET_GROUP << w->block_shift;
}

// What the last step along the strides reaches: an element, or a whole row of blocks.
ET_INLINE uint64_t et_unit_size(const et_operand *x) {
    if (x->type < ET_BLOCKS)
        return et_element_size(x->type);
    return x->shape[x->type == ET_BLOCK_COLUMNS] / et_block_length(x) * x->block_size;
}

// Bytes from the start of a panel of floats to an element, or to its end.
ET_INLINE uint64_t et_float_offset(et_type type, uint64_t element) {
    if (type == ET_PANELS_F32)
        return element * ET_LINE;
    return type == ET_PANELS_F16 ? ET_LINE + element * ET_VECTOR : (element + 1) / 2 * ET_VECTOR;
}

// ---- Codes ------------------------------------------------------------------------------------

typedef enum et_coding {
    ET_SIGNED,    // a code is its level
    ET_NEGATED,   // the same, with the level and the scale negated so that it fits
    ET_UNSIGNED,  // the same, with no sign
    ET_SIGN_ONLY, // one bit, which is set for the second level and clear for its opposite
    ET_LOOKED_UP, // in the command's table, which has each code's level as a float
    ET_GRID,      // for each ET_POINT elements, their sign bits and then their indices
} et_coding;

ET_INLINE et_coding et_coding_of(const rig_format *format) {
    int middle = 1 << (format->code_bits - 1);
    if (format->grid.length)
        return ET_GRID;
    if (format->levels)
        return format->code_bits == 1 && format->levels[0] == -format->levels[1] ? ET_SIGN_ONLY
                                                                                 : ET_LOOKED_UP;
    if (format->code_bits == 8 || format->zero_code == middle)
        return ET_SIGNED;
    if (format->zero_code == 0)
        return ET_UNSIGNED;
    return format->zero_code == middle - 1 && format->scale_type == RIG_SCALE_F16 ? ET_NEGATED
                                                                                  : ET_LOOKED_UP;
}

// For each ET_POINT elements.
ET_INLINE int et_point_bits(const rig_format *format) {
    const rig_grid *grid = &format->grid;
    return grid->length ? grid->sign_bits + ET_POINT / grid->length * grid->index_bits
                        : ET_POINT * format->code_bits;
}

// ---- Groups -----------------------------------------------------------------------------------

// A grid's are longer, or it would lose too much in filling out their last words.
ET_INLINE int et_group_length(const rig_format *format) {
    return format->grid.length ? ET_LARGEST_GROUP : ET_GROUP;
}

// A scale of eight bits for each sub-block is kept where a factor would be.
ET_INLINE bool et_has_float_factors(const rig_format *format) {
    return format->scale_type == RIG_SCALE_UE4M3;
}

ET_INLINE bool et_has_factors(const rig_format *format) {
    return format->factor_length || et_has_float_factors(format);
}

// How many elements of a group are scaled alike.
ET_INLINE int et_run_length(const rig_format *format) {
    if (et_has_float_factors(format))
        return RIG_SUB_BLOCK;
    return format->factor_length ? format->factor_length : ET_GROUP;
}

// Each run has a factor of this width, and with an offset then its minimum's. A grid's is halved.
ET_INLINE int et_factor_bits(const rig_format *format) {
    int count = et_group_length(format) / et_run_length(format) * (1 + format->has_offset);
    return count > 2 ? 16 / count : 8;
}

// Bytes from the start of a group to its codes.
ET_INLINE uint64_t et_codes_offset(const rig_format *format) {
    return et_has_factors(format) ? ET_VECTOR : 0;
}

ET_INLINE uint64_t et_group_size(const rig_format *format) {
    uint64_t bits = (uint64_t)(et_group_length(format) / ET_POINT) * et_point_bits(format);
    return et_codes_offset(format) + (bits + 31) / 32 * ET_LINE;
}

// ---- Blocks -----------------------------------------------------------------------------------

// The bytes of a block's scales, and of its minimums, which are taken away. Before factors they
// are a line of F32. Otherwise they are a shared vector of F16, or of BF16 for powers of two.
ET_INLINE uint64_t et_scales_size(const rig_format *format) {
    return et_has_float_factors(format) ? 0 : format->factor_length ? ET_LINE : ET_VECTOR;
}

ET_INLINE uint64_t et_header_size(const rig_format *format) {
    return et_scales_size(format) * (1 + format->has_offset);
}

// Bytes from the start of a panel to the element that starts a block, or to its end.
ET_INLINE uint64_t et_block_offset(const rig_format *format, uint64_t element) {
    uint64_t n_groups = format->block_length / et_group_length(format);
    return element / format->block_length *
           (et_header_size(format) + n_groups * et_group_size(format));
}

// ---- Caches, which are not packed -------------------------------------------------------------

// True for the blocks that the kernels can write, and multiply by where they lie. One has an F16
// scale and perhaps an offset, and ends with 32 bytes or with sixteen pairs of nibbles. Fifth bits
// come just before those.
ET_INLINE bool et_is_cache_format(const rig_format *format) {
    int bits = format->code_bits;
    et_coding coding = format->quantize ? et_coding_of(format) : ET_GRID;
    return (coding == ET_SIGNED || coding == ET_UNSIGNED ||
            (coding == ET_LOOKED_UP && bits == 4)) &&
           format->has_offset == (coding == ET_UNSIGNED) && (bits == 4 || bits == 5 || bits == 8) &&
           format->block_length == ET_GROUP && format->scale_type == RIG_SCALE_F16 &&
           format->block_size == 2 + 2 * format->has_offset + 4 * bits;
}

ET_INLINE int et_low_bits_at(const rig_format *format) {
    return format->block_size - (format->code_bits == 8 ? ET_GROUP : ET_GROUP / 2);
}

ET_INLINE int et_fifth_bits_at(const rig_format *format) {
    return et_low_bits_at(format) - ET_GROUP / 8;
}

#endif
