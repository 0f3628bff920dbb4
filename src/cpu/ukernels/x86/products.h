// The integer multiply-adds that the x86 kernels are built on.
//
// VNNI does in one instruction what AVX2 does in two or three. Its two encodings, AVX-VNNI's and
// AVX-512's, are written out here, so that all the code around them is plain AVX2.
#ifndef RIG_CPU_UKERNELS_X86_PRODUCTS_H
#define RIG_CPU_UKERNELS_X86_PRODUCTS_H

#include "cpu/ukernels/generic/simd.h"

#if defined(RIG_WITH_EVEX)
#define ENCODING "%{evex%} "
#else
#define ENCODING "%{vex%} "
#endif

INLINE __m256i load_256(const void *from) {
    return _mm256_loadu_si256((const __m256i *)from);
}

// A float broadcast needs no arithmetic unit.
INLINE __m256i load_32_everywhere(const void *from) {
    float bits;
    memcpy(&bits, from, sizeof bits);
    return (__m256i)_mm256_set1_ps(bits);
}

INLINE __m256i load_64_everywhere(const void *from) {
    double bits;
    memcpy(&bits, from, sizeof bits);
    return (__m256i)_mm256_set1_pd(bits);
}

// Adds two products of 16-bit integers to each lane.
INLINE __m256i add_i16_products(__m256i sums, __m256i a, __m256i b) {
#if defined(RIG_WITH_VNNI)
    __asm__(ENCODING "vpdpwssd %2, %1, %0" : "+x"(sums) : "x"(a), "x"(b));
#else
    // Left to itself the compiler regroups the sums and spills them, or moves them between
    // registers.
    __asm__("vpaddd %1, %0, %0" : "+x"(sums) : "x"(_mm256_madd_epi16(a, b)));
#endif
    return sums;
}

// Adds four products of unsigned and signed bytes to each lane, which only widen() can read.
INLINE __m256i add_i8_products(__m256i sums, __m256i without_sign, __m256i with_sign) {
#if defined(RIG_WITH_VNNI)
    __asm__(ENCODING "vpdpbusd %2, %1, %0" : "+x"(sums) : "x"(without_sign), "x"(with_sign));
#else
    sums = _mm256_add_epi16(sums, _mm256_maddubs_epi16(without_sign, with_sign));
    __asm__("" : "+x"(sums));
#endif
    return sums;
}

INLINE __m256i i8_products(__m256i without_sign, __m256i with_sign) {
#if defined(RIG_WITH_VNNI)
    return add_i8_products(_mm256_setzero_si256(), without_sign, with_sign);
#else
    return _mm256_maddubs_epi16(without_sign, with_sign);
#endif
}

INLINE vi widen(__m256i sums) {
#if defined(RIG_WITH_VNNI)
    return (vi)sums;
#else
    return (vi)_mm256_madd_epi16(sums, _mm256_set1_epi16(1));
#endif
}

// Arithmetic on such sums, which may wrap.
#if defined(RIG_WITH_VNNI)
typedef uint32_t i8_sums __attribute__((vector_size(32)));
#else
typedef uint16_t i8_sums __attribute__((vector_size(32)));
#endif

#endif
