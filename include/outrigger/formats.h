// How each element type is stored, for a driver that packs weights into a layout of its own.
//
// Every quantised type is seen the same way. A block is cut into sub-blocks of 16 weights, and
//
//     weight = scale * factor * level(code) + offset * offset_factor
//
// where the scale and the offset belong to the block, and the two factors to the sub-block.
//
// A grid type takes its levels from a codebook, several at a time. Its codes are just those levels,
// so it can be read like any other, but a copy stays small only if it keeps the indices and signs.
#ifndef OUTRIGGER_FORMATS_H
#define OUTRIGGER_FORMATS_H

#include "core.h"

#define RIG_SUB_BLOCK 16
#define RIG_MAX_BLOCK_LENGTH 256

typedef enum rig_scale_type {
    RIG_SCALE_F16,
    RIG_SCALE_E8M0, // one byte e, for 2^(e - 128)
    // One byte b for each sub-block, for 128 times the F16 whose bits are b << 7. That is half of
    // an unsigned E4M3 float. As `scale_bits` it is under 128.
    RIG_SCALE_UE4M3,
} rig_scale_type;

// Each `length` weights have an index, and their levels are points[index * length] onwards. Each
// eight weights also have `sign_bits`:
//
//     8   bit i negates level i, which is positive in the codebook
//     7   the same, but the last bit is not stored, since it makes the number of set bits even
//     1   if it is set, 2 is taken from all eight levels
//
// A grid type has blocks of 256, an F16 scale and no offset. Its factors are odd, from 1 to 31.
typedef struct rig_grid {
    const int8_t *points; // 1 << index_bits of them; NULL unless it is a grid type
    int length;           // 4 or 8
    int index_bits;       // 8 to 11
    int sign_bits;
} rig_grid;

typedef struct rig_format {
    const char *name;
    int block_length;   // elements
    int block_size;     // bytes
    int number_in_gguf; // -1 if GGUF has no number for it

    // The rest are only for quantised types, whose blocks hold 32, 64, 128 or 256 weights.
    int code_bits;
    // level(code) is levels[code], or without a table (int8_t)(code - zero_code).
    int zero_code;
    const int8_t *levels; // 16 of them
    int largest_level;    // in magnitude

    rig_scale_type scale_type;
    int scale_at; // bytes into the block
    bool has_offset;
    int offset_at; // it is an F16

    // How many weights share their factors: 16 or 32, in a block of 256. With 0, both factors
    // are 1.
    int factor_length;
    // Without an offset, factors are signed. With one, factors and negated offset factors are not.
    int factor_bits;

    // Makes one block. NULL for the types that only weights have, most of which need a search.
    void (*quantize)(const float *values, void *block);

    int scale_shift; // the scale is what is stored, over 2^scale_shift
    // The F16 scale is in the top four bits of four 16-bit words, the lowest first.
    bool has_split_scale;
    rig_grid grid;
} rig_format;

// One sub-block, whatever its format, as unpack() in services.h gives it.
typedef struct rig_unpacked {
    uint8_t codes[RIG_SUB_BLOCK];
    int8_t levels[RIG_SUB_BLOCK];
    int factor, offset_factor;
    uint16_t scale_bits, offset_bits; // its block's, as they are stored, but in one piece
    float scale, offset;              // with their factors: weight = scale * level + offset
    // In a grid type. There are two or four indices, and seven sign bits come with their eighth.
    uint16_t indices[RIG_SUB_BLOCK / 4];
    uint8_t signs[RIG_SUB_BLOCK / 8];
} rig_unpacked;

#endif
