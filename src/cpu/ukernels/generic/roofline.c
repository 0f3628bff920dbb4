#include "cpu/roofline.h"

#include "cpu/ukernels/generic/simd.h"

#if defined(RIG_WITH_AVX2)
#include "cpu/ukernels/x86/wide.h"
#endif

// Enough independent sums to hide a multiplier's latency, and few enough to stay in registers.
#if defined(RIG_WITH_NEON)
enum { CHAINS = 16 };
#else
enum { CHAINS = 12 };
#endif
enum { STEPS = 4096, LINE = 64 }; // no 16-bit sum overflows in this many steps

// Costs nothing, but stops the compiler from reusing a product.
#if defined(__x86_64__) && !defined(RIG_WITH_SIMDE)
#define FORGET(vector) __asm__ volatile("" : "+x"(vector))
#elif defined(__aarch64__)
#define FORGET(vector) __asm__ volatile("" : "+w"(vector))
#else
#define FORGET(vector) __asm__ volatile("" : "+m"(vector))
#endif

// The widest vectors that a kernel multiplies.
#if defined(RIG_WITH_AVX512)
typedef wide_f32 vfloat;
typedef wide_i32 vint;
#else
typedef vf vfloat;
typedef vi vint;
#endif
typedef int16_t vshort __attribute__((vector_size(sizeof(vint))));
typedef int8_t vbyte __attribute__((vector_size(sizeof(vint))));

static uint32_t read_words(const char *bytes, size_t size, int n_streams) {
    size_t part = size / n_streams;
    vu sums = {0};
    for (size_t at = 0; at < part; at += LINE) {
        for (int stream = 0; stream < n_streams; stream++) {
            const char *line = bytes + stream * part + at;
            __builtin_prefetch(line + PREFETCH_DISTANCE);
            vu words = {0};
            UNROLLED for (size_t i = 0; i < LINE / sizeof(float); i += LANES) {
                words += (vu)vf_load((const float *)line + i);
            }
            sums += words;
        }
    }
    uint32_t sum = 0;
    for (int i = 0; i < LANES; i++)
        sum += sums[i];
    return sum;
}

INLINE vfloat add_f32(vfloat sums, vfloat a, vfloat b) {
    return sums + a * b;
}

#if defined(RIG_WITH_AVX512)
INLINE vint add_i16(vint sums, vshort a, vshort b) {
    return (vint)_mm512_dpwssd_epi32((wide_bits)sums, (wide_bits)a, (wide_bits)b);
}
#elif defined(RIG_WITH_AVX2)
INLINE vi add_i16(vi sums, vshort a, vshort b) {
    return (vi)add_i16_products((__m256i)sums, (__m256i)a, (__m256i)b);
}
#endif

#if defined(RIG_WITH_VNNI)
INLINE vint add_i8(vint sums, vbyte a, vbyte b) {
    return (vint)wide_add_products((wide_bits)sums, (wide_bits)a, (wide_bits)b);
}
#elif defined(RIG_WITH_AVX2)
#define HAS_SHORT_SUMS

INLINE vshort add_i8_short(vshort sums, vbyte a, vbyte b) {
    return sums + (vshort)_mm256_maddubs_epi16((__m256i)a, (__m256i)b);
}

INLINE vi add_i8(vi sums, vbyte a, vbyte b) {
    return add_i16(sums, add_i8_short((vshort){0}, a, b), (vshort){0} + 1);
}
#elif defined(RIG_WITH_NEON)
INLINE vi add_i16(vi sums, vshort a, vshort b) {
    return vmlal_high_s16(sums, a, b);
}

#if defined(RIG_WITH_I8MM)
INLINE vi add_i8(vi sums, vbyte a, vbyte b) {
    return vmmlaq_s32(sums, a, b);
}
#elif defined(RIG_WITH_DOT)
INLINE vi add_i8(vi sums, vbyte a, vbyte b) {
    return vdotq_s32(sums, a, b);
}
#else
#define HAS_SHORT_SUMS

INLINE vshort add_i8_short(vshort sums, vbyte a, vbyte b) {
    return vmlal_high_s8(sums, a, b);
}

INLINE vi add_i8(vi sums, vbyte a, vbyte b) {
    return vpadalq_s16(sums, vmlal_high_s8(vmull_s8(vget_low_s8(a), vget_low_s8(b)), a, b));
}
#endif
#else
// Plain C has nothing faster for bytes than for 16 bits.
INLINE vshort add_i16(vshort sums, vshort a, vshort b) {
    return sums + a * b;
}
#endif

#define DEFINE_LOOP(name, add, sum_type, operand_type)                                             \
    static int64_t name(void) {                                                                    \
        operand_type a = (operand_type){0} + 1, b = a;                                             \
        sum_type sums[CHAINS] = {0};                                                               \
        FORGET(b);                                                                                 \
        for (int step = 0; step < STEPS; step++) {                                                 \
            UNROLLED for (int i = 0; i < CHAINS; i++) {                                            \
                FORGET(a);                                                                         \
                sums[i] = add(sums[i], a, b);                                                      \
                FORGET(sums[i]);                                                                   \
            }                                                                                      \
        }                                                                                          \
        __typeof__(sums[0][0]) lanes[sizeof sums / (sizeof sums[0][0])];                           \
        UNROLLED for (int i = 0; i < CHAINS; i++) {                                                \
            sum_type sum = sums[i];                                                                \
            memcpy((char *)lanes + i * sizeof sum, &sum, sizeof sum);                              \
        }                                                                                          \
        int64_t total = 0;                                                                         \
        for (size_t i = 0; i < sizeof lanes / sizeof *lanes; i++)                                  \
            total += (int64_t)lanes[i];                                                            \
        return total;                                                                              \
    }

DEFINE_LOOP(multiply_f32, add_f32, vfloat, vfloat)

#if defined(RIG_WITH_AVX2) || defined(RIG_WITH_NEON)
DEFINE_LOOP(multiply_i16, add_i16, vint, vshort)
DEFINE_LOOP(multiply_i8, add_i8, vint, vbyte)
#else
DEFINE_LOOP(multiply_i16, add_i16, vshort, vshort)
#define multiply_i8 multiply_i16
#endif

#if defined(HAS_SHORT_SUMS)
DEFINE_LOOP(multiply_i8_short, add_i8_short, vshort, vbyte)
#else
#define multiply_i8_short multiply_i8
#endif

const rig_roofline_loops ISA(roofline) = {
    .read = read_words,
    .multiply = {multiply_f32, multiply_i16, multiply_i8, multiply_i8_short},
};
