// The layout of constant weights on a GPU.
//
// Threads side by side own neighbouring rows, so every piece of a row lies beside the same piece of
// the other rows of its band, and their loads coalesce. A row is cut into runs of 32 elements. A
// band holds these planes, in which each piece is there once for each of its rows:
//
//     for each run        `n_quads` quads of floats, or of the codes' low bits
//     for each run        `n_high` words of their high bits, or of a grid's indices and signs
//     for each few runs   a word of what else a grid needs, with `extra_bits` for each
//     for each few runs   a word of scales, with `scale_bits` for each
//     for each 8 runs     `n_outer` words, the first with the scales' own F16 scale and minimum
//     for each block      an F16, if that is the only scale of several runs
//
// Nothing is rounded, and no type grows by more than a quarter.
#ifndef RIG_GPU_PACKING_H
#define RIG_GPU_PACKING_H

#include "outrigger/driver.h"

#include <math.h>

#define RIG_RUN 32
#define RIG_BAND 8

typedef enum rig_scales {
    RIG_NO_SCALES,
    RIG_F16_SCALE,
    RIG_F16_SCALE_AND_MINIMUM,
    RIG_SHARED_F16_SCALE, // in the last plane
    RIG_EXPONENT_SCALE,
    RIG_ODD_SCALE, // n for 2n + 1
    RIG_BYTE_SCALE,
    RIG_BYTE_SCALE_AND_MINIMUM,
    RIG_BYTE_SCALE_PER_HALF,
    RIG_E4M3_SCALE_PER_HALF,
    RIG_ODD_SCALE_PER_HALF,
    RIG_NIBBLE_SCALE_AND_MINIMUM_PER_HALF,
    RIG_SIX_BIT_SCALE_PER_HALF, // less 32; their top two bits fill the second outer word
} rig_scales;

// With one quad, byte i holds the low four bits of codes i and i + 16. The high bits of code
// 4j + b are at bit j * n_high of byte b, counting on into the same byte of the next word. With no
// quad, the first two words hold a code's low two bits in that way, and any third its third bit.
// Codes of one bit are high bits with no low ones.
//
// For a grid, the words hold the low byte of each index, and then a byte for each eight weights if
// all have signs. The extra bits are the rest of each index, and then any lone sign bits.
typedef struct rig_packed_format {
    uint8_t n_quads, n_high;
    uint8_t bias; // taken from each code
    rig_scales scales;
    uint8_t scale_bits, extra_bits, n_outer;
} rig_packed_format;

// Chosen by the widths of the type's codes and factors.
rig_packed_format rig_packed_format_of(rig_type type);

// In bytes, or 0. A device has one copy, for all its weights of that type.
size_t rig_codebook_size(rig_type type);

// A weight that is larger than a binding is split into parts, each with some rows of every matrix.
typedef struct rig_packing {
    int64_t band_size; // bytes
    int64_t rows_per_part;
    int n_parts; // 0 if it cannot be packed, or would gain nothing
} rig_packing;

rig_packing rig_packing_of(const rig_tensor *weight, size_t binding_size);

// The rows of part number `part`, with a stride along axis 1 that steps over a band.
rig_tensor rig_packed_part(const rig_tensor *weight, const rig_packing *packing, int part);
size_t rig_packed_size(const rig_tensor *part);

// Bounds on a quantised or 16-bit weight's magnitudes. The second is of its least step, or element,
// that is not zero.
typedef struct rig_weight_range {
    float largest, smallest;
} rig_weight_range;

#define RIG_EMPTY_RANGE ((rig_weight_range){0, INFINITY})

// The power of two that puts a weight well within F16's range, or 0 if it spans too much.
float rig_gain_for_halves(rig_type type, rig_weight_range range);

// Writes band number `band` of a part, counting through its matrices, from `weight->host`.
rig_weight_range rig_pack_band(const rig_tensor *weight, const rig_packing *packing, int part,
                               int64_t band, void *out);

#endif
