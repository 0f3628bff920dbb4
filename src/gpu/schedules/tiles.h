// Which arithmetic a matmul or attention gets, and the tiles that suit it.
#ifndef RIG_GPU_SCHEDULES_TILES_H
#define RIG_GPU_SCHEDULES_TILES_H

#include "gpu/lower.h"

typedef struct rig_matmul_problem {
    int64_t n_rows, n_runs;
    int64_t n_tokens, n_matrices; // the first is for each of the second
    bool is_packed;
    float gain; // that brings the weight within F16's range, or 0
} rig_matmul_problem;

rig_matmul_problem rig_matmul_problem_of(const rig_lowering *lowering);

#define RIG_MOST_TILES 12

// These give how many tiles, all with the same arithmetic. The first is the best guess, and
// autotuning tries the rest. Attention has none if its heads are too long.
int rig_matmul_tiles(const rig_lowering *lowering, rig_matmul_tile out[RIG_MOST_TILES]);
int rig_attention_tiles(const rig_lowering *lowering, rig_matmul_tile out[RIG_MOST_TILES]);

// How many neighbouring heads share both their keys and their values.
int64_t rig_sibling_count(const rig_node *attention);
// Sets what an attention kernel's code owes to its tile.
void rig_take_attention_tile(const rig_lowering *lowering, rig_matmul_tile tile,
                             rig_recipe *recipe);

#endif
