// The inside of a matmul: a run of each of a thread's rows times a run of each of its tokens, in
// whichever arithmetic the tile has.
#ifndef RIG_GPU_SCHEDULES_PRODUCTS_H
#define RIG_GPU_SCHEDULES_PRODUCTS_H

#include "gpu/schedules/blocks.h"
#include "gpu/schedules/matmul.h"

#define RIG_MOST_TILE_ROWS 4
#define RIG_MOST_TILE_TOKENS 32

// For F16 arithmetic with a weight whose largest magnitude is this.
float rig_headroom_for(float largest);

// How a run of activations lies in shared memory.
typedef struct rig_staging {
    uint32_t n_quads;
    uint32_t n_units; // the pieces that threads share the copying by
} rig_staging;

extern const rig_staging rig_stagings[]; // by rig_matmul_arithmetic

// Copies one unit of a row, from `column`, to `array` from quad `at`.
void rig_stage_unit(rig_kernel *k, val row, val column, uint32_t array, val at);

typedef struct rig_products {
    rig_run weights[RIG_MOST_TILE_ROWS];
    val sums[RIG_MOST_TILE_ROWS][RIG_MOST_TILE_TOKENS]; // variables
    // In F16: for each token, a variable with the least sum that underflow cannot have spoilt.
    val floors[RIG_MOST_TILE_TOKENS];

    val n_tokens; // that are left, which may be more than the tile has

    // Where the tile has a depth: the shared array, and the first token's run in it.
    uint32_t array;
    val staged;
    // Where it has none: each token's row, and the run's first column.
    val rows[RIG_MOST_TILE_TOKENS], column;
} rig_products;

void rig_add_products(rig_kernel *k, const rig_products *products);
// Adds to one sum, in F32 whatever the tile's arithmetic. `row` is the token's.
void rig_add_plain_products(rig_kernel *k, const rig_run *weights, val row, val sum);

#endif
