#include "drivers/rknpu/costs.h"

#include "drivers/rknpu/ops.h"

static double tile_seconds(const rig_npu *npu, const rig_npu_split *split, int m) {
    const rig_npu_costs *costs = &npu->costs;
    int64_t n_rounds = rig_divide_up(split->n_slices, npu->n_cores);
    double idle = (double)(n_rounds * npu->n_cores) / split->n_slices; // a narrow one leaves some
    double operations = 2.0 * m * split->padded_length * split->padded_width;
    return (double)(n_rounds * split->n_segments) * costs->run_seconds +
           (double)rig_npu_matrix_size(split) / costs->bytes_per_second +
           idle * operations / costs->operations_per_second[split->pipeline->type];
}

int rig_npu_next_bucket(const rig_npu *npu, const rig_npu_split *split, int64_t n_rows) {
    int bucket = (int)rig_min(rig_npu_bucket_for(n_rows), rig_npu_tallest_bucket(split));
    int half = bucket / 2;
    if (bucket <= n_rows || rig_npu_bucket_for(half) != half || half >= n_rows || half < 2)
        return bucket;
    double in_two = tile_seconds(npu, split, half) +
                    tile_seconds(npu, split, rig_npu_bucket_for(n_rows - half));
    return in_two < tile_seconds(npu, split, bucket) ? half : bucket;
}

double rig_npu_product_seconds(const rig_npu *npu, const rig_npu_split *split, int64_t n_rows) {
    int tallest = rig_npu_tallest_bucket(split);
    int64_t left = n_rows * split->pipeline->parts, n_tall = left / tallest;
    double n_elements = (double)n_rows * (split->length + (double)split->width * split->n_segments);
    double seconds = n_elements / npu->costs.elements_per_second +
                     (double)n_tall * tile_seconds(npu, split, tallest);
    for (left %= tallest; left > 0;) {
        int m = rig_npu_next_bucket(npu, split, left);
        seconds += tile_seconds(npu, split, m);
        left -= m;
    }
    return seconds;
}

double rig_npu_attention_seconds(const rig_npu *npu, const rig_node *node) {
    const rig_npu_costs *costs = &npu->costs;
    const int64_t *q = node->src[0]->shape, *k = node->src[1]->shape;
    int64_t n_units = rig_divide_up(q[1] * (q[2] / k[2]), RIG_NPU_QUERY_TILE) * k[2] * q[3];
    int64_t n_rounds =
        2 * rig_divide_up(n_units, npu->n_cores) * rig_divide_up(k[1], RIG_NPU_KEY_BLOCK);
    double n_scores = (double)rig_row_count(node->src[0]) * (double)k[1];
    double both_heads = (double)(q[0] + node->result->shape[0]);
    return (double)n_rounds * costs->run_seconds +
           2 * n_scores * both_heads / costs->operations_per_second[RIG_NPU_F16] +
           (n_scores + (double)(n_units * k[1]) * both_heads) / costs->elements_per_second;
}
