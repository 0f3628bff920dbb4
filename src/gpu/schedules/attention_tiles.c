#include "gpu/schedules/attention.h"
#include "gpu/schedules/tiles.h"
#include "util/util.h"

enum { Q = RIG_Q, K, V };
enum { FEWEST_FOR_MATRICES = 9 }; // queries

int64_t rig_sibling_count(const rig_node *attention) {
    int64_t n_heads = attention->src[Q]->shape[2];
    int64_t a = n_heads / attention->src[K]->shape[2], b = n_heads / attention->src[V]->shape[2];
    while (b != 0) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

void rig_take_attention_tile(const rig_lowering *lowering, rig_matmul_tile tile,
                             rig_recipe *recipe) {
    recipe->tile = tile;
    recipe->head_size = (uint32_t)lowering->node->src[K]->shape[0];
    recipe->is_ragged = lowering->node->src[V]->shape[0] % 4 != 0;
    recipe->n_threads = tile.lanes * tile.slices;
    if (tile.arithmetic == RIG_IN_MATRICES) {
        rig_take_matrices(lowering->limits, recipe);
        recipe->n_threads *= recipe->matrix_threads;
    } else if (recipe->is_frugal) { // Mali's and the Pi's compilers make a long loop of a
                                    // subgroup's sum
        recipe->features &= ~RIG_GPU_SUBGROUPS;
    }
}

typedef struct list {
    const rig_lowering *lowering;
    rig_matmul_tile *tiles;
    int count;
} list;

static void offer(list *l, rig_matmul_tile tile) {
    const rig_gpu_limits *limits = l->lowering->limits;
    rig_recipe recipe = {.features = limits->features,
                         .is_frugal = limits->class == RIG_GPU_SMALLEST};
    rig_take_attention_tile(l->lowering, tile, &recipe);
    size_t size = (recipe.matrix_side ? rig_matrix_attention_size : rig_attention_size)(&recipe);
    for (int i = 0; i < l->count; i++)
        if (memcmp(&l->tiles[i], &tile, sizeof tile) == 0)
            return;
    if (recipe.n_threads <= limits->group_threads && size <= limits->shared_size)
        l->tiles[l->count++] = tile;
}

static bool suits_matrices(const rig_tensor *cache, uint32_t side) {
    rig_operand rows = rig_operand_of(cache);
    return cache->type == RIG_TYPE_F16 && rig_has_whole_quads(&rows) &&
           cache->shape[0] % side == 0 && cache->shape[0] >= 2 * (int64_t)side &&
           cache->shape[0] <= 256 && cache->shape[1] >= side;
}

// Long heads get only one matrix of queries, for want of registers.
static void offer_matrix_tiles(list *l, int64_t n_queries) {
    static const uint8_t subgroups[] = {4, 2, 8};
    rig_tensor *const *src = l->lowering->node->src;
    uint32_t side = l->lowering->limits->matrix_side;
    if (src[RIG_CELLS] || !suits_matrices(src[K], side) || !suits_matrices(src[V], side))
        return;
    bool takes_two = n_queries > side && rig_max(src[K]->shape[0], src[V]->shape[0]) <= 128;
    for (size_t i = 0; i < RIG_COUNT_OF(subgroups); i++)
        for (uint32_t n_down = 1 + takes_two; n_down > 0; n_down--)
            offer(l, (rig_matmul_tile){.lanes = subgroups[i],
                                       .slices = 1,
                                       .rows = (uint16_t)src[V]->shape[0],
                                       .tokens = n_down * side,
                                       .depth = subgroups[i] * side,
                                       .arithmetic = RIG_IN_MATRICES});
}

static void offer_plain_tiles(list *l, int64_t n_queries) {
    static const uint8_t halves[] = {2, 1, 4}; // of the class's usual threads
    const rig_gpu_limits *limits = l->lowering->limits;
    const rig_gpu_tuning *tuning = rig_tuning_of(limits);
    uint32_t lanes =
        rig_power_above(rig_max(rig_divide_up(l->lowering->node->src[V]->shape[0], 4), 4));
    uint32_t most = (uint32_t)rig_min(tuning->attention_queries, n_queries > 4 ? n_queries + 3 : 4);
    for (size_t i = 0; i < RIG_COUNT_OF(halves) && lanes <= limits->group_threads; i++) {
        uint32_t threads = (uint32_t)rig_max(tuning->attention_threads * halves[i] / 2, lanes);
        for (uint32_t count = rig_power_below(most); count >= 2; count /= 2)
            offer(l, (rig_matmul_tile){.lanes = lanes,
                                       .slices = threads / lanes,
                                       .tokens = count,
                                       .depth = threads});
    }
}

int rig_attention_tiles(const rig_lowering *lowering, rig_matmul_tile out[RIG_MOST_TILES]) {
    const rig_node *node = lowering->node;
    int64_t n_queries = node->src[Q]->shape[1] * rig_sibling_count(node);
    list l = {lowering, out, 0};
    if (lowering->limits->features & RIG_GPU_MATRICES && !lowering->limits->loop_steps &&
        n_queries >= FEWEST_FOR_MATRICES)
        offer_matrix_tiles(&l, n_queries);
    if (l.count == 0 && node->src[K]->shape[0] > 0)
        offer_plain_tiles(&l, n_queries);
    return l.count;
}
