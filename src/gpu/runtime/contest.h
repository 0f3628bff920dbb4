// Times some tiles on a made-up region, within the device's budget for autotuning.
#ifndef RIG_GPU_RUNTIME_CONTEST_H
#define RIG_GPU_RUNTIME_CONTEST_H

#include "gpu/runtime/program.h"
#include "gpu/schedules/tiles.h"

#define RIG_MOST_CONTEST_NODES 16

// The nodes all write `result`, so they run in turn. The contest gives memory to the tensors here.
typedef struct rig_contest {
    rig_tensor result, inputs[3];
    rig_node nodes[RIG_MOST_CONTEST_NODES], *pointers[RIG_MOST_CONTEST_NODES];
    rig_region region;
    rig_matmul_tile tiles[RIG_MOST_TILES];
    int n_tiles;
} rig_contest;

// Gives the number of the fastest tile that does not spill, or 0 once the budget is spent. -1 if
// the contest cannot be held for now, as when memory is short.
int rig_hold_contest(rig_gpu *gpu, rig_contest *contest);

#endif
