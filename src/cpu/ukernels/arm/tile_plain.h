// The register tile for cores with no dot product: four rows of activations by eight of weights.
#ifndef RIG_CPU_UKERNELS_ARM_TILE_PLAIN_H
#define RIG_CPU_UKERNELS_ARM_TILE_PLAIN_H

#include "cpu/ukernels/arm/tile.h"

enum { TILE_QUADS = 2, SCALE_VECTORS = 1 };

INLINE vb_pair scale_vectors(vf scales) {
    return (vb_pair){{(vb)scales}};
}

INLINE void put_codes(char **at, const vb_pair rows[QUAD], int half) {
    put_pair(at, rows[0].half[half], rows[1].half[half]);
    put_pair(at, rows[2].half[half], rows[3].half[half]);
}

INLINE void add_products(code_range range, int half, int n_rows, const x_block *x,
                         const staged_block *staged, const char *w, int at, vf sums[TILE_ROWS]) {
    vb_pair rows[QUAD];
    int end = is_by_halves(range) ? half + 1 : 2;
    UNROLLED for (int i = QUAD * half; i < QUAD * end; i++) rows[i % QUAD].half[i / QUAD] =
        peek_vector(w, at + (i - QUAD * half) * (int64_t)sizeof(vb));
    at += QUAD * (end - half) * (int)sizeof(vb);
    vi products[TILE_ROWS];
    UNROLLED for (int r = 0; r < n_rows; r++) products[r] =
        widening_products(range, rows, x->rows[r], half);
    vf x_scales = *staged, w_scales = (vf)peek_vector(w, at), values[TILE_ROWS];
    UNROLLED for (int r = 0; r < n_rows; r++) values[r] = vf_from_ints(products[r]);
    UNROLLED for (int r = 0; r < n_rows; r++) values[r] *= x_scales[r];
    UNROLLED for (int r = 0; r < n_rows; r++) sums[r] = add_product(sums[r], values[r], w_scales);
}

#endif
