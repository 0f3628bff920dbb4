// Vectors of floats as wide as the instruction set has, in the compiler's own vector notation.
// Only what that notation cannot say well is written once for each instruction set.
#ifndef RIG_CPU_UKERNELS_GENERIC_SIMD_H
#define RIG_CPU_UKERNELS_GENERIC_SIMD_H

#include "cpu/ukernels/ukernels.h"
#include "formats/f8_e4m3.h"
#include "util/four.h"
#include "util/half.h"

#if defined(RIG_WITH_AVX2)
#include <immintrin.h>
enum { LANES = 8 };
#elif defined(RIG_WITH_NEON)
#include <arm_neon.h>
enum { LANES = 4 };
#else
enum { LANES = 4 };
#endif

enum { PANEL_VECTORS = RIG_PANEL / LANES };

typedef float vf __attribute__((vector_size(4 * LANES)));
typedef double vd __attribute__((vector_size(4 * LANES)));
typedef int32_t vi __attribute__((vector_size(4 * LANES)));
typedef uint32_t vu __attribute__((vector_size(4 * LANES)));
typedef uint16_t vh __attribute__((vector_size(2 * LANES)));
typedef float unaligned_vf __attribute__((vector_size(4 * LANES), aligned(4), may_alias));
typedef uint16_t unaligned_vh __attribute__((vector_size(2 * LANES), aligned(2), may_alias));

INLINE vf vf_all(float value) {
    return value - (vf){0};
}

INLINE vf vf_load(const float *from) {
    return *(const unaligned_vf *)from;
}

INLINE void vf_store(float *to, vf value) {
    *(unaligned_vf *)to = value;
}

// Keeps a value in a register, in the order written, where the compiler would load it again and
// again.
INLINE vf vf_held(vf value) {
#if defined(RIG_WITH_AVX2)
    __asm__ volatile("" : "+x"(value));
#endif
    return value;
}

// These two take any count above 0, and touch only that many floats or a whole vector.
INLINE vf vf_load_some(const float *from, int64_t count, float padding) {
    if (count >= LANES)
        return vf_load(from);
#if defined(RIG_WITH_AVX2)
    vi is_there = (vi){0, 1, 2, 3, 4, 5, 6, 7} < (int32_t)count;
    return (vf)((vi)_mm256_maskload_ps(from, (__m256i)is_there) |
                ((vi)vf_all(padding) & ~is_there));
#else
    return (vf){from[0], count > 1 ? from[1] : padding, count > 2 ? from[2] : padding, padding};
#endif
}

INLINE void vf_store_some(float *to, vf value, int64_t count) {
    if (count >= LANES) {
        vf_store(to, value);
        return;
    }
#if defined(RIG_WITH_AVX2) // whose masked store is slow on AMD's processors
    __m128 four = _mm256_castps256_ps128(value);
    if (count & 4) {
        _mm_storeu_ps(to, four);
        four = _mm256_extractf128_ps(value, 1);
        to += 4;
    }
#else
    vf four = value;
#endif
    if (count & 3)
        to[0] = four[0];
    if (count & 2)
        to[1] = four[1];
    if ((count & 3) == 3)
        to[2] = four[2];
}

INLINE vf vf_select(vi condition, vf yes, vf no) {
#if defined(RIG_WITH_AVX2)
    return _mm256_blendv_ps(no, yes, (__m256)condition);
#else
    return (vf)((condition & (vi)yes) | (~condition & (vi)no));
#endif
}

// Both give `b` if either operand is NaN.
INLINE vf vf_max(vf a, vf b) {
#if defined(RIG_WITH_AVX2)
    return _mm256_max_ps(a, b);
#else
    return vf_select(a > b, a, b);
#endif
}

INLINE vf vf_min(vf a, vf b) {
#if defined(RIG_WITH_AVX2)
    return _mm256_min_ps(a, b);
#else
    return vf_select(a < b, a, b);
#endif
}

// So this passes on a NaN in their first.
INLINE vf vf_or_nan_of(vf a, vf result) {
    return (vf)((vi)result | (a != a)); // NOLINT(misc-redundant-expression)
}

// Integer order is float order for magnitudes, and lets a NaN through.
INLINE vf vf_larger_size(vf a, vf b) {
#if defined(RIG_WITH_AVX2)
    return (vf)_mm256_max_epi32((__m256i)a, (__m256i)b);
#else
    return vf_select((vi)a > (vi)b, a, b);
#endif
}

INLINE bool vi_any(vi condition) {
#if defined(RIG_WITH_AVX2)
    return _mm256_movemask_ps((vf)condition) != 0;
#else
    return (condition[0] | condition[1] | condition[2] | condition[3]) != 0;
#endif
}

INLINE vf vf_abs(vf a) {
    return (vf)((vi)a & INT32_MAX);
}

// `magnitude` must not be negative.
INLINE vf vf_with_sign(vf magnitude, vf sign) {
    return (vf)((vi)magnitude | ((vi)sign & INT32_MIN));
}

INLINE vf vf_from_ints(vi a) {
    return __builtin_convertvector(a, vf);
}

// To the nearest, or to the even one of two. The floats must be small.
INLINE vi vf_round(vf a) {
#if defined(RIG_WITH_AVX2)
    return (vi)_mm256_cvtps_epi32(a);
#else
    return (vi)(a + 0x1.8p23F) - (vi)vf_all(0x1.8p23F);
#endif
}

// Lanes that fit 16 bits, as those, in order.
INLINE vu vu_pack_halves(vu a, vu b) {
#if defined(RIG_WITH_AVX2)
    return (vu)_mm256_permute4x64_epi64(_mm256_packus_epi32((__m256i)a, (__m256i)b), 0xd8);
#else
    return (vu){a[0], a[2], b[0], b[2]} | (vu){a[1], a[3], b[1], b[3]} << 16;
#endif
}

// Likewise those that fit a signed byte.
INLINE vi vi_pack_bytes(const vi four[4]) {
#if defined(RIG_WITH_AVX2)
    __m256i bytes = _mm256_packs_epi16(_mm256_packs_epi32((__m256i)four[0], (__m256i)four[1]),
                                       _mm256_packs_epi32((__m256i)four[2], (__m256i)four[3]));
    return (vi)_mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
#elif defined(RIG_WITH_NEON)
    return (vi)vuzp1q_s8((int8x16_t)vuzp1q_s16((int16x8_t)four[0], (int16x8_t)four[1]),
                         (int8x16_t)vuzp1q_s16((int16x8_t)four[2], (int16x8_t)four[3]));
#else
    int8_t each[4 * LANES];
    for (int i = 0; i < 4 * LANES; i++)
        each[i] = (int8_t)four[i / LANES][i % LANES];
    vi bytes;
    memcpy(&bytes, each, sizeof bytes);
    return bytes;
#endif
}

// Half 0 or 1 of the floats.
INLINE vd vd_from_half(vf a, int half) {
#if defined(RIG_WITH_AVX2)
    return _mm256_cvtps_pd(half ? _mm256_extractf128_ps(a, 1) : _mm256_castps256_ps128(a));
#elif defined(RIG_WITH_NEON)
    return half ? vcvt_high_f64_f32(a) : vcvt_f64_f32(vget_low_f32(a));
#else
    return half ? (vd){a[2], a[3]} : (vd){a[0], a[1]};
#endif
}

INLINE vf vf_sqrt(vf a) {
    for (int i = 0; i < LANES; i++)
        a[i] = __builtin_sqrtf(a[i]);
    return a;
}

INLINE float vf_sum(vf a) {
#if defined(RIG_WITH_AVX2)
    __m128 half = _mm256_castps256_ps128(a) + _mm256_extractf128_ps(a, 1);
    half += _mm_movehl_ps(half, half);
    return half[0] + half[1];
#else
    return (a[0] + a[1]) + (a[2] + a[3]);
#endif
}

// Stores the sums of four vectors.
INLINE void vf_sum4(const vf a[4], float *out) {
#if defined(RIG_WITH_AVX2)
    __m256 ab = _mm256_unpacklo_ps(a[0], a[1]) + _mm256_unpackhi_ps(a[0], a[1]);
    __m256 cd = _mm256_unpacklo_ps(a[2], a[3]) + _mm256_unpackhi_ps(a[2], a[3]);
    __m256 all = _mm256_shuffle_ps(ab, cd, 0x44) + _mm256_shuffle_ps(ab, cd, 0xee);
    _mm_storeu_ps(out, _mm256_castps256_ps128(all) + _mm256_extractf128_ps(all, 1));
#elif defined(RIG_WITH_NEON)
    vst1q_f32(out, vpaddq_f32(vpaddq_f32(a[0], a[1]), vpaddq_f32(a[2], a[3])));
#else
    for (int i = 0; i < 4; i++)
        out[i] = vf_sum(a[i]);
#endif
}

// No lane may be NaN.
INLINE float vf_largest(vf a) {
#if defined(RIG_WITH_AVX2)
    __m128 half = _mm_max_ps(_mm256_castps256_ps128(a), _mm256_extractf128_ps(a, 1));
    half = _mm_max_ps(half, _mm_movehl_ps(half, half));
    return half[0] > half[1] ? half[0] : half[1];
#else
    float first = a[0] > a[1] ? a[0] : a[1], second = a[2] > a[3] ? a[2] : a[3];
    return first > second ? first : second;
#endif
}

// Exchanges the two floats of each pair.
INLINE vf vf_swap_pairs(vf a) {
#if defined(RIG_WITH_AVX2)
    return _mm256_permute_ps(a, 0xb1);
#else
    return (vf){a[1], a[0], a[3], a[2]};
#endif
}

// The floats at even places in `a` and then in `b`.
INLINE vf vf_evens(vf a, vf b) {
#if defined(RIG_WITH_AVX2)
    return (vf)_mm256_permute4x64_pd((__m256d)_mm256_shuffle_ps(a, b, 0x88), 0xd8);
#else
    return (vf){a[0], a[2], b[0], b[2]};
#endif
}

// Moves bits only, so it serves for integers too.
INLINE void vf_transpose(vf rows[LANES]) {
#if defined(RIG_WITH_AVX2)
    __m256 pairs[8], quads[8];
    UNROLLED for (int i = 0; i < 8; i += 2) {
        pairs[i] = _mm256_unpacklo_ps(rows[i], rows[i + 1]);
        pairs[i + 1] = _mm256_unpackhi_ps(rows[i], rows[i + 1]);
    }
    UNROLLED for (int i = 0; i < 8; i += 2) {
        int first = (i & 4) | (i & 2) >> 1;
        quads[i] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0x44);
        quads[i + 1] = _mm256_shuffle_ps(pairs[first], pairs[first + 2], 0xee);
    }
    UNROLLED for (int i = 0; i < 4; i++) {
        rows[i] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x20);
        rows[i + 4] = _mm256_permute2f128_ps(quads[i], quads[i + 4], 0x31);
    }
#elif defined(RIG_WITH_NEON)
    float64x2_t evens[2], odds[2];
    UNROLLED for (ptrdiff_t i = 0; i < 2; i++) {
        evens[i] = (float64x2_t)vtrn1q_f32(rows[2 * i], rows[2 * i + 1]);
        odds[i] = (float64x2_t)vtrn2q_f32(rows[2 * i], rows[2 * i + 1]);
    }
    rows[0] = (vf)vzip1q_f64(evens[0], evens[1]);
    rows[1] = (vf)vzip1q_f64(odds[0], odds[1]);
    rows[2] = (vf)vzip2q_f64(evens[0], evens[1]);
    rows[3] = (vf)vzip2q_f64(odds[0], odds[1]);
#else
    rig_transpose_four((rig_f32x4 *)rows);
#endif
}

INLINE vu vu_from_halves(vh halves) {
#if defined(RIG_WITH_AVX2)
    return (vu)_mm256_cvtepu16_epi32((__m128i)halves);
#elif defined(RIG_WITH_NEON)
    return vmovl_u16(halves);
#else
    return __builtin_convertvector(halves, vu);
#endif
}

INLINE vf vf_from_f16(vh halves) {
#if defined(RIG_WITH_AVX2)
    return _mm256_cvtph_ps((__m128i)halves);
#elif defined(RIG_WITH_NEON)
    return vcvt_f32_f16(vreinterpret_f16_u16(halves));
#else
    vu wide = vu_from_halves(halves);
    vi magnitude = (vi)(wide & 0x7fff);
    vi normal = ((magnitude << 13) + ((127 - 15) << 23)) | ((magnitude >= 0x7c00) & 0x7f800000);
    vf value = vf_select(magnitude < 0x400, vf_from_ints(magnitude) * 0x1p-24F, (vf)normal);
    return vf_with_sign(value, (vf)(wide << 16));
#endif
}

INLINE vh vf_to_f16(vf a) {
#if defined(RIG_WITH_AVX2)
    return (vh)_mm256_cvtps_ph(a, _MM_FROUND_TO_NEAREST_INT);
#elif defined(RIG_WITH_NEON)
    return vreinterpret_u16_f16(vcvt_f16_f32(a));
#else
    return (vh){rig_to_f16(a[0]), rig_to_f16(a[1]), rig_to_f16(a[2]), rig_to_f16(a[3])};
#endif
}

INLINE float from_f16(uint16_t half) {
#if defined(RIG_WITH_AVX2) || defined(RIG_WITH_NEON)
    return vf_from_f16((vh){half})[0];
#else
    return rig_from_f16(half);
#endif
}

// From F8s that have been widened with their signs, to F16s that are RIG_E4M3_OVER_F16 times
// smaller. Once moved, bit 14 is a copy of the sign, which this clears. Only a NaN carries into it.
#define E4M3_AS_F16(wide) ((wide) << 7 ^ ((((wide) << 7) + 0x80) & 0x4000))

INLINE vf vf_load_e4m3(const char *from) {
#if defined(RIG_WITH_AVX2)
    vh wide = (vh)_mm_cvtepi8_epi16(_mm_loadl_epi64((const void *)from));
#else
    typedef int8_t bytes __attribute__((vector_size(LANES)));
    bytes each;
    memcpy(&each, from, sizeof each);
    vh wide = __builtin_convertvector(each, vh);
#endif
    return vf_from_f16(E4M3_AS_F16(wide)) * RIG_E4M3_OVER_F16;
}

INLINE int64_t float_size(rig_type type) {
    return type == RIG_TYPE_F32 ? 4 : type == RIG_TYPE_F8_E4M3 ? 1 : 2;
}

// Elements from `index` on of a row of any floats.
INLINE vf vf_load_typed(rig_type type, const char *row, int64_t index) {
    if (type == RIG_TYPE_F8_E4M3)
        return vf_load_e4m3(row + index);
    if (type == RIG_TYPE_F32)
        return vf_load((const float *)row + index);
    vh halves = *(const unaligned_vh *)(row + 2 * index);
    return type == RIG_TYPE_F16 ? vf_from_f16(halves) : (vf)(vu_from_halves(halves) << 16);
}

typedef struct vf_pair {
    vf val[2];
} vf_pair;

// Two vectors of them, in one load where that is quicker. F8s come RIG_E4M3_OVER_F16 times too
// small.
INLINE vf_pair vf_load_two_typed(rig_type type, const char *row, int64_t index) {
#if defined(RIG_WITH_NEON)
    if (type != RIG_TYPE_F32) {
        uint16x8_t halves;
        if (type == RIG_TYPE_F8_E4M3) {
            uint16x8_t wide = (uint16x8_t)vmovl_s8(vld1_s8((const int8_t *)row + index));
            halves = E4M3_AS_F16(wide);
        } else {
            halves = vld1q_u16((const uint16_t *)row + index);
        }
        if (type == RIG_TYPE_BF16)
            return (vf_pair){
                {(vf)vshll_n_u16(vget_low_u16(halves), 16), (vf)vshll_high_n_u16(halves, 16)}};
        return (vf_pair){
            {vf_from_f16(vget_low_u16(halves)), (vf)vcvt_high_f32_f16((float16x8_t)halves)}};
    }
#elif defined(RIG_WITH_AVX2)
    if (type == RIG_TYPE_F8_E4M3) {
        typedef uint16_t sixteen __attribute__((vector_size(32)));
        sixteen wide = (sixteen)_mm256_cvtepi8_epi16(_mm_loadu_si128((const void *)(row + index)));
        __m256i halves = (__m256i)E4M3_AS_F16(wide);
        return (vf_pair){{_mm256_cvtph_ps(_mm256_castsi256_si128(halves)),
                          _mm256_cvtph_ps(_mm256_extracti128_si256(halves, 1))}};
    }
#endif
    float gain = type == RIG_TYPE_F8_E4M3 ? 1 / RIG_E4M3_OVER_F16 : 1;
    return (vf_pair){
        {vf_load_typed(type, row, index) * gain, vf_load_typed(type, row, index + LANES) * gain}};
}

// Fewer than a whole vector, padded with zeros.
INLINE vf vf_load_typed_tail(rig_type type, const char *row, int64_t index, int64_t count) {
    if (type == RIG_TYPE_F32)
        return vf_load_some((const float *)row + index, count, 0);
#if defined(RIG_WITH_AVX2)
    if (type != RIG_TYPE_F8_E4M3) {
        const uint16_t *first = (const uint16_t *)row + index;
        vh is_last = (vh)((vh){0, 1, 2, 3, 4, 5, 6, 7} == (uint16_t)(count - 1));
        vh halves = (vh)_mm_maskload_epi32((const int *)first,
                                           (__m128i)((rig_i32x4){1, 3, 5, 7} < (int32_t)count));
        halves |= is_last & first[count - 1];
        return vf_load_typed(type, (const char *)&halves, 0);
    }
#endif
    float padded[LANES] = {0};
    size_t size = float_size(type);
    memcpy(padded, row + index * size, count * size);
    return vf_load_typed(type, (const char *)padded, 0);
}

#endif
