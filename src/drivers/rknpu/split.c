#include "drivers/rknpu/split.h"

#include "drivers/rknpu/operands.h"

// An early manual limits N to 4096, and runs with a larger A than this were measured to be slower.
enum { WIDEST_SLICE = 4096, LARGEST_A = 1 << 21, ALL_OF_A = 1 << 23, WHOLE_BLOCKS = 32 };

static int round_up(int64_t size, int64_t step) {
    return (int)(rig_divide_up(size, step) * step);
}

rig_npu_split rig_npu_split_for(const rig_npu *npu, const rig_npu_pipeline *pipeline, int length,
                                int width) {
    rig_npu_split s = {.pipeline = pipeline, .length = length, .width = width};
    s.padded_length = pipeline->rotates ? (int)rig_npu_rotatable_length(length)
                                        : round_up(length, RIG_NPU_LENGTH_STEP);
    int longest =
        pipeline->type == RIG_NPU_INT4 ? RIG_NPU_LONGEST_INT4_SUM : npu->chip->longest_sum;
    s.segment_length =
        round_up(rig_divide_up(s.padded_length, rig_divide_up(s.padded_length, longest)),
                 RIG_NPU_LENGTH_STEP);
    s.n_segments = (int)rig_divide_up(s.padded_length, s.segment_length);

    int step = (int)rig_max(npu->vendor.tiles[pipeline->type].n, WHOLE_BLOCKS);
    s.padded_width = round_up(width, step);
    int wanted = round_up(rig_divide_up(s.padded_width, WIDEST_SLICE), npu->n_cores);
    s.slice_width = round_up(rig_divide_up(s.padded_width, wanted), step);
    s.n_slices = (int)rig_divide_up(s.padded_width, s.slice_width);
    return s;
}

int64_t rig_npu_piece_offset(const rig_npu_split *split, int segment, int slice) {
    int64_t before_segment = (int64_t)segment * split->segment_length * split->padded_width;
    int64_t within = (int64_t)slice * split->slice_width * rig_npu_segment_length(split, segment);
    return rig_npu_size(split->pipeline->type, before_segment + within);
}

// Up to 8 rows take as long as one, and 32 only a third longer.
int rig_npu_bucket_for(int64_t n_rows) {
    int bucket = n_rows <= 2 ? 1 : n_rows <= 8 ? 8 : 32;
    while (bucket < n_rows && bucket < RIG_NPU_TALLEST_TILE)
        bucket *= 2;
    return bucket;
}

int rig_npu_tallest_bucket(const rig_npu_split *split) {
    int64_t bucket = RIG_NPU_TALLEST_TILE;
    while (bucket * split->segment_length > LARGEST_A || bucket * split->padded_length > ALL_OF_A)
        bucket /= 2;
    return (int)bucket;
}
