// Matrices in the form that the NPU multiplies by.
#ifndef RIG_DRIVERS_RKNPU_WEIGHTS_H
#define RIG_DRIVERS_RKNPU_WEIGHTS_H

#include "drivers/rknpu/operands.h"

typedef struct rig_npu_weight {
    rig_npu *npu;
    struct rig_npu_weight *next, **link; // in the NPU's list, and what points here
    rig_npu_split split;
    uint64_t seed;
    rig_npu_rotation *rotation;
    int64_t n_matrices;
    float *scales;              // [matrix][padded_width]
    rig_npu_channels *channels; // [matrix]; NULL if the pipeline has no use for them

    const rig_npu_memory *memory;
    size_t offset;
    rig_npu_chunk *chunk;  // NULL if the memory is a working buffer
    rig_npu_memory *views; // [matrix][segment][slice]; NULL if they are made for each run
    struct rig_npu_binding *bindings; // see bindings.h
} rig_npu_weight;

static inline const rig_npu_channels *rig_npu_channels_of(const rig_npu_weight *weight,
                                                          int64_t matrix) {
    return weight->channels ? &weight->channels[matrix] : NULL;
}

// For a matmul or a convolution.
rig_npu_split rig_npu_split_of(const rig_npu *npu, const rig_npu_pipeline *pipeline,
                               const rig_node *node);
int64_t rig_npu_matrix_count(const rig_node *node);

// Packs node->src[0]. Gives NULL, having warned the first time, if the NPU has no room for it.
rig_status rig_npu_pack(rig_npu *npu, rig_context *context, const rig_node *node,
                        const rig_npu_pipeline *pipeline, rig_npu_weight **out_weight,
                        rig_why *why);
void rig_npu_free_weight(rig_npu_weight *weight);

// Warns the first time.
void rig_npu_say_it_is_full(rig_npu *npu, const rig_tensor *weight, const rig_why *cause);

// Warns, gives back the weights' memory, and leaves all later work to the CPU.
void rig_npu_lose(rig_npu *npu, const rig_why *cause);

// Fills `weight` from the node's matrices, starting at number `first`. The job has
// rig_npu_writing_scratch().
void rig_npu_write_weight(const rig_npu_weight *weight, const rig_job *job, const rig_node *node,
                          int64_t first);

// The B of one run. If it had to be made it is in *spare, which the caller frees.
rig_status rig_npu_piece(const rig_npu_weight *weight, int64_t matrix, int segment, int slice,
                         rig_npu_memory *spare, const rig_npu_memory **out_piece, rig_why *why);

#endif
