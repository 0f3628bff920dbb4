// The cpu driver's loops, one for each op.
#ifndef RIG_DRIVERS_CPU_OPS_H
#define RIG_DRIVERS_CPU_OPS_H

#include "cpu/job.h"

// Each op but the matmuls, and its kernel. An op that is not listed runs its reference, slowly.
#define RIG_EACH_CPU_KERNEL(KERNEL)                                                                \
    KERNEL(RIG_OP_MAP, rig_run_map)                                                                \
    KERNEL(RIG_OP_COPY, rig_run_move)                                                              \
    KERNEL(RIG_OP_GATHER, rig_run_move)                                                            \
    KERNEL(RIG_OP_ATTENTION, rig_run_attention)                                                    \
    KERNEL(RIG_OP_NORM, rig_run_norm)                                                              \
    KERNEL(RIG_OP_SOFTMAX, rig_run_softmax)                                                        \
    KERNEL(RIG_OP_REDUCE, rig_run_reduce)                                                          \
    KERNEL(RIG_OP_ROPE, rig_run_rope)                                                              \
    KERNEL(RIG_OP_ARGSORT, rig_run_argsort)                                                        \
    KERNEL(RIG_OP_CONV, rig_run_conv)                                                              \
    KERNEL(RIG_OP_UNFOLD, rig_run_unfold)                                                          \
    KERNEL(RIG_OP_POOL, rig_run_pool)                                                              \
    KERNEL(RIG_OP_RESIZE, rig_run_resize)                                                          \
    KERNEL(RIG_OP_SSM_CONV, rig_run_ssm_conv)                                                      \
    KERNEL(RIG_OP_RECURRENCE, rig_run_recurrence)                                                  \
    KERNEL(RIG_OP_REORDER, rig_run_reorder)                                                        \
    KERNEL(RIG_OP_IOTA, rig_run_iota)                                                              \
    KERNEL(RIG_OP_CUMSUM, rig_run_cumsum)                                                          \
    KERNEL(RIG_OP_SOLVE_TRI, rig_run_solve_tri)                                                    \
    KERNEL(RIG_OP_SINKHORN, rig_run_sinkhorn)                                                      \
    KERNEL(RIG_OP_GLU, rig_run_compound)                                                           \
    KERNEL(RIG_OP_BATCH_NORM, rig_run_compound)

// Each returns false if memory ran out.
typedef bool rig_kernel_fn(rig_job *job, const rig_node *node);
#define RIG_DECLARE_KERNEL(op, kernel) rig_kernel_fn kernel;
RIG_EACH_CPU_KERNEL(RIG_DECLARE_KERNEL)

// A matmul whose weights are declared to be a Hadamard matrix, of a size that has a fast transform.
bool rig_is_hadamard(const rig_node *node);
rig_kernel_fn rig_run_hadamard;

typedef void rig_describe_fn(const rig_cpu_isa *isa, const rig_node *node, rig_choices *choices);
rig_describe_fn rig_describe_matmul, rig_describe_attention, rig_describe_conv;

// Runs nodes[0] and as many as it can of the nodes joined to it; returns how many, or 0 if memory
// ran out. nodes[0] is a matmul, or a norm that one is joined to.
int rig_run_matmuls(rig_job *job, rig_node *const *nodes, int n_nodes);

#endif
