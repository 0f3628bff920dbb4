// The register tile for SMMLA: four rows of activations by sixteen of weights. On either side a
// vector has eight codes from each of a pair of rows, and a vector of sums is a square of two by
// two: the first row of activations against both of weights, then the second.
#ifndef RIG_CPU_UKERNELS_ARM_TILE_I8MM_H
#define RIG_CPU_UKERNELS_ARM_TILE_I8MM_H

#include "cpu/ukernels/arm/tile.h"

// An odd row of activations is paired with itself, and its results are stored twice.
enum { TILE_QUADS = 4, ROW_STEP = 2, SCALE_VECTORS = 2, STEPS = BLOCK / 8 };

INLINE vb first_eights(vb a, vb b) {
    return (vb)vzip1q_s64((int64x2_t)a, (int64x2_t)b);
}

INLINE vb second_eights(vb a, vb b) {
    return (vb)vzip2q_s64((int64x2_t)a, (int64x2_t)b);
}

INLINE void put_codes(char **cursor, const vb_pair rows[QUAD], int half) {
    if (half == 0)
        PUT_INTERLEAVED(cursor, "2d", rows, 0, v0, v1, v2, v3);
    else
        PUT_INTERLEAVED(cursor, "2d", rows, 1, v4, v5, v6, v7);
}

INLINE vb_pair scale_vectors(vf scales) {
    return (vb_pair){{first_eights((vb)scales, (vb)scales), second_eights((vb)scales, (vb)scales)}};
}

typedef struct staged_block {
    vf scales[2]; // of each pair of rows
} staged_block;

typedef struct staged_rows {
    vb codes[GROUP_BLOCKS][STEPS][2];
    staged_block blocks[GROUP_BLOCKS];
} staged_rows;

INLINE void stage(const quantised_group *const x[TILE_ROWS], staged_rows *out) {
    const char *from[TILE_ROWS];
    UNROLLED for (int r = 0; r < TILE_ROWS; r++) from[r] = (const char *)x[r]->codes;
    char *to = (char *)out->codes;
    UNROLLED for (int block = 0; block < GROUP_BLOCKS; block++) {
        vb_pair rows[TILE_ROWS];
        UNROLLED for (int r = 0; r < TILE_ROWS; r++) rows[r] = take_pair(&from[r]);
        put_codes(&to, rows, 0);
        put_codes(&to, rows, 1);
    }
    UNROLLED for (int first = 0; first < GROUP_BLOCKS; first += LANES) {
        vf scales[LANES];
        gather_scales(x, first, scales);
        UNROLLED for (int i = 0; i < LANES; i++) put_pair(&to, (vb)vzip1q_f32(scales[i], scales[i]),
                                                          (vb)vzip2q_f32(scales[i], scales[i]));
    }
}

typedef const char *x_cursors;

typedef struct x_block {
    vb_pair steps[STEPS]; // a half for each pair of rows
} x_block;

INLINE x_cursors first_block(const quantised_group *const x[TILE_ROWS], const staged_rows *staged) {
    (void)x;
    return (const char *)staged->codes;
}

INLINE x_block take_block(int n_rows, x_cursors *at) {
    (void)n_rows;
    x_block x;
    UNROLLED for (int step = 0; step < STEPS; step++) x.steps[step] =
        peek_pair(*at, step * (int64_t)sizeof(vb_pair));
    *at += sizeof x;
    return x;
}

INLINE void swap_layout(int n_rows, vf sums[TILE_ROWS]) {
    UNROLLED for (int r = 0; r < n_rows; r += 2) {
        vb a = (vb)sums[r], b = (vb)sums[r + 1];
        sums[r] = (vf)first_eights(a, b);
        sums[r + 1] = (vf)second_eights(a, b);
    }
}

INLINE void add_products(code_range range, int half, int n_rows, const x_block *x,
                         const staged_block *staged, const char *w, int at, vf sums[TILE_ROWS]) {
    vb_pair next = peek_pair(w, at);
    vi products[TILE_ROWS];
    UNROLLED for (int i = 0; i < n_rows; i++) products[i] = (vi)peek_vector(&origins, 0);
    int end = range == HALVED ? 2 * half + 2 : STEPS;
    UNROLLED for (int step = 2 * half; step < end; step++) {
        vb_pair weights = next;
        if (step + 1 < end)
            next = peek_pair(w, at + (step + 1 - 2 * half) * (int64_t)sizeof next);
        UNROLLED for (int i = 0; i < n_rows; i++)
            ORDERED("smmla %0.4s, %1.16b, %2.16b", products[i], x->steps[step].half[i / 2],
                    weights.half[i % 2]);
    }
    // No register is free to keep the origin or the scales from one quad to the next.
    vf origin = (vf)peek_vector(&origins, 0), values[TILE_ROWS];
    vb_pair x_scales = peek_pair(staged, 0);
    UNROLLED for (int i = 0; i < n_rows; i++) values[i] = (vf)products[i] - origin;
    vb_pair w_scales = peek_pair(w, at + (end - 2 * half) * (int64_t)sizeof next);
    UNROLLED for (int i = 0; i < n_rows; i++) values[i] *= (vf)x_scales.half[i / 2];
    UNROLLED for (int i = 0; i < n_rows; i++) sums[i] =
        add_product(sums[i], values[i], (vf)w_scales.half[i % 2]);
}

#endif
