// What the matmul's kernels and its lowering share: operands, numbers, and a group's place.
#ifndef RIG_GPU_SCHEDULES_MATMUL_H
#define RIG_GPU_SCHEDULES_MATMUL_H

#include "gpu/schedules/operands.h"

// In 8 bits the rounded activations take the place of the node's. Matrices have both.
enum {
    RIG_WEIGHTS = RIG_SRC,
    RIG_ACTIVATIONS,
    RIG_EXPERT_IDS,
    RIG_HALF_ACTIVATIONS,
    RIG_EXPERT_LISTS = RIG_EXTRA
};

enum {
    RIG_FIRST_ROW = RIG_OWN_NUMBERS,
    RIG_SHARING, // two, which say how many matrices of x share one of w
    RIG_RUN_COUNT = RIG_SHARING + 2,
    RIG_HEADROOM,
    RIG_WEIGHT_GAIN,
    RIG_WEIGHT_GAIN_RECIPROCAL,
};

// A row of over this many runs is summed in stretches, since one F32 sum would lose the late terms.
enum { RIG_LONG_ROW = 1024, RIG_STRETCH = 256 };

typedef struct rig_matmul_group {
    rig_point point;  // in the grid
    rig_point matrix; // axes 2 and 3 of the weight
    val n_runs;       // 0 if there is no such expert
    val list;         // the address of the expert's slots, if there are lists
    val first_token, end_token;
} rig_matmul_group;

// Calls `multiply` to write the code for one tile of tokens. The group goes through several only if
// its expert has many.
void rig_for_each_tile(rig_kernel *k, void (*multiply)(rig_kernel *k, rig_matmul_group *group));

// A token's place along axes 1 to 3 of the result.
rig_point rig_token_point(rig_kernel *k, const rig_matmul_group *group, val token);
// The address of its row of activations. `n` counts within the tile, and those beyond the last
// token repeat it.
val rig_token_row(rig_kernel *k, const rig_matmul_group *group, rig_operand_id id, val n);

// In bytes.
size_t rig_matrix_tile_size(const rig_matmul_tile *tile, uint32_t side);

#endif
