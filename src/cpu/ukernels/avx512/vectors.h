// What x86/wide.h needs, in vectors of 512 bits.
#ifndef RIG_CPU_UKERNELS_AVX512_VECTORS_H
#define RIG_CPU_UKERNELS_AVX512_VECTORS_H

#include "cpu/ukernels/generic/simd.h"

enum { WIDE_LANES = 16 };
typedef float wide_f32 __attribute__((vector_size(4 * WIDE_LANES)));
typedef int32_t wide_i32 __attribute__((vector_size(4 * WIDE_LANES)));
typedef wide_i32 wide_sums;
typedef __m512i wide_bits;

INLINE wide_bits wide_load(const void *from) {
    return _mm512_loadu_si512(from);
}

INLINE wide_bits wide_everywhere(const void *from) {
    int32_t word;
    memcpy(&word, from, sizeof word);
    return _mm512_set1_epi32(word);
}

INLINE wide_f32 wide_from_f16(const void *from) {
    return (wide_f32)_mm512_cvtph_ps(_mm256_loadu_si256(from));
}

INLINE wide_i32 wide_from_bytes(const void *from) {
    return (wide_i32)_mm512_cvtepu8_epi32(_mm_loadu_si128(from));
}

INLINE wide_i32 wide_from_signed_bytes(const void *from) {
    return (wide_i32)_mm512_cvtepi8_epi32(_mm_loadu_si128(from));
}

INLINE wide_bits wide_look_up(const int8_t table[16], int plus, wide_bits indices) {
    __m128i levels = _mm_add_epi8(_mm_loadu_si128((const void *)table), _mm_set1_epi8((char)plus));
    return _mm512_shuffle_epi8(_mm512_broadcast_i32x4(levels), indices);
}

INLINE wide_bits wide_add_products(wide_bits sums, wide_bits without_sign, wide_bits with_sign) {
    return _mm512_dpbusd_epi32(sums, without_sign, with_sign);
}

INLINE wide_bits wide_products(wide_bits without_sign, wide_bits with_sign) {
    return wide_add_products(_mm512_setzero_si512(), without_sign, with_sign);
}

INLINE wide_i32 wide_widen(wide_bits sums) {
    return (wide_i32)sums;
}

#endif
