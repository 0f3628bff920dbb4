#include "gpu/schedules/tiles.h"

#include "gpu/draft.h"
#include "gpu/schedules/products.h"
#include "ir/shapes.h"
#include "util/util.h"

enum { MOST_VECTOR_TOKENS = 4, MOST_WITHOUT_MATRICES = 8 };
enum { FEWEST_LANES = 32, MOST_STAGED_BYTES = 16384 };

// Until a weight has been packed, its range is taken to be narrow.
static float gain_of(const rig_lowering *lowering, bool is_packed) {
    const rig_tensor *w = lowering->node->src[0];
    const rig_packed_weight *packed = lowering->is_bound ? lowering->node->packed : NULL;
    if (is_packed)
        return rig_gain_for_halves(w->type, packed ? packed->range : RIG_EMPTY_RANGE);
    rig_operand rows = rig_operand_of(w);
    return w->type == RIG_TYPE_F16 && w->shape[0] > 0 && rig_has_whole_quads(&rows) ? 1.0f : 0.0f;
}

// An expert with few slots is not worth sorting them for.
rig_matmul_problem rig_matmul_problem_of(const rig_lowering *lowering) {
    const rig_node *node = lowering->node;
    const int64_t *w = node->src[0]->shape, *out = node->result->shape;
    rig_matmul_problem p = {w[1], rig_divide_up(w[0], RIG_RUN), out[1], out[2] * out[3], false, 0};
    p.is_packed = lowering->is_bound
                      ? node->packed != NULL
                      : rig_packing_of(node->src[0], lowering->limits->binding_size).n_parts > 0;
    p.gain = gain_of(lowering, p.is_packed);
    if (node->op == RIG_OP_MATMUL_ID) {
        int64_t n_slots = out[1] * out[2], share = w[2] ? n_slots / w[2] : 0;
        p.n_tokens = share > MOST_VECTOR_TOKENS ? share : 1;
        p.n_matrices = share > MOST_VECTOR_TOKENS ? w[2] : n_slots;
    }
    return p;
}

static rig_matmul_arithmetic arithmetic_for(const rig_lowering *lowering,
                                            const rig_matmul_problem *p) {
    const rig_gpu_limits *limits = lowering->limits;
    const rig_matmul_params *params = &lowering->node->params.matmul;
    rig_type type = lowering->node->src[0]->type;
    bool is_plain_sum = p->n_runs <= RIG_LONG_ROW && !limits->loop_steps;
    if (limits->features & RIG_GPU_MATRICES && p->n_tokens > MOST_WITHOUT_MATRICES && p->gain > 0 &&
        params->bits <= 16 && is_plain_sum)
        return RIG_IN_MATRICES;
    // A processor has caches for shared memory, and 16 vector registers. Other types of weight cost
    // too much to decode for so few tokens.
    if (limits->class == RIG_GPU_PROCESSOR && type == RIG_TYPE_F32 &&
        p->n_tokens > MOST_VECTOR_TOKENS)
        return RIG_IN_VECTORS;
    if (!p->is_packed || rig_is_precise(lowering->node))
        return RIG_IN_F32;
    // A card does one token's F32 arithmetic in less time than it takes to launch the rounding.
    if (rig_is_quantised(type) && limits->features & (RIG_GPU_INTEGER_DOT | RIG_GPU_MIXED_DOT))
        return p->n_tokens == 1 && limits->class == RIG_GPU_DESKTOP ? RIG_IN_F32 : RIG_IN_INT8;
    // No check on the operands holds F16 sums to a host's error: a softmax, say, may take away all
    // the digits that they keep. So the graph has to allow them.
    bool suits_halves = type == RIG_TYPE_F16 && params->f16_sums && is_plain_sum &&
                        p->n_tokens > MOST_VECTOR_TOKENS;
    return suits_halves && limits->features & RIG_GPU_HALF_ARITHMETIC ? RIG_IN_F16 : RIG_IN_F32;
}

typedef struct list {
    const rig_gpu_limits *limits;
    const rig_gpu_tuning *tuning;
    const rig_matmul_problem *problem;
    rig_matmul_arithmetic arithmetic;
    rig_matmul_tile *tiles;
    int count;
} list;

static void offer(list *l, rig_matmul_tile tile) {
    tile.arithmetic = l->arithmetic;
    for (int i = 0; i < l->count; i++)
        if (memcmp(&l->tiles[i], &tile, sizeof tile) == 0)
            return;
    l->tiles[l->count++] = tile;
}

static uint32_t threads_up_to(const list *l, int64_t wanted) {
    return rig_power_below(rig_min(wanted, l->limits->group_threads));
}

static int64_t tile_count(const rig_matmul_problem *p, const rig_matmul_tile *tile) {
    return rig_divide_up(p->n_rows, tile->rows) * rig_divide_up(p->n_tokens, tile->tokens) *
           p->n_matrices;
}

// Shares each sum up to `most` ways, for `wanted` threads in all.
static void slice(const list *l, uint32_t threads, int64_t most, int64_t wanted,
                  rig_matmul_tile *tile) {
    tile->lanes = threads;
    for (tile->slices = 1; tile->slices < rig_min(most, l->problem->n_runs); tile->slices *= 2) {
        if (2 * tile_count(l->problem, tile) * tile->slices > wanted)
            break;
        tile->lanes /= 2;
    }
}

static void offer_vector_tiles(list *l) {
    // The last two are in quarters of the class's usual threads: in a group, and in all.
    static const struct {
        uint8_t rows, group, busy;
    } variants[] = {{1, 4, 4},  {2, 4, 4}, {1, 4, 16}, {2, 4, 16}, {1, 8, 16},
                    {2, 8, 16}, {1, 2, 4}, {1, 4, 1},  {4, 8, 16}};
    for (size_t i = 0; i < RIG_COUNT_OF(variants); i++) {
        uint32_t threads = threads_up_to(l, l->tuning->group_threads * variants[i].group / 4);
        rig_matmul_tile tile = {.rows = variants[i].rows,
                                .tokens = l->problem->n_tokens > 1 ? MOST_VECTOR_TOKENS : 1};
        slice(l, threads, threads / RIG_BAND, l->tuning->busy_threads * variants[i].busy / 4,
              &tile);
        offer(l, tile);
    }
}

static void offer_shared_tile(list *l, uint32_t rows, uint32_t tokens) {
    uint32_t threads = threads_up_to(l, l->tuning->group_threads);
    rig_matmul_tile tile = {.rows = l->problem->is_packed ? rows : 1, .tokens = tokens};
    int64_t room = rig_min(l->limits->shared_size - 4 * threads * tile.rows, MOST_STAGED_BYTES);
    tile.depth = rig_power_below(room / 16 / rig_stagings[l->arithmetic].n_quads / tile.tokens);
    slice(l, threads, rig_min(tile.depth, threads / FEWEST_LANES), l->tuning->busy_threads, &tile);
    offer(l, tile);
}

static void offer_shared_tiles(list *l) {
    static const uint8_t sizes[][2] = {{1, 4}, {1, 8}, {2, 4}, {2, 8}, {2, 16}, {4, 8}, {4, 16}};
    uint32_t n_sums = l->tuning->tile_rows * l->tuning->tile_tokens;
    offer_shared_tile(l, l->tuning->tile_rows, l->tuning->tile_tokens);
    for (size_t i = 0; i < RIG_COUNT_OF(sizes); i++)
        if (4U * sizes[i][0] * sizes[i][1] >= n_sums && sizes[i][0] * sizes[i][1] <= 2 * n_sums)
            offer_shared_tile(l, sizes[i][0], sizes[i][1]);
}

// The best guess is the largest tile that still fills the device.
static void offer_matrix_tiles(list *l) {
    // Rows and tokens count matrices here. Each thread of a subgroup of 32 has whole runs to stage.
    static const rig_matmul_tile all[] = {
        // lanes, slices, rows, tokens, depth
        {4, 2, 8, 8, 2, 0}, {2, 2, 8, 8, 2, 0}, {4, 2, 8, 4, 2, 0}, {2, 2, 4, 8, 2, 0},
        {2, 2, 8, 4, 2, 0}, {2, 2, 4, 4, 2, 0}, {4, 2, 4, 4, 4, 0}, {2, 2, 4, 4, 4, 0},
        {2, 2, 4, 2, 4, 0}, {2, 2, 2, 2, 4, 0}, {2, 1, 2, 1, 4, 0}};
    uint32_t side = l->limits->matrix_side;
    int guess = -1;
    for (size_t i = 0; i < RIG_COUNT_OF(all); i++) {
        rig_matmul_tile tile = all[i];
        tile.rows *= side;
        tile.tokens *= side;
        int64_t threads = (int64_t)tile.lanes * tile.slices * l->limits->matrix_threads;
        if (threads > l->limits->group_threads || tile.tokens >= 2 * l->problem->n_tokens ||
            rig_matrix_tile_size(&tile, side) > l->limits->shared_size)
            continue;
        if (guess < 0 && tile_count(l->problem, &tile) * threads >= l->tuning->busy_threads / 3)
            guess = l->count;
        offer(l, tile);
    }
    guess = guess < 0 ? l->count - 1 : guess;
    rig_matmul_tile best = l->tiles[guess];
    l->tiles[guess] = l->tiles[0];
    l->tiles[0] = best;
}

int rig_matmul_tiles(const rig_lowering *lowering, rig_matmul_tile out[RIG_MOST_TILES]) {
    const rig_matmul_problem own = rig_matmul_problem_of(lowering), *problem = &own;
    list l = {lowering->limits,
              rig_tuning_of(lowering->limits),
              problem,
              arithmetic_for(lowering, problem),
              out,
              0};
    if (l.arithmetic == RIG_IN_MATRICES)
        offer_matrix_tiles(&l);
    else if (l.arithmetic == RIG_IN_VECTORS)
        offer(&l,
              (rig_matmul_tile){
                  .lanes = threads_up_to(&l, FEWEST_LANES), .slices = 1, .rows = 3, .tokens = 4});
    else if (problem->n_tokens <= MOST_VECTOR_TOKENS)
        offer_vector_tiles(&l);
    else
        offer_shared_tiles(&l);
    return l.count;
}
