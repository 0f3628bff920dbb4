// What each instruction set's register tile has in common. A tile_*.h defines:
//
//     TILE_QUADS, ROW_STEP   how many quads of weights it takes, and rows of activations at least
//     put_codes()            writes half a block of a quad to a panel, in four vectors
//     scale_vectors()        what follows that for its scales, of which SCALE_VECTORS are used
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
#define ORIGIN_BITS 0x4b400000
static const vf origins = {ORIGIN, ORIGIN, ORIGIN, ORIGIN};

// The scales of LANES blocks, each with a lane for each row of activations.
INLINE void gather_scales(const quantised_group *const x[TILE_ROWS], int first, vf out[LANES]) {
    vf scales[TILE_ROWS];
    UNROLLED for (int r = 0; r < TILE_ROWS; r++) scales[r] = vf_load(x[r]->scale + first);
    vf_transpose(scales);
    UNROLLED for (int i = 0; i < LANES; i++) out[i] = scales[i];
}

#if !defined(RIG_WITH_I8MM)
enum { ROW_STEP = 1 };

typedef vf staged_block;

typedef struct staged_rows {
    staged_block blocks[GROUP_BLOCKS];
} staged_rows;

INLINE void stage(const quantised_group *const x[TILE_ROWS], staged_rows *out) {
    UNROLLED for (int first = 0; first < GROUP_BLOCKS; first += LANES)
        gather_scales(x, first, &out->blocks[first]);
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
    UNROLLED for (int r = 0; r < n_rows; r++) x.rows[r] = peek_pair(at->rows[r], 0);
    UNROLLED for (int r = 0; r < n_rows; r++) at->rows[r] += BLOCK;
    return x;
}

INLINE void swap_layout(int n_rows, vf sums[TILE_ROWS]) {
    (void)n_rows, (void)sums;
}
#endif

#endif
