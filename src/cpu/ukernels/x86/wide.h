// The widest vectors that the instruction set has, for the kernels in which a lane is a row of
// weights. Those kernels take two vectors of rows, their two sides, at a time.
#ifndef RIG_CPU_UKERNELS_X86_WIDE_H
#define RIG_CPU_UKERNELS_X86_WIDE_H

#include "cpu/ukernels/x86/products.h"

#if defined(RIG_WITH_AVX512)
#include "cpu/ukernels/avx512/vectors.h"
#else
enum { WIDE_LANES = LANES };
typedef vf wide_f32;
typedef vi wide_i32;
typedef i8_sums wide_sums;
typedef __m256i wide_bits;

INLINE wide_bits wide_load(const void *from) {
    return load_256(from);
}

INLINE wide_bits wide_everywhere(const void *from) {
    return load_32_everywhere(from);
}

INLINE wide_f32 wide_from_f16(const void *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128(from));
}

INLINE wide_i32 wide_from_bytes(const void *from) {
    return (vi)_mm256_cvtepu8_epi32(_mm_loadl_epi64(from));
}

INLINE wide_i32 wide_from_signed_bytes(const void *from) {
    return (vi)_mm256_cvtepi8_epi32(_mm_loadl_epi64(from));
}

INLINE wide_bits wide_look_up(const int8_t table[16], int plus, wide_bits indices) {
    __m256i twice = _mm256_broadcastsi128_si256(_mm_loadu_si128((const void *)table));
    return _mm256_shuffle_epi8(_mm256_add_epi8(twice, _mm256_set1_epi8((char)plus)), indices);
}

#define wide_add_products add_i8_products
#define wide_products i8_products
#define wide_widen widen
#endif

enum { SIDES = 2, SIDE_PANELS = SIDES * WIDE_LANES / RIG_PANEL };

typedef uint8_t wide_u8 __attribute__((vector_size(4 * WIDE_LANES)));
typedef uint16_t wide_u16 __attribute__((vector_size(4 * WIDE_LANES)));
typedef int16_t wide_i16 __attribute__((vector_size(4 * WIDE_LANES)));

INLINE wide_f32 wide_floats(wide_i32 whole) {
    return __builtin_convertvector(whole, wide_f32);
}

INLINE void wide_store(void *to, wide_f32 value) {
    memcpy(to, &value, sizeof value);
}

// The panels that hold the two sides: one, or else two that are `pitch` apart.
typedef struct sides {
    const char *first;
    int64_t pitch;
} sides;

// A last panel that has no partner is its own, and its results are stored twice.
INLINE sides sides_from(const void *panels, int64_t pitch, int first, int n_panels) {
    return (sides){(const char *)panels + first * pitch, first + 1 < n_panels ? pitch : 0};
}

// A side's part of the array at `offset` in a panel, which has `size` bytes for each row.
INLINE const char *side_of(sides w, int side, int64_t offset, int size) {
    return w.first + offset + side * (SIDE_PANELS == 1 ? (int64_t)WIDE_LANES * size : w.pitch);
}

#endif
