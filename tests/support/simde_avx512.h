// Comes before the AVX-512 kernels, to build them for a processor that has only AVX2.
#ifndef RIG_TESTS_SIMDE_AVX512_H
#define RIG_TESTS_SIMDE_AVX512_H

#include <immintrin.h>
#include <simde/x86/avx512/broadcast.h>
#include <simde/x86/avx512/dpbusd.h>
#include <simde/x86/avx512/dpwssd.h>
#include <simde/x86/avx512/loadu.h>
#include <simde/x86/avx512/set1.h>
#include <simde/x86/avx512/setzero.h>
#include <simde/x86/avx512/shuffle.h>

// NOLINTBEGIN(bugprone-reserved-identifier)
#define _mm512_broadcast_i32x4 simde_mm512_broadcast_i32x4
#define _mm512_dpbusd_epi32 simde_mm512_dpbusd_epi32
#define _mm512_dpwssd_epi32 simde_mm512_dpwssd_epi32
#define _mm512_loadu_si512 simde_mm512_loadu_si512
#define _mm512_set1_epi32 simde_mm512_set1_epi32
#define _mm512_setzero_si512 simde_mm512_setzero_si512
#define _mm512_shuffle_epi8 simde_mm512_shuffle_epi8

// Debian 12's SIMDe lacks these three, each of which is AVX2's own on two halves.
static inline simde__m512i from_halves(__m256i low, __m256i high) {
    __m256i halves[2] = {low, high};
    return simde_mm512_loadu_si512(halves);
}
#define WIDENED(how, bytes) from_halves(how(bytes), how(_mm_unpackhi_epi64(bytes, bytes)))
#define _mm512_cvtepi8_epi32(bytes) WIDENED(_mm256_cvtepi8_epi32, bytes)
#define _mm512_cvtepu8_epi32(bytes) WIDENED(_mm256_cvtepu8_epi32, bytes)
#define _mm512_cvtph_ps(halves)                                                                    \
    from_halves((__m256i)_mm256_cvtph_ps(_mm256_castsi256_si128(halves)),                          \
                (__m256i)_mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1)))
// NOLINTEND(bugprone-reserved-identifier)

#endif
