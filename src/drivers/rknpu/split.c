#include "drivers/rknpu/split.h"

#include "drivers/rknpu/npu.h"
#include "drivers/rknpu/rotation.h"

// An early manual limits N to 4096.
enum { WIDEST_SLICE = 4096, ALL_OF_A = 1 << 22, WHOLE_BLOCKS = 32 };

// A core was measured at half the speed with sums twice this long. And the sums of int4 weights
// have 16 bits, in which an ordinary row of this many just fits, whatever the activations.
enum { LONGEST_QUICK_SUM = 2048 };

static int round_up(int64_t size, int64_t step) {
    return (int)(rig_divide_up(size, step) * step);
}

rig_npu_split rig_npu_split_for(const rig_npu *npu, const rig_npu_pipeline *pipeline, int length,
                                int width, bool one_of_many) {
    rig_npu_split s = {.pipeline = pipeline, .length = length, .width = width};
    s.padded_length = pipeline->rotates ? (int)rig_npu_rotatable_length(length)
                                        : round_up(length, RIG_NPU_LENGTH_STEP);
    int64_t longest = LONGEST_QUICK_SUM;
    while (rig_npu_types[pipeline->type].b_bits > 4 && longest < npu->chip->longest_sum &&
           s.padded_length > longest * RIG_NPU_MOST_SEGMENTS)
        longest *= 2;
    s.segment_length =
        round_up(rig_divide_up(s.padded_length, rig_divide_up(s.padded_length, longest)),
                 RIG_NPU_LENGTH_STEP);
    s.n_segments = (int)rig_divide_up(s.padded_length, s.segment_length);

    int step = (int)rig_max(npu->vendor.tiles[pipeline->type].n, WHOLE_BLOCKS);
    s.padded_width = round_up(width, step);
    bool is_shared_out = one_of_many || s.n_segments % npu->n_cores == 0;
    int wanted =
        round_up(rig_divide_up(s.padded_width, WIDEST_SLICE), is_shared_out ? 1 : npu->n_cores);
    s.slice_width = round_up(rig_divide_up(s.padded_width, wanted), step);
    s.n_slices = (int)rig_divide_up(s.padded_width, s.slice_width);
    return s;
}

int64_t rig_npu_piece_offset(const rig_npu_split *split, int segment, int slice) {
    int64_t before_segment = (int64_t)segment * split->segment_length * split->padded_width;
    int64_t within = (int64_t)slice * split->slice_width * rig_npu_segment_length(split, segment);
    return rig_npu_size_in_b(split->pipeline->type, before_segment + within);
}

int rig_npu_slices_per_stage(const rig_npu *npu, const rig_npu_split *split) {
    return (int)rig_divide_up(npu->n_cores, split->n_segments);
}

// Up to 8 rows take as long as one, and 32 only a third longer.
int rig_npu_bucket_for(int64_t n_rows) {
    int bucket = n_rows <= 2 ? 1 : n_rows <= 8 ? 8 : 32;
    while (bucket < n_rows)
        bucket *= 2;
    return bucket;
}

int rig_npu_tallest_bucket(const rig_npu_split *split) {
    int64_t bucket = RIG_NPU_TALLEST_TILE;
    while (bucket * split->padded_length > ALL_OF_A)
        bucket /= 2;
    return (int)bucket;
}
