// How each element type is stored, for a driver that packs weights into a layout of its own.
//
// Every quantised type is seen the same way. A block is cut into sub-blocks of 16 weights, and
//
//     weight = scale * factor * level(code) + offset * offset_factor
//
// where the scale and the offset belong to the block, and the two factors to the sub-block.
#ifndef OUTRIGGER_FORMATS_H
#define OUTRIGGER_FORMATS_H

#include "core.h"

#define RIG_SUB_BLOCK 16
#define RIG_MAX_BLOCK_LENGTH 256

typedef enum rig_scale_type {
    RIG_SCALE_F16,
    RIG_SCALE_E8M0, // one byte e, for 2^(e - 128)
} rig_scale_type;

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
} rig_format;

// One sub-block, whatever its format, as unpack() in services.h gives it.
typedef struct rig_unpacked {
    uint8_t codes[RIG_SUB_BLOCK];
    int8_t levels[RIG_SUB_BLOCK];
    int factor, offset_factor;
    uint16_t scale_bits, offset_bits; // its block's, as they are stored
    float scale, offset;              // with their factors: weight = scale * level + offset
} rig_unpacked;

#endif
