// Matmuls are where GPUs' compilers are known to go silently wrong. So a library, and each pairing
// of a weight's type with a tile, has to match the host on a small product before it is used. So
// has each tile of a recurrence, which leans harder than any other kernel on barriers.
#ifndef RIG_GPU_RUNTIME_SELF_TEST_H
#define RIG_GPU_RUNTIME_SELF_TEST_H

#include "gpu/recipe.h"
#include "gpu/runtime/gpu.h"

// RIG_UNSUPPORTED if `recipe`, which is one of `node`'s, fails its test. `why` is not NULL.
rig_status rig_self_test(rig_gpu *gpu, const rig_recipe *recipe, const rig_node *node,
                         rig_why *why);

// Tries `recipe`'s tile on one head, with operands like those of `node`.
rig_status rig_test_recurrence(rig_gpu *gpu, const rig_recipe *recipe, const rig_node *node,
                               rig_why *why);

#endif
