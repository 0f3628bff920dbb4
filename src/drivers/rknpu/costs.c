#include "drivers/rknpu/costs.h"

#include "drivers/rknpu/bindings.h"
#include "drivers/rknpu/ops.h"
#include "ir/ops.h"

#include <math.h>

// The NPU must win by this much, since the estimate is rough and a packed weight takes memory.
static const double margin = 1.15;

// The times of the three that work side by side.
typedef struct work {
    double npu, cpu, binding;
    double n_stages;
} work;

static double sync_seconds(const rig_npu_costs *costs, int64_t size) {
    return costs->sync_seconds + (double)size / costs->synced_bytes_per_second;
}

// `n_busy` cores have a run at once.
static double tile_seconds(const rig_npu *npu, const rig_npu_split *split, int m, int64_t n_busy) {
    const rig_npu_costs *costs = &npu->costs;
    double operations = 2.0 * m * split->padded_length * split->padded_width;
    double alone = (double)rig_npu_piece_count(split) / npu->n_cores * costs->run_seconds +
                   (double)rig_npu_matrix_size(split) / costs->bytes_per_second +
                   operations / costs->operations_per_second[split->pipeline->type];
    return alone * npu->n_cores / (double)rig_min(n_busy, npu->n_cores);
}

int rig_npu_next_bucket(const rig_npu *npu, const rig_npu_split *split, int64_t n_rows) {
    int bucket = rig_npu_bucket_for(rig_min(n_rows, rig_npu_tallest_bucket(split)));
    int half = bucket / 2, n_busy = npu->n_cores;
    if (bucket <= n_rows || rig_npu_bucket_for(half) != half || half >= n_rows || half < 2)
        return bucket;
    double in_two = tile_seconds(npu, split, half, n_busy) +
                    tile_seconds(npu, split, rig_npu_bucket_for(n_rows - half), n_busy);
    return in_two < tile_seconds(npu, split, bucket, n_busy) ? half : bucket;
}

// Adds `count` tiles of `m` rows, for each of `n_matrices`.
static void add_tiles(const rig_npu *npu, const rig_npu_split *split, int64_t n_matrices,
                      bool is_lone_weight, int m, int64_t count, work *sum) {
    const rig_npu_costs *costs = &npu->costs;
    rig_npu_type type = split->pipeline->type;
    int64_t a = rig_npu_size_in_a(type, (int64_t)m * split->segment_length);
    int64_t c = rig_npu_size_in_c(type, (int64_t)m * split->slice_width);
    int n_pieces = rig_npu_piece_count(split);
    double n_tiles = (double)(n_matrices * count);
    sum->npu += n_tiles * tile_seconds(npu, split, m, n_pieces * n_matrices);
    sum->cpu += n_tiles * split->n_segments * sync_seconds(costs, a);
    sum->binding += n_tiles * n_pieces *
                    (rig_npu_bind_seconds(costs, a) + rig_npu_bind_seconds(costs, c) +
                     sync_seconds(costs, c) / npu->n_cores);
    if (count > 0 && !(is_lone_weight && rig_npu_can_stay_bound(npu, split, m)))
        sum->binding += (double)(n_matrices * n_pieces) *
                        rig_npu_bind_seconds(costs, rig_npu_matrix_size(split) / n_pieces);
    sum->n_stages +=
        n_tiles * (double)rig_divide_up(split->n_slices, rig_npu_slices_per_stage(npu, split));
}

// On boards, attention gains from the NPU only from 1,000 to 2,000 keys, whatever the arithmetic
// suggests. So with fewer it is priced above the CPU's.
static double as_attention(const rig_npu *npu, const rig_node *node, int64_t n_keys,
                           double seconds) {
    double on_cpu = fmax(rig_node_operations(node) / npu->costs.cpu_operations_per_second,
                         rig_node_traffic(node) / npu->costs.cpu_bytes_per_second);
    return fmax(seconds, on_cpu * 1000 / (double)n_keys);
}

double rig_npu_product_seconds(const rig_npu *npu, const rig_node *node,
                               const rig_npu_split *split) {
    bool is_constant = node->src[0]->constant;
    bool is_lone_weight = is_constant && rig_npu_matrix_count(node) == 1;
    int64_t all_rows = rig_elements(node->result) / split->width;
    int64_t n_used = rig_max(1, rig_min(all_rows, rig_npu_matrix_count(node)));
    int64_t n_rows = rig_max(1, rig_divide_up(all_rows, n_used));
    double n_elements =
        (double)n_rows * (split->length + (double)split->width * split->n_segments) +
        (is_constant ? 0 : (double)split->length * split->width);
    work sum = {.cpu = (double)n_used * n_elements / npu->costs.elements_per_second};

    int tallest = rig_npu_tallest_bucket(split);
    int64_t left = n_rows * split->pipeline->parts;
    add_tiles(npu, split, n_used, is_lone_weight, tallest, left / tallest, &sum);
    for (left %= tallest; left > 0;) {
        int m = rig_npu_next_bucket(npu, split, left);
        add_tiles(npu, split, n_used, is_lone_weight, m, 1, &sum);
        left -= m;
    }
    double in_turn = sum.npu + sum.cpu + sum.binding;
    if (!is_constant) // it is nearly always a cache's keys or values, and nothing overlaps
        return as_attention(npu, node, rig_max(split->length, split->width), margin * in_turn);
    double slowest = fmax(sum.npu, fmax(sum.cpu, sum.binding));
    return margin * (slowest + (in_turn - slowest) / sum.n_stages);
}

double rig_npu_attention_seconds(const rig_npu *npu, const rig_node *node) {
    const rig_npu_costs *costs = &npu->costs;
    const int64_t *q = node->src[0]->shape, *k = node->src[1]->shape;
    int64_t n_units = rig_divide_up(q[1] * (q[2] / k[2]), RIG_NPU_QUERY_TILE) * k[2] * q[3];
    int64_t n_rounds =
        2 * rig_divide_up(n_units, npu->n_cores) * rig_divide_up(k[1], RIG_NPU_KEY_BLOCK);
    double n_scores = (double)rig_row_count(node->src[0]) * (double)k[1];
    double both_heads = (double)(q[0] + node->result->shape[0]);
    // A score is fetched as a float, and its weight is sent and bound as F16.
    double moving = 6 / costs->synced_bytes_per_second + 2 / costs->bound_bytes_per_second;
    double seconds =
        (double)n_rounds * costs->run_seconds + n_scores * moving +
        2 * n_scores * both_heads / costs->operations_per_second[RIG_NPU_F16] +
        (n_scores + (double)(n_units * k[1]) * both_heads) / costs->elements_per_second;
    return as_attention(npu, node, k[1], margin * seconds);
}
