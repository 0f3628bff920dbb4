// A device's kernels, by recipe. They last until it is closed.
#ifndef RIG_GPU_RUNTIME_KERNELS_H
#define RIG_GPU_RUNTIME_KERNELS_H

#include "gpu/recipe.h"
#include "gpu/runtime/gpu.h"

typedef struct rig_gpu_kernel {
    struct rig_gpu_kernel *next;
    rig_recipe recipe;
    void *pipeline; // NULL until it is compiled
    bool is_trusted;
    rig_why *fault; // NULL unless it is known to be bad
} rig_gpu_kernel;

// Finds or adds one. NULL if memory ran out.
rig_gpu_kernel *rig_kernel_for(rig_gpu *gpu, const rig_recipe *recipe);

// Compiles the kernel, unless it is compiled already. RIG_UNSUPPORTED if the kernel is bad.
rig_status rig_compile_kernel(rig_gpu *gpu, rig_gpu_kernel *kernel, rig_why *why);
// Checks a kernel's code against the device's limits, and compiles it.
rig_status rig_compile_checked(rig_gpu *gpu, rig_kernel *kernel, void **out_pipeline, rig_why *why);

// If `status` is RIG_UNSUPPORTED, keeps `why` as the kernel's fault. Returns `status`.
rig_status rig_remember_fault(rig_gpu_kernel *kernel, rig_status status, const rig_why *why);

void rig_free_kernels(rig_gpu *gpu);

// ---- autotune.c ---------------------------------------------------------------------------------

typedef struct rig_tuned {
    struct rig_tuned *next;
    uint64_t key;
    rig_matmul_tile tile;
} rig_tuned;

// Chooses a tile for each of the region's heavy nodes that has none, if the device is to be tuned.
void rig_autotune(rig_gpu *gpu, const rig_region *region);
// NULL if none has been chosen.
const rig_matmul_tile *rig_tuned_tile(const rig_gpu *gpu, const rig_node *node);

// ---- blocklist.c --------------------------------------------------------------------------------

bool rig_uses_a_texture(const rig_node *node);

// These two are safe from any thread. rig_why_blocked() gives NULL if no kernel of this kind of
// node has failed.
const rig_blocked_kernel *rig_why_blocked(const rig_gpu *gpu, const rig_node *node);
const rig_gpu_limits *rig_limits_for(const rig_gpu *gpu, const rig_node *node);

// Demotes every node of this kind, with a warning: first to plain kernels, which gives RIG_OK, and
// then to being declined, which gives RIG_UNSUPPORTED.
rig_status rig_block_kernel(rig_gpu *gpu, const rig_node *node, const rig_why *fault, rig_why *why);

// In probes.c. Takes from gpu->limits each feature that fails, with a warning. Fails if the basics
// do.
rig_status rig_probe_device(rig_gpu *gpu, rig_why *why);

#endif
