// Products of floats as 16-bit integers, of which x86 multiplies twice as many at a time.
//
// Each row is scaled so that its length as a vector is 32767. No element can then be too large,
// and by Cauchy and Schwarz no product of two rows can leave 32 bits. Over 256 elements the
// rounding is 0.014% of a typical one, where F16's is 0.02%.
#ifndef RIG_COMPUTE_KERNELS_X86_SHORTS_H
#define RIG_COMPUTE_KERNELS_X86_SHORTS_H

#include "base/util.h"
#include "compute/kernels/x86/products.h"

#include <stdalign.h>

enum { SHORT_LANES = 2 * LANES, SHORT_TILE_ROWS = 6 };
#define FULL_LENGTH 32767.F

// Sixteen rows side by side, two elements of each at a time.
typedef struct short_panel {
    vf scales[PANEL_VECTORS];
    __m256i pairs[][PANEL_VECTORS];
} short_panel;

INLINE vf load_or_pad(rig_type type, const char *row, int64_t index, int64_t length) {
    if (index + LANES <= length)
        return vf_load_typed(type, row, index);
    return index < length ? vf_load_typed_tail(type, row, index, length - index) : vf_all(0);
}

// Whether a sum of squares has neither overflowed nor lost its digits.
INLINE vi is_sound(vf squares) {
    return (squares > 1e-30F) & (squares < 1e30F);
}

// The length of elements `stride` bytes apart, for when their sum of squares is not sound.
float ISA(careful_length)(rig_type type, const char *first, int64_t stride, int64_t count);

// Zero for a row too short for its inverse to be a float.
INLINE vf per_step_for(vf length) {
    return (vf)((vi)(FULL_LENGTH / length) & (length > 1e-33F));
}

INLINE __m256i round_16(vf first, vf second, float per_step) {
    return _mm256_permute4x64_epi64(_mm256_packs_epi32(_mm256_cvtps_epi32(first * per_step),
                                                       _mm256_cvtps_epi32(second * per_step)),
                                    0xd8);
}

// Rounds eight rows of F32, F16 or BF16, and returns their scales. `codes` gets rows of
// rig_short_pitch(length), padded with zeros.
vf ISA(round_rows)(rig_type type, const char *const rows[LANES], int64_t length, int16_t *codes);
// Turns eight such rows into one side of a panel.
void ISA(interleave)(const int16_t *codes, int64_t length, int side, short_panel *panel);

typedef enum short_start { SET, ADD, RESCALE_AND_ADD } short_start;

typedef struct short_tile {
    const int16_t *rows[SHORT_TILE_ROWS];
    const float *scales[SHORT_TILE_ROWS];
    const short_panel *panel;
    int64_t length;
    const float *rescale;
    float *out;
    int64_t pitch;
} short_tile;

INLINE void multiply_fixed_shorts(const short_tile *tile, short_start start, int n_rows) {
    __m256i sums[SHORT_TILE_ROWS][PANEL_VECTORS] = {{{0}}};
    const int16_t *rows[SHORT_TILE_ROWS];
    UNROLLED for (int r = 0; r < n_rows; r++) rows[r] = tile->rows[r];
    const __m256i *pairs = tile->panel->pairs[0];
    int64_t at = 0;
    do { // rows and panels are padded, so the loop may overshoot
        UNROLLED for (int i = 0; i < 4; i++, at += 2, pairs += PANEL_VECTORS) {
            __m256i left = pairs[0], right = pairs[1];
            UNROLLED for (int r = 0; r < n_rows; r++) {
                __m256i two = load_32_everywhere(rows[r] + at);
                sums[r][0] = add_short_products(sums[r][0], left, two);
                sums[r][1] = add_short_products(sums[r][1], right, two);
            }
        }
    } while (at < tile->length);
    UNROLLED for (int64_t r = 0; r < n_rows; r++) {
        vf scale = vf_all(*tile->scales[r]);
        UNROLLED for (int64_t v = 0; v < PANEL_VECTORS; v++) {
            float *out = tile->out + r * tile->pitch + v * LANES;
            vf before = start == SET ? vf_all(0) : vf_load(out);
            if (start == RESCALE_AND_ADD)
                before *= vf_load(tile->rescale + v * LANES);
            vf products = vf_from_ints((vi)sums[r][v]) * scale;
            vf_store(out, start == SET ? products * tile->panel->scales[v]
                                       : products * tile->panel->scales[v] + before);
        }
    }
}

INLINE void multiply_shorts(const short_tile *tile, short_start start, int n_rows) {
    UNROLLED for (int fixed = SHORT_TILE_ROWS; fixed > 0; fixed--) if (n_rows == fixed)
        multiply_fixed_shorts(tile, start, fixed);
}

void ISA(round_group)(const float *x, int length, void *group);
void ISA(pack_shorts)(rig_weights weights, int length, void *panel);
void ISA(multiply_shorts)(const char *const *x, int n_rows, int64_t offset, const void *panels,
                          int n_panels, int length, float *out);
#define SHORT_PANEL_SIZE (sizeof(short_panel) + sizeof(int16_t) * RIG_GROUP * RIG_PANEL)

#endif
