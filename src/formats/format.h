// What a format's file is written with. Each such file has a block's layout, a rig_format, and an
// unpacker, which kernels inline and call with constant sub-block numbers.
#ifndef RIG_FORMATS_FORMAT_H
#define RIG_FORMATS_FORMAT_H

#include "formats/grids.h"
#include "outrigger/formats.h"
#include "util/half.h"

#define RIG_INLINE static inline __attribute__((always_inline))
#define RIG_UNROLLED _Pragma("GCC unroll 4")

typedef uint8_t rig_u8x16 __attribute__((vector_size(RIG_SUB_BLOCK)));
typedef int8_t rig_i8x16 __attribute__((vector_size(RIG_SUB_BLOCK)));
typedef uint32_t rig_u32x4 __attribute__((vector_size(RIG_SUB_BLOCK)));
typedef uint64_t rig_u64x2 __attribute__((vector_size(RIG_SUB_BLOCK)));

// An unpacker sets only the factors that its format has. That of a grid type sets the indices and
// the signs, as they are stored, and not the codes.
typedef struct rig_sub_block {
    rig_u8x16 codes;
    int factor, offset_factor;
    unsigned indices[RIG_SUB_BLOCK / 4], signs[RIG_SUB_BLOCK / 8];
} rig_sub_block;

RIG_INLINE uint32_t rig_word_at(const void *bytes) {
    uint32_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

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

// All ones for each set bit, where that of code i is bit i % 8 of byte i / 8.
RIG_INLINE rig_u8x16 rig_where_set(const uint8_t *bytes, ptrdiff_t sub) {
    const uint64_t every_byte = 0x0101010101010101U, own_bit = 0x8040201008040201U;
    rig_u64x2 copies = {bytes[2 * sub] * every_byte, bytes[2 * sub + 1] * every_byte};
    return (rig_u8x16)((rig_u8x16)(copies & own_bit) != 0);
}

// The fifth bit of each of 32 codes, in place.
RIG_INLINE rig_u8x16 rig_fifth_bits(const uint8_t *bytes, ptrdiff_t sub) {
    return rig_where_set(bytes, sub) & 16;
}

// Twice nibble number `n`, and 1.
RIG_INLINE int rig_odd_factor(const uint8_t *nibbles, int n) {
    return 2 * (nibbles[n / 2] >> n % 2 * 4 & 15) + 1;
}

// For one half of a run of 32 that has a word of four times seven sign bits, and an odd factor.
RIG_INLINE rig_sub_block rig_signs_and_factor(const uint8_t *bytes, int half) {
    uint32_t word = rig_word_at(bytes);
    return (rig_sub_block){.factor = (int)(word >> 27 | 1),
                           .signs = {word >> 14 * half & 127, word >> (14 * half + 7) & 127}};
}

// These round 32 values as ggml does, so that a cache we fill is one that stock could have filled.
// Scales and offsets are F16, and `high` is NULL for codes of four bits.
uint16_t rig_quantize_bytes(const float *values, int8_t *codes);
uint16_t rig_quantize_centred(const float *values, uint8_t *low, uint8_t *high);
uint16_t rig_quantize_from_least(const float *values, uint16_t *out_offset, uint8_t *low,
                                 uint8_t *high);
uint16_t rig_quantize_to_levels(const float *values, const int8_t levels[16], uint8_t *low);

#endif
