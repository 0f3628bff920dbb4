// The formats' common form as the integer kernels see it, whatever the instruction set.
//
// A group of 256 weights is eight blocks of 32, and a weight is scale * level + offset, where the
// scale belongs to its block (or in some types to half of it).
#ifndef RIG_CPU_UKERNELS_GENERIC_QUANTISED_H
#define RIG_CPU_UKERNELS_GENERIC_QUANTISED_H

#include "cpu/ukernels/generic/simd.h"
#include "formats/formats.h"
#include "formats/unpack.h"

#include <stdalign.h>

enum { BLOCK = 32, GROUP_BLOCKS = RIG_GROUP / BLOCK };

// Activations rounded to -127..127, with a scale for each block as in Q8_0. Blocks beyond the end
// of a row are all zero.
typedef struct quantised_group {
    alignas(32) int8_t codes[GROUP_BLOCKS][BLOCK];
    float scale[GROUP_BLOCKS];
    float sum[GROUP_BLOCKS]; // of the rounded values, for the weights' offsets to multiply
    float first_half_sum[GROUP_BLOCKS];
} quantised_group;

// True if each half of a block has its own scale, and its own offset if there are any.
INLINE bool is_halved(rig_type type) {
    const rig_format *format = rig_format_of(type);
    return format->factor_length == RIG_SUB_BLOCK || format->scale_type == RIG_SCALE_UE4M3;
}

// True if a whole group is stored as one piece.
INLINE bool is_k_type(rig_type type) {
    return rig_format_of(type)->block_length == RIG_GROUP;
}

INLINE bool has_offsets(rig_type type) {
    return rig_format_of(type)->has_offset;
}

INLINE int largest_level(rig_type type) {
    return rig_format_of(type)->largest_level;
}

INLINE int64_t group_bytes(rig_type type) {
    const rig_format *format = rig_format_of(type);
    return (int64_t)(RIG_GROUP / format->block_length) * format->block_size;
}

// For tables of the functions that RIG_EACH_FORMAT has defined, one for each format.
#define LIST_GEMV(NAME, name) [RIG_TYPE_##NAME] = gemv_##NAME,
#define LIST_PACK(NAME, name) [RIG_TYPE_##NAME] = pack_##NAME,

// These expect pack() to be defined, with the type as its first parameter. They define
// ISA(pack_i8).
#define DEFINE_PACK(NAME, name)                                                                    \
    static void pack_##NAME(rig_weights weights, int length, void *out) {                          \
        pack(RIG_TYPE_##NAME, weights, length, out);                                               \
    }
#define DEFINE_PACKERS                                                                             \
    RIG_EACH_FORMAT(DEFINE_PACK)                                                                   \
    void ISA(pack_i8)(rig_weights weights, int length, void *out) {                                \
        static rig_pack_fn *const packs[] = {RIG_EACH_FORMAT(LIST_PACK)};                          \
        packs[weights.type](weights, length, out);                                                 \
    }

// ---- Any format, through its unpacker ---------------------------------------------------------

// Where the format's own block starts, of which `block` is a part.
INLINE const char *stored_block(rig_type type, const char *group, int block) {
    const rig_format *format = rig_format_of(type);
    return group + (ptrdiff_t)(block * BLOCK / format->block_length) * format->block_size;
}

INLINE int sub_block_number(rig_type type, int block, int half) {
    return (2 * block + half) & (rig_format_of(type)->block_length / RIG_SUB_BLOCK - 1);
}

INLINE rig_sub_block unpack_half(rig_type type, const char *group, int block, int half) {
    return rig_unpack(type, stored_block(type, group, block), sub_block_number(type, block, half));
}

// For where no instruction does this. Inlined, it would be most of the portable kernels.
__attribute__((noinline, unused)) static void
look_up_levels(const int8_t *table, const uint8_t *codes, int8_t *restrict out) {
    UNROLLED for (int i = 0; i < RIG_SUB_BLOCK; i++) out[i] = table[codes[i]];
}

// The first (0) or second (1) half of a block.
INLINE rig_i8x16 unpack_levels(rig_type type, const char *group, int block, int half) {
    const rig_format *format = rig_format_of(type);
    rig_u8x16 codes = unpack_half(type, group, block, half).codes;
    if (!format->levels)
        return (rig_i8x16)(codes - (uint8_t)format->zero_code);
#if defined(RIG_WITH_AVX2)
    return (rig_i8x16)_mm_shuffle_epi8(_mm_loadu_si128((const void *)format->levels),
                                       (__m128i)codes);
#elif defined(RIG_WITH_NEON)
    return (rig_i8x16)vqtbl1q_s8(vld1q_s8(format->levels), (uint8x16_t)codes);
#else
    rig_i8x16 levels = {0};
    look_up_levels(format->levels, (const uint8_t *)&codes, (int8_t *)&levels);
    return levels;
#endif
}

// What the factor multiplies.
INLINE float unpack_unit(rig_type type, const char *group, int block, int half) {
    const rig_format *format = rig_format_of(type);
    uint16_t bits = rig_scale_bits(format, stored_block(type, group, block),
                                   sub_block_number(type, block, half));
    return format->scale_type == RIG_SCALE_E8M0
               ? rig_from_e8m0(bits)
               : from_f16(rig_scale_half(format, bits)) * rig_scale_gain(format);
}

INLINE float unpack_scale(rig_type type, const char *group, int block, int half) {
    return unpack_unit(type, group, block, half) *
           (float)unpack_half(type, group, block, half).factor;
}

INLINE float unpack_offset(rig_type type, const char *group, int block, int half) {
    if (!has_offsets(type))
        return 0;
    return from_f16(rig_half_at(stored_block(type, group, block), rig_format_of(type)->offset_at)) *
           (float)unpack_half(type, group, block, half).offset_factor;
}

// ---- For tuned readers ------------------------------------------------------------------------

// A block of 32 ends with its low bits, and has any fifth bits just before those.
INLINE const char *low_bits_of(rig_type type, const char *group, int block) {
    return stored_block(type, group, block + 1) - BLOCK / 2;
}

INLINE const char *fifth_bits_of(rig_type type, const char *group, int block) {
    return low_bits_of(type, group, block) - BLOCK / 8;
}

INLINE const char *k_low_bits_of(rig_type type, const char *group, int block) {
    return group + group_bytes(type) - RIG_GROUP / 2 + (ptrdiff_t)(block / 2) * BLOCK;
}

INLINE void prefetch_group(rig_type type, const char *group) {
    UNROLLED for (int offset = 0; offset < group_bytes(type); offset += 64)
        __builtin_prefetch(group + PREFETCH_DISTANCE + offset);
}

#endif
