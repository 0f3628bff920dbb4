// What the driver runs. RIG_DEVICE_ERROR means that the NPU failed, and that the nodes have changed
// nothing that they read, so the CPU can run them instead.
#ifndef RIG_DRIVERS_RKNPU_OPS_H
#define RIG_DRIVERS_RKNPU_OPS_H

#include "cpu/job.h"
#include "drivers/rknpu/npu.h"

// offers.c
bool rig_npu_accept(void *device, const rig_node *node, rig_offer *offer, rig_why *why);
const rig_npu_pipeline *rig_npu_pipeline_for_layout(uint32_t layout);
void rig_npu_describe(void *device, const rig_node *node, rig_choices *choices);

// How many nodes to run together: a matmul or a norm, and those joined to it that can share its
// rounded activations. A norm that is left alone is the CPU's.
int rig_npu_group_size(rig_node *const *nodes, int n_nodes);
rig_status rig_npu_run_matmuls(rig_npu *npu, rig_job *job, rig_node *const *nodes, int n_nodes,
                               rig_why *why);

rig_status rig_npu_run_conv(rig_npu *npu, rig_job *job, rig_node *const *node, rig_why *why);

// Attention takes this many queries and keys at a time, and heads up to this long.
enum { RIG_NPU_QUERY_TILE = 512, RIG_NPU_KEY_BLOCK = 512, RIG_NPU_LONGEST_HEAD = 1024 };
rig_status rig_npu_run_attention(rig_npu *npu, rig_job *job, const rig_node *node, rig_why *why);

static inline rig_status rig_npu_no_scratch(const rig_node *node, rig_why *why) {
    return rig_fail(why, RIG_NO_MEMORY, "cannot allocate working memory to compute %s", node->name);
}

#endif
