// What a format's file is written with. Each such file has a block's layout, a rig_format, and an
// unpacker, which kernels inline and call with constant sub-block numbers.
#ifndef RIG_FORMATS_FORMAT_H
#define RIG_FORMATS_FORMAT_H

#include "outrigger/formats.h"
#include "util/half.h"

#define RIG_INLINE static inline __attribute__((always_inline))

typedef uint8_t rig_u8x16 __attribute__((vector_size(RIG_SUB_BLOCK)));
typedef int8_t rig_i8x16 __attribute__((vector_size(RIG_SUB_BLOCK)));

// An unpacker sets only the factors that its format has.
typedef struct rig_sub_block {
    rig_u8x16 codes;
    int factor, offset_factor;
} rig_sub_block;

// Bits `first` and up, `width` of them, of each of the sixteen bytes from bytes[at].
RIG_INLINE rig_u8x16 rig_bits_of(const void *bytes, int at, int first, int width) {
    rig_u8x16 all;
    memcpy(&all, (const char *)bytes + at, sizeof all);
    return all >> (uint8_t)first & (uint8_t)((1 << width) - 1);
}

// Two bits of each of 256 codes, in 64 bytes. Each 128 codes use 32 of them, from the bottom up.
RIG_INLINE rig_u8x16 rig_two_bit_plane(const uint8_t *bytes, int sub) {
    return rig_bits_of(bytes, sub / 8 * 32 + sub % 2 * 16, sub / 2 % 4 * 2, 2);
}

// One bit of each of 256 codes: that of code i is bit i / 32 of byte i % 32.
RIG_INLINE rig_u8x16 rig_one_bit_plane(const uint8_t *bytes, int sub) {
    return rig_bits_of(bytes, sub % 2 * 16, sub / 2, 1);
}

// Four bits of each of 32 codes: byte i has code i in its low half and code i + 16 in its high.
RIG_INLINE rig_u8x16 rig_nibbles(const uint8_t *bytes, int sub) {
    return rig_bits_of(bytes, 0, 4 * sub, 4);
}

// The fifth bit of each of 32 codes, in place: that of code i is bit i of four bytes.
RIG_INLINE rig_u8x16 rig_fifth_bits(const uint8_t *bytes, ptrdiff_t sub) {
    typedef uint64_t words __attribute__((vector_size(RIG_SUB_BLOCK)));
    const uint64_t every_byte = 0x0101010101010101U, own_bit = 0x8040201008040201U;
    words copies = {bytes[2 * sub] * every_byte, bytes[2 * sub + 1] * every_byte};
    return (rig_u8x16)((rig_u8x16)(copies & own_bit) != 0) & 16;
}

// These round 32 values as ggml does, so that a cache we fill is one that stock could have filled.
// Scales and offsets are F16, and `high` is NULL for codes of four bits.
uint16_t rig_quantize_bytes(const float *values, int8_t *codes);
uint16_t rig_quantize_centred(const float *values, uint8_t *low, uint8_t *high);
uint16_t rig_quantize_from_least(const float *values, uint16_t *out_offset, uint8_t *low,
                                 uint8_t *high);

#endif
