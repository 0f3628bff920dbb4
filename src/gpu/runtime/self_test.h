// GPUs' compilers are known to go silently wrong in matmuls, and wherever threads pool their sums.
// So a library, each pairing of a weight's type with a tile, and each tile of a norm, softmax,
// reduction, attention or recurrence has to match the host on a small problem before it is used.
#ifndef RIG_GPU_RUNTIME_SELF_TEST_H
#define RIG_GPU_RUNTIME_SELF_TEST_H

#include "gpu/recipe.h"
#include "gpu/runtime/gpu.h"

// RIG_UNSUPPORTED if `recipe`, which is one of `node`'s, fails its test. `why` is not NULL.
rig_status rig_self_test(rig_gpu *gpu, const rig_recipe *recipe, const rig_node *node,
                         rig_why *why);

// In self_test_node.c. Tries `recipe`'s tile on small operands like those of `node`, which is no
// matmul.
rig_status rig_test_like(rig_gpu *gpu, const rig_recipe *recipe, const rig_node *node,
                         rig_why *why);

#endif
