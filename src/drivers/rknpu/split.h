// How a matrix of weights is cut into runs: segments along K, and slices along N.
#ifndef RIG_DRIVERS_RKNPU_SPLIT_H
#define RIG_DRIVERS_RKNPU_SPLIT_H

#include "drivers/rknpu/pipelines.h"
#include "util/util.h"

enum { RIG_NPU_MOST_SEGMENTS = 16, RIG_NPU_TALLEST_TILE = 128, RIG_NPU_LENGTH_STEP = 32 };

typedef struct rig_npu_split {
    const rig_npu_pipeline *pipeline;
    int length, padded_length, segment_length, n_segments;
    int width, padded_width, slice_width, n_slices;
} rig_npu_split;

struct rig_npu;
// Both sizes are below 2^30. The caller checks n_segments. Nothing along K depends on the number of
// cores, so neither does any result. The cores share one matrix, unless it is `one_of_many`.
rig_npu_split rig_npu_split_for(const struct rig_npu *npu, const rig_npu_pipeline *pipeline,
                                int length, int width, bool one_of_many);

// The last segment and the last slice may be shorter than the rest.
static inline int rig_npu_segment_length(const rig_npu_split *split, int segment) {
    return (int)rig_min(split->segment_length,
                        split->padded_length - segment * split->segment_length);
}

static inline int rig_npu_slice_width(const rig_npu_split *split, int slice) {
    return (int)rig_min(split->slice_width, split->padded_width - slice * split->slice_width);
}

// A matrix holds its segments one after another, and each segment its slices.
static inline int64_t rig_npu_matrix_size(const rig_npu_split *split) {
    return rig_npu_size_in_b(split->pipeline->type,
                             (int64_t)split->padded_length * split->padded_width);
}

static inline int rig_npu_piece_count(const rig_npu_split *split) {
    return split->n_segments * split->n_slices;
}

int64_t rig_npu_piece_offset(const rig_npu_split *split, int segment, int slice);

// As many as give each core a run.
int rig_npu_slices_per_stage(const struct rig_npu *npu, const rig_npu_split *split);

// M takes few values, so that there are few contexts.
int rig_npu_bucket_for(int64_t n_rows);
// Taller tiles are no quicker on the NPU, and leave less to overlap.
int rig_npu_tallest_bucket(const rig_npu_split *split);

#endif
