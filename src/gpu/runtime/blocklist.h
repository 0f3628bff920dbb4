// Remembers which kinds of node have had a kernel fail, and what they get instead.
#ifndef RIG_GPU_RUNTIME_BLOCKLIST_H
#define RIG_GPU_RUNTIME_BLOCKLIST_H

#include "gpu/runtime/gpu.h"

bool rig_uses_a_texture(const rig_node *node);

// These two are safe from any thread. The first gives NULL if there has been no trouble.
const rig_blocked_kernel *rig_why_blocked(const rig_gpu *gpu, const rig_node *node);
const rig_gpu_limits *rig_limits_for(const rig_gpu *gpu, const rig_node *node);

// Takes such nodes one step down, and warns of it. RIG_OK if they now get plain kernels, and
// RIG_UNSUPPORTED if they are now declined.
rig_status rig_block_kernel(rig_gpu *gpu, const rig_node *node, const rig_why *fault, rig_why *why);

#endif
