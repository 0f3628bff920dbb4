// Remembers which kinds of node have had a kernel fail, and what they get instead.
#ifndef RIG_GPU_RUNTIME_BLOCKLIST_H
#define RIG_GPU_RUNTIME_BLOCKLIST_H

#include "gpu/runtime/gpu.h"

bool rig_uses_a_texture(const rig_node *node);

// These two are safe from any thread. rig_why_blocked() gives NULL if no kernel of this kind of
// node has failed.
const rig_blocked_kernel *rig_why_blocked(const rig_gpu *gpu, const rig_node *node);
const rig_gpu_limits *rig_limits_for(const rig_gpu *gpu, const rig_node *node);

// Demotes every node of this kind, with a warning: first to plain kernels, which gives RIG_OK, and
// then to being declined, which gives RIG_UNSUPPORTED.
rig_status rig_block_kernel(rig_gpu *gpu, const rig_node *node, const rig_why *fault, rig_why *why);

#endif
