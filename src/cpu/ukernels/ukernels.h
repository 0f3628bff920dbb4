// The microkernels of the instruction set being compiled, which RIG_ISA names. isa.h documents
// them.
#ifndef RIG_CPU_UKERNELS_UKERNELS_H
#define RIG_CPU_UKERNELS_UKERNELS_H

#include "cpu/isa.h"

#define RIG_PASTE(name, isa) rig_##name##_##isa
#define RIG_EXPAND(name, isa) RIG_PASTE(name, isa)
#define ISA(name) RIG_EXPAND(name, RIG_ISA)
// An instruction set that only adds integer products shares its float kernels with its base.
#define BASE(name) RIG_EXPAND(name, RIG_BASE_ISA)
// One that only widens the products takes its other integer kernels from a narrower set.
#define NARROW(name) RIG_EXPAND(name, RIG_NARROW_ISA)

// For templates: called with constant arguments, these fold into straight-line code.
// The sanitizers and SIMDe would take minutes over so much code, so they get the loops as written.
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) || defined(RIG_WITH_SIMDE)
#define INLINE static inline
#define UNROLLED
#else
#define INLINE static inline __attribute__((always_inline))
#define UNROLLED _Pragma("GCC unroll 16")
#endif

// The portable set is in every build and is seldom chosen, so it is kept small.
#if defined(RIG_WITH_AVX2) || defined(RIG_WITH_NEON)
enum { IS_TUNED = 1 };
#define UNROLLED_IF_TUNED UNROLLED
#else
enum { IS_TUNED = 0 };
#define UNROLLED_IF_TUNED
#endif

// How far ahead of a stream of weights to ask for memory.
enum { PREFETCH_DISTANCE = 2048 };

extern const rig_roofline_loops ISA(roofline);

// Asks for an F32 or F16 row to be brought near.
INLINE void prefetch_row(rig_type type, const char *row, int64_t length) {
    for (int64_t offset = 0; offset < length * (type == RIG_TYPE_F32 ? 4 : 2); offset += 64)
        __builtin_prefetch(row + offset);
}

void BASE(dequantize)(rig_type type, const void *source, float *out, int64_t count);
void BASE(quantize)(rig_type type, const float *values, void *out, int64_t count);
void BASE(apply)(rig_fn fn, const float *a, const float *b, float *out, int64_t count);
void BASE(evaluate)(const rig_term *terms, int n_terms, const rig_operand *leaves, float *out,
                    int64_t pitch, int64_t n_rows, int64_t width);

double BASE(sum)(const float *x, int64_t count);
void BASE(reduce)(rig_reduce_kind kind, rig_rows x, int64_t n_rows, int64_t count, float *out);
void BASE(normalise)(rig_norm_params params, const float *x, float *out, int64_t count);
float BASE(bias)(const float *x, float scale, const float *mask, float slope, float *out,
                 int64_t count);
float BASE(exponentiate)(float *x, float largest, float cutoff, int64_t count);
void BASE(sin_cos)(const float *turns, float gain, float *sines, float *cosines, int64_t count);
void BASE(rotate)(const float *x, const float *sines, const float *cosines, bool is_normal_mode,
                  float *out, int64_t n_pairs);
void BASE(hadamard)(const float *x, float *out, int64_t count);
void BASE(slide)(const rig_taps *taps, const float *x, int64_t count, float *out,
                 int64_t out_pitch);

void BASE(transpose)(const float *x, int64_t pitch, int64_t n_rows, int64_t width, float *out,
                     int64_t out_pitch);
void BASE(take_every)(const float *x, int64_t step, float *out, int64_t count);
void BASE(pick)(const float *x, const int32_t *at, const float *weights, int n_taps, float *out,
                int64_t count);
void BASE(rank)(const int32_t *keys, int count, int32_t *out_ranks);

rig_round_fn NARROW(quantise);
extern const rig_matmul_kernel ISA(integer_kernels)[];
rig_gemv_fn BASE(gemv_f32);
rig_pack_fn BASE(pack_f32);

enum { F32_GEMV_ROWS = IS_TUNED ? 12 : 6 };

static inline bool takes_any(rig_type type) {
    (void)type;
    return true;
}

#define FLOAT_KERNEL(takes, gemv_rows, gemv, gemm)                                                 \
    {                                                                                              \
        takes, RIG_AS_STORED, RIG_FORM_F32, RIG_FORM_F32, gemv_rows, RIG_PANEL, RIG_TILE_WIDTH,    \
            sizeof(float) * RIG_GROUP *RIG_PANEL, gemv, BASE(pack_f32), gemm                       \
    }
#define FLOAT_KERNELS(gemm)                                                                        \
    {                                                                                              \
        FLOAT_KERNEL(rig_is_any_float, F32_GEMV_ROWS, BASE(gemv_f32), gemm),                       \
            FLOAT_KERNEL(takes_any, 0, NULL, gemm)                                                 \
    }

#if defined(RIG_WITH_AVX2)
rig_round_fn NARROW(round_group);
extern const rig_i16_kernels NARROW(i16);
#endif

void BASE(gemm_panel)(const float *a, int64_t row_step, int64_t step, int n_rows,
                      const float *panel, int length, const float *rescale, float *out);
void BASE(softmax_panel)(float *scores, const float *mask, int n_keys, rig_running_softmax *state);
void BASE(score_keys)(rig_cache_rows rows, int n_keys, const float *queries, int n_queries,
                      int64_t length, float *scores, int64_t pitch);
void BASE(add_values)(rig_cache_rows rows, int n_keys, const float *scores, int64_t pitch,
                      int n_queries, int64_t length, float *out);

rig_recur_fn BASE(recur), BASE(recur_transposed);

#endif
