// The cpu driver's loops, one for each op.
#ifndef RIG_DRIVERS_CPU_OPS_H
#define RIG_DRIVERS_CPU_OPS_H

#include "cpu/job.h"

// Each returns false if memory ran out.
typedef bool rig_kernel_fn(rig_job *job, const rig_node *node);
rig_kernel_fn rig_run_map, rig_run_move, rig_run_norm, rig_run_softmax, rig_run_reduce,
    rig_run_rope, rig_run_argsort, rig_run_attention, rig_run_conv, rig_run_unfold, rig_run_pool,
    rig_run_resize, rig_run_compound;

typedef void rig_describe_fn(const rig_cpu_isa *isa, const rig_node *node, rig_choices *choices);
rig_describe_fn rig_describe_matmul, rig_describe_attention, rig_describe_conv;

// Runs nodes[0] and as many as it can of the nodes joined to it; returns how many, or 0 if memory
// ran out. nodes[0] is a matmul, or a norm that one is joined to.
int rig_run_matmuls(rig_job *job, rig_node *const *nodes, int n_nodes);

#endif
