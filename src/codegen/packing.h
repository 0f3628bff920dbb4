// The layout of constant weights on a GPU.
//
// Threads side by side own neighbouring rows, so every piece of a row lies beside the same piece of
// the other rows of its band, and their loads coalesce. A row is cut into runs of 32 elements. A
// band holds these planes, in which each piece is there once for each of its rows:
//
//     for each run        `n_quads` quads of floats, or of the codes' low bits
//     for each run        `n_high` words of their high bits
//     for each run or two a word of scales
//     for each 8 runs     a word of the scales' own F16 scale and minimum, in the K types
//
// Nothing is rounded, and only IQ4_NL, whose levels are looked up here, grows by more than 3%.
#ifndef RIG_CODEGEN_PACKING_H
#define RIG_CODEGEN_PACKING_H

#include "outrigger/driver.h"

#define RIG_RUN 32
#define RIG_BAND 8

typedef enum rig_scales {
    RIG_NO_SCALES,
    RIG_F16_SCALE,             // 16 bits a run
    RIG_F16_SCALE_AND_MINIMUM, // 32 bits
    RIG_BYTE_SCALE_AND_MINIMUM,
    RIG_BYTE_SCALE_PER_HALF,
} rig_scales;

// With one quad, byte i holds the low four bits of codes i and i + 16. The high bits of code
// 4j + b are at bit j * n_high of byte b, counting on into the same byte of the next word.
typedef struct rig_packed_format {
    uint8_t n_quads, n_high;
    uint8_t bias; // taken from each code
    rig_scales scales;
} rig_packed_format;

extern const rig_packed_format rig_packed_formats[RIG_TYPE_COUNT];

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

// Writes band number `band` of a part, counting through its matrices, from `weight->host`.
void rig_pack_band(const rig_tensor *weight, const rig_packing *packing, int part, int64_t band,
                   void *out);

#endif
