// A matmul that the generator runs for its own purposes, outside any plan.
#ifndef RIG_GPU_RUNTIME_TRIAL_H
#define RIG_GPU_RUNTIME_TRIAL_H

#include "gpu/runtime/program.h"

typedef struct rig_trial {
    rig_tensor w, x, y;
    rig_node node, *nodes[1];
    rig_region region;
    rig_gpu_program *program;
} rig_trial;

rig_tensor rig_trial_tensor(rig_type type, int64_t length, int64_t n_rows, int64_t n_matrices);
// Of all that a timing depends on, for keeping its outcome on disk.
uint64_t rig_tuning_identity(const rig_gpu *gpu);

// The caller then gives each tensor its `host` bytes, and may make `w` a constant.
void rig_shape_trial(rig_trial *trial, rig_type type, int64_t length, int64_t n_rows,
                     int64_t n_tokens);
// Sends the tensors to the device, and prepares the program. Call rig_end_trial() even if it fails.
rig_status rig_start_trial(rig_gpu *gpu, rig_trial *trial, rig_why *why);
// Lays any trial's program out, with the tile of `tested` unless that is NULL, and compiles it.
rig_status rig_compile_trial(rig_gpu_program *program, const rig_recipe *tested, rig_why *why);
void rig_end_trial(rig_gpu *gpu, rig_trial *trial);

#endif
