// Products of floats as 16-bit integers, of which x86 multiplies twice as many at a time.
//
// Each row is scaled so that its length as a vector is 32767. No element can then be too large,
// and by Cauchy and Schwarz no product of two rows can leave 32 bits.
//
// Rounding is dithered, so whatever the data its errors are unbiased and independent, with a
// variance of a sixth of a step squared. The error of a product then follows from the lengths of
// its two rows alone, and results are checked against it.
#ifndef RIG_CPU_UKERNELS_X86_I16_H
#define RIG_CPU_UKERNELS_X86_I16_H

#include "cpu/ukernels/x86/products.h"
#include "util/util.h"

#include <stdalign.h>

enum { I16_LANES = 2 * LANES, I16_TILE_ROWS = 6 };

#define STEP_VARIANCE (1.F / 6)
// The variance of a product of two rounded rows, over the product of their squared lengths.
#define PRODUCT_VARIANCE (2 * STEP_VARIANCE / (RIG_FULL_LENGTH * RIG_FULL_LENGTH))
// The most RMS error that a result may have, as a share of its size. F16's step is 2^-10.
#define TOLERANCE 7e-4F

// Added to elements before they are rounded, by their place in a group. Each is under a half.
extern const float ISA(dither)[RIG_GROUP];

// Sixteen rows side by side, two elements of each at a time.
typedef struct i16_panel {
    vf scales[PANEL_VECTORS];
    __m256i pairs[][PANEL_VECTORS];
} i16_panel;

INLINE vf load_or_pad(rig_type type, const char *row, int64_t index, int64_t length) {
    if (index + LANES <= length)
        return vf_load_typed(type, row, index);
    return index < length ? vf_load_typed_tail(type, row, index, length - index) : vf_all(0);
}

// A shorter row is rounded as if it were this long, so that the checks' products cannot underflow.
#define LEAST_LENGTH 1e-9F

// The length of a row whose squares add to next to nothing: 0 if its elements, `stride` bytes
// apart, are all zero, and otherwise LEAST_LENGTH.
float ISA(tiny_length)(rig_type type, const char *first, int64_t stride, int64_t count);

// Zero for a row of zeros. An infinite or NaN length gives results that no check passes.
INLINE vf per_step_for(vf length) {
    return (vf)((vi)(RIG_FULL_LENGTH / length) & (length > 0.F));
}

// Elements `index` to `index` + 15 of a row.
INLINE __m256i round_16(vf first, vf second, float per_step, int64_t index) {
    const float *dither = ISA(dither) + (index & (RIG_GROUP - 1));
    __m256i low = _mm256_cvtps_epi32(first * per_step + vf_load(dither));
    __m256i high = _mm256_cvtps_epi32(second * per_step + vf_load(dither + LANES));
    return _mm256_permute4x64_epi64(_mm256_packs_epi32(low, high), 0xd8);
}

// Rounds eight rows of F32, F16 or BF16, and returns their scales. `codes` gets rows of
// rig_i16_pitch(length), padded with zeros.
vf ISA(round_rows)(rig_type type, const char *const rows[LANES], int64_t length, int16_t *codes);
// Turns eight such rows into one side of a panel.
void ISA(interleave)(const int16_t *codes, int64_t length, int side, i16_panel *panel);

// SET_UNSCALED leaves out the panel's scales, for the caller to fold into its next step.
typedef enum i16_start { SET_UNSCALED, SET, ADD, RESCALE_AND_ADD } i16_start;

typedef struct i16_tile {
    const int16_t *rows[I16_TILE_ROWS];
    const float *scales[I16_TILE_ROWS];
    const i16_panel *panel;
    int64_t length;
    const float *rescale;
    float *out;
    int64_t pitch;
} i16_tile;

// Twelve sums and a panel's two vectors leave just two registers, and the compiler spills unless it
// is given the whole step.
INLINE void add_two_products(vi sums[PANEL_VECTORS], __m256i left, __m256i right,
                             const int16_t *pair) {
    __m256i two = load_32_everywhere(pair);
#if defined(RIG_WITH_VNNI)
    sums[0] = (vi)add_i16_products((__m256i)sums[0], left, two);
    sums[1] = (vi)add_i16_products((__m256i)sums[1], right, two);
#else
    __m256i spare;
    __asm__ volatile("vpmaddwd %4, %2, %3\n\t"
                     "vpmaddwd %5, %2, %2\n\t"
                     "vpaddd %3, %0, %0\n\t"
                     "vpaddd %2, %1, %1"
                     : "+x"(sums[0]), "+x"(sums[1]), "+x"(two), "=&x"(spare)
                     : "x"(left), "x"(right));
#endif
}

INLINE void gemm_i16_fixed(const i16_tile *tile, i16_start start, int n_rows) {
    vi sums[I16_TILE_ROWS][PANEL_VECTORS] = {{{0}}};
    const int16_t *rows[I16_TILE_ROWS];
    UNROLLED for (int r = 0; r < n_rows; r++) rows[r] = tile->rows[r];
    const __m256i *pairs = tile->panel->pairs[0];
    int64_t at = 0;
    do { // rows and panels are padded, so the loop may overshoot
        UNROLLED for (int i = 0; i < 4; i++, at += 2, pairs += PANEL_VECTORS) {
            __m256i left = pairs[0], right = pairs[1];
            UNROLLED for (int r = 0; r < n_rows; r++)
                add_two_products(sums[r], left, right, rows[r] + at);
        }
    } while (at < tile->length);
    UNROLLED for (int64_t r = 0; r < n_rows; r++) {
        vf scale = vf_all(*tile->scales[r]);
        UNROLLED for (int64_t v = 0; v < PANEL_VECTORS; v++) {
            float *out = tile->out + r * tile->pitch + v * LANES;
            vf before = start <= SET ? vf_all(0) : vf_load(out);
            if (start == RESCALE_AND_ADD)
                before *= vf_load(tile->rescale + v * LANES);
            vf products = vf_from_ints(sums[r][v]) * scale;
            vf_store(out,
                     start == SET_UNSCALED ? products : products * tile->panel->scales[v] + before);
        }
    }
}

INLINE void gemm_i16(const i16_tile *tile, i16_start start, int n_rows) {
    UNROLLED for (int fixed = I16_TILE_ROWS; fixed > 0; fixed--) if (n_rows == fixed)
        gemm_i16_fixed(tile, start, fixed);
}

rig_pack_fn NARROW(pack_i16);
rig_gemm_fn ISA(gemm_i16);
void ISA(raise_scales)(const void *panels, int n_panels, float *largest_scales);
int ISA(find_inexact_rows)(const float *tile, const float *squares, int n_rows,
                           const float *largest_scales, int width, int *out_rows);
#define I16_PANEL_SIZE (sizeof(i16_panel) + sizeof(int16_t) * RIG_GROUP * RIG_PANEL)

#endif
