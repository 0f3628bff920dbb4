// Element types: their sizes, and plain conversions to and from floats.
#ifndef RIG_FORMATS_FORMATS_H
#define RIG_FORMATS_FORMATS_H

#include "outrigger/driver.h"

extern const rig_format *const rig_formats[RIG_TYPE_COUNT];

static inline bool rig_is_quantised(rig_type type) {
    return rig_formats[type]->block_length > 1;
}

static inline bool rig_is_float(rig_type type) {
    return type == RIG_TYPE_F32 || type == RIG_TYPE_F16 || type == RIG_TYPE_BF16;
}

// Floats, and those of eight bits, which are only for weights and caches.
static inline bool rig_is_any_float(rig_type type) {
    return rig_is_float(type) || type == RIG_TYPE_F8_E4M3;
}

static inline bool rig_is_integer(rig_type type) {
    return type == RIG_TYPE_I32 || type == RIG_TYPE_I64;
}

// How many blocks hold `count` elements. Avoids dividing for the types that need no division.
static inline int64_t rig_blocks(rig_type type, int64_t count) {
    return rig_is_quantised(type) ? count / rig_formats[type]->block_length : count;
}

static inline int64_t rig_row_size(rig_type type, int64_t count) {
    return rig_blocks(type, count) * rig_formats[type]->block_size;
}

// RIG_TYPE_OPAQUE if no type has that name, in either letter case.
rig_type rig_type_named(const char *name);
// The same for GGUF's number.
rig_type rig_type_numbered(int number_in_gguf);

// The sub-block that starts at element `first` of a quantised row.
void rig_unpack_at(rig_type type, const void *row, int64_t first, rig_unpacked *out);

// `count` is a whole number of blocks in both. Every type but RIG_TYPE_OPAQUE can be decoded.
void rig_dequantize(rig_type type, const void *source, float *out, int64_t count);
__attribute__((nonnull)) void rig_quantize(rig_type type, const float *values, void *out,
                                           int64_t count);

// Sets the scale of a quantised block, and its offset if it has one, as nearly as the type allows.
// Any other bytes then make a valid block, which is how tests get weights that we cannot encode.
void rig_set_block_scales(rig_type type, void *block, float scale, float offset);

static inline bool rig_can_quantize(rig_type type) {
    return rig_is_any_float(type) || type == RIG_TYPE_I32 || rig_formats[type]->quantize;
}

// Reads one element of an I32 or I64 tensor.
static inline int64_t rig_index_at(rig_type type, const void *element) {
    return type == RIG_TYPE_I64 ? *(const int64_t *)element : *(const int32_t *)element;
}

#endif
