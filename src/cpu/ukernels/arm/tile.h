// What each instruction set's register tile has in common. A tile_*.h defines:
//
//     TILE_QUADS, ROW_STEP   how many quads of weights it takes, and rows of activations at least
//     put_codes()            writes half a block of a quad to a panel, in four vectors
//     put_scales()           and its scales, in SCALE_VECTORS
//     stage()                readies a group of activations, with a `staged_block` for each block
//     take_block()           loads the next block of their codes into registers
//     swap_layout()          from a vector of sums for each row of activations to its own, or back
//     add_products()         of that block, or half of it, with one quad
//
// Each step is taken for all the rows before the next, and loads come a step early, so that a core
// which issues in order seldom waits for a result.
#ifndef RIG_CPU_UKERNELS_ARM_TILE_H
#define RIG_CPU_UKERNELS_ARM_TILE_H

#include "cpu/ukernels/arm/cursors.h"

enum { TILE_ROWS = 4 };

// Add an integer of under 2^22 to the bits of this float, and the float grows by just that. Sums of
// products that start from here thus become floats by a subtraction, which big cores do at twice
// the rate of a conversion.
#define ORIGIN 0x1.8p23F

// A lane for each row of activations.
typedef struct block_factors {
    vi starts; // ORIGIN, less what the weights' zero code will add
    vf scales, origins;
} block_factors;

INLINE void gather_factors(const quantised_group *const x[TILE_ROWS], int first, int zero_code,
                           block_factors out[LANES]) {
    vf sums[TILE_ROWS], scales[TILE_ROWS];
    UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
        sums[r] = (vf)load_bytes(x[r]->code_sum + first);
        scales[r] = vf_load(x[r]->scale + first);
    }
    vf_transpose(sums);
    vf_transpose(scales);
    UNROLLED for (int i = 0; i < LANES; i++) out[i] =
        (block_factors){(vi)vf_all(ORIGIN) - (vi)sums[i] * zero_code, scales[i], vf_all(ORIGIN)};
}

#if !defined(RIG_WITH_I8MM)
enum { ROW_STEP = 1, SCALE_VECTORS = 1 };

INLINE void put_scales(char **at, vf scales) {
    put_vector(at, (vb)scales);
}

typedef struct staged_rows {
    block_factors blocks[GROUP_BLOCKS];
} staged_rows;

INLINE void stage(const quantised_group *const x[TILE_ROWS], int zero_code, staged_rows *out) {
    UNROLLED for (int first = 0; first < GROUP_BLOCKS; first += LANES)
        gather_factors(x, first, zero_code, &out->blocks[first]);
}

typedef struct x_cursors {
    const char *rows[TILE_ROWS];
} x_cursors;

typedef struct x_block {
    vb_pair rows[TILE_ROWS];
} x_block;

INLINE x_cursors first_block(const quantised_group *const x[TILE_ROWS], const staged_rows *staged) {
    (void)staged;
    x_cursors at;
    UNROLLED for (int r = 0; r < TILE_ROWS; r++) at.rows[r] = (const char *)x[r]->codes;
    return at;
}

INLINE x_block take_block(int n_rows, x_cursors *at) {
    x_block x = {0};
    UNROLLED for (int r = 0; r < n_rows; r++) x.rows[r] = take_pair(&at->rows[r]);
    return x;
}

INLINE void swap_layout(int n_rows, vf sums[TILE_ROWS]) {
    (void)n_rows, (void)sums;
}

typedef block_factors staged_block;
#endif

#endif
