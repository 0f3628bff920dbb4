// Attention that never holds all the scores.
//
// A group takes a few queries that share a KV head, and passes over the keys a tile at a time.
// First each thread scores one key; then threads side by side own neighbouring columns of the
// values, and slices of the group share the tile's keys. Where there are too few queries to fill
// the device, several groups take turns at the tiles, and a second kernel merges their sums.
#include "gpu/schedules/collective.h"
#include "gpu/schedules/epilogue.h"
#include "gpu/schedules/schedules.h"
#include "gpu/schedules/scores.h"
#include "util/util.h"

#include <inttypes.h>

enum { Q = RIG_SRC, K, V, MASK, SINKS, CELLS, SHARES = RIG_EXTRA };
enum { N_KEYS = RIG_AFTER_SCORE_NUMBERS, N_SIBLINGS, N_SHARES };
enum { MOST_QUERIES = RIG_MOST_COMBINED, MOST_SHARES = 16, NO_CELL = INT32_MAX };

// The tile's `tokens` are the group's queries, and its `lanes` each own four columns.
typedef struct attention {
    uint32_t n_queries, lanes, slices;
    uint32_t queries, weights, cells, partials, outputs; // shared arrays
    val thread, lane, slice;
    val first_query, end_query, first_head, batch, share;
    val keys, values; // their first rows
    rig_mask_row masks[MOST_QUERIES];
    val largest[MOST_QUERIES], sum[MOST_QUERIES], out[MOST_QUERIES][4]; // variables
} attention;

static uint32_t query_quads(const rig_recipe *recipe) {
    return (recipe->head_size + 7) / 8 * 2;
}

// Queries are numbered through the sibling heads of each token in turn.
static rig_point query_point(rig_kernel *k, const attention *a, val n) {
    val query = within(k, add(k, a->first_query, n), a->end_query);
    val token = divide(k, query, number(k, N_SIBLINGS));
    val sibling = sub(k, query, mul(k, token, number(k, N_SIBLINGS)));
    return (rig_point){{0, token, add(k, a->first_head, sibling), a->batch}};
}

static val first_row_of(rig_kernel *k, const attention *a, rig_operand_id cache) {
    rig_point point = {{0, 0, a->first_head, a->batch}};
    for (int axis = 2; axis < RIG_RANK; axis++)
        point.at[axis] =
            divide(k, point.at[axis], divide(k, length_of(k, Q, axis), length_of(k, cache, axis)));
    return rig_row_at(k, cache, point);
}

static void share_queries(rig_kernel *k, const attention *a) {
    uint32_t n_quads = query_quads(k->recipe);
    FOR(k, at, a->thread, word(k, n_quads * a->n_queries), word(k, k->n_threads)) {
        val n = divide_n(k, at, n_quads), x[4];
        val column = shl_n(k, sub(k, at, mul_n(k, n, n_quads)), 2);
        rig_read_many(k, Q, rig_row_at(k, Q, query_point(k, a, n)), column, 4,
                      k->recipe->head_size % 8 != 0, x);
        for (int i = 0; i < 4; i++)
            x[i] = mul(k, x[i], float_number(k, RIG_SCORE_SCALE));
        store_shared(k, a->queries, at, make_quad(k, x));
    }
    barrier(k);
}

static void add_key_products(rig_kernel *k, const attention *a, val cell, const val *sums) {
    uint32_t size = k->recipe->head_size, step = size % 32 == 0 && !k->is_compact ? 32 : 8;
    val row = mad(k, cell, stride_of(k, K, 1), a->keys), key[32];
    FOR(k, column, word(k, 0), word(k, size), word(k, step)) {
        rig_read_many(k, K, row, column, step, size % 8 != 0, key);
        val first = shr_n(k, column, 2);
        for (uint32_t i = 0; i < step; i += 4) {
            for (uint32_t n = 0; n < a->n_queries; n++) {
                uint32_t offset = n * query_quads(k->recipe) + i / 4;
                val query = load_shared(k, a->queries, add_n(k, first, offset)),
                    sum = get(k, sums[n]);
                for (uint32_t j = 0; j < 4; j++)
                    sum = mad(k, key[i + j], float_part(k, query, j), sum);
                set(k, sums[n], sum);
            }
        }
    }
}

static val cell_of(rig_kernel *k, const attention *a, val key) {
    if (!has_operand(k, CELLS))
        return key;
    val cell = rig_read_index(k, CELLS, (rig_point){{key, a->batch}});
    IF(k, bit_and(k, less_n(k, cell, 0x80000000), is_not(k, less(k, cell, length_of(k, K, 1))))) {
        rig_report_bad_index(k);
    }
    return cell;
}

// Returns the key's cell, or NO_CELL if none of the queries sees it.
static val score_key(rig_kernel *k, const attention *a, val key, val *out_scores) {
    val is_real = less(k, key, number(k, N_KEYS));
    key = or_zero(k, is_real, key);
    val cell = cell_of(k, a, key), is_seen = 0, biases[MOST_QUERIES], sums[MOST_QUERIES];
    is_real = bit_and(k, is_real, less(k, cell, length_of(k, K, 1)));
    for (uint32_t n = 0; n < a->n_queries; n++) {
        biases[n] = choose(k, is_real, rig_bias_of(k, &a->masks[n], key), real(k, -INFINITY));
        val is_visible = rig_is_visible(k, biases[n]);
        is_seen = n ? bit_or(k, is_seen, is_visible) : is_visible;
        sums[n] = variable(k, real(k, 0));
    }
    IF(k, is_seen) {
        add_key_products(k, a, cell, sums);
    }
    for (uint32_t n = 0; n < a->n_queries; n++)
        out_scores[n] = rig_score_of(k, get(k, sums[n]), biases[n]);
    return choose(k, is_seen, cell, word(k, NO_CELL));
}

// Rescales what has been summed so far, and turns the scores into weights in shared memory.
static void weigh(rig_kernel *k, const attention *a, const val *tile_largest, val *scores) {
    for (uint32_t n = 0; n < a->n_queries; n++) {
        val old = get(k, a->largest[n]), largest = most(k, old, tile_largest[n]);
        val factor = exponential(k, sub(k, old, largest));
        scores[n] = exponential(k, sub(k, scores[n], largest));
        set(k, a->largest[n], largest);
        set(k, a->sum[n], mad(k, get(k, a->sum[n]), factor, scores[n]));
        for (int i = 0; i < 4; i++)
            set(k, a->out[n][i], mul(k, get(k, a->out[n][i]), factor));
    }
    for (uint32_t n = 0; n < a->n_queries; n += 4)
        store_shared(k, a->weights, add_n(k, a->thread, (n >> 2) * k->n_threads),
                     make_quad(k, &scores[n]));
}

static void read_value(rig_kernel *k, const attention *a, val cell, val out[4]) {
    val row = mad(k, or_zero(k, less_n(k, cell, NO_CELL), cell), stride_of(k, V, 1), a->values);
    rig_read_many(k, V, row, shl_n(k, a->lane, 2), 4, k->recipe->is_ragged, out);
}

static void add_value(rig_kernel *k, const attention *a, val key, const val value[4],
                      bool skips_zeros) {
    val weights = 0;
    for (uint32_t n = 0; n < a->n_queries; n++) {
        if (n % 4 == 0)
            weights = load_shared(k, a->weights, add_n(k, key, (n >> 2) * k->n_threads));
        val weight = float_part(k, weights, n % 4);
        val is_zero = skips_zeros ? equal_n(k, weight, 0) : 0;
        for (int i = 0; i < 4; i++) {
            val term = is_zero ? choose(k, is_zero, real(k, 0), value[i]) : value[i];
            set(k, a->out[n][i], mad(k, term, weight, get(k, a->out[n][i])));
        }
    }
}

// A weight of zero does not hide an infinity or a NaN, which an unused cell or another sequence's
// may hold. So keys that have one are read again, and take a slower way.
static void add_four_values(rig_kernel *k, const attention *a, val first, const val cells[4]) {
    val values[4][4], total = 0;
    for (int i = 0; i < 4; i++)
        read_value(k, a, cells[i], values[i]);
    for (int i = 0; i < 16; i++)
        total = i ? add(k, total, values[i / 4][i % 4]) : values[0][0];
    val are_finite = is_finite(k, total);
    IF(k, are_finite) {
        for (int i = 0; i < 4; i++)
            add_value(k, a, add_n(k, first, i), values[i], false);
    }
    IF(k, is_not(k, are_finite)) {
        FOR(k, key, first, add_n(k, first, 4), word(k, 1)) {
            read_value(k, a, load_shared(k, a->cells, key), values[0]);
            add_value(k, a, key, values[0], true);
        }
    }
}

// Four keys at a time, so that their loads are in flight together.
static void add_values(rig_kernel *k, const attention *a) {
    FOR(k, first, shl_n(k, a->slice, 2), word(k, k->n_threads), word(k, 4 * a->slices)) {
        val cells[4], lowest = word(k, NO_CELL);
        for (int i = 0; i < 4; i++) {
            cells[i] = load_shared(k, a->cells, add_n(k, first, i));
            lowest = least(k, lowest, cells[i]);
        }
        IF(k, less_n(k, lowest, NO_CELL)) {
            add_four_values(k, a, first, cells);
        }
    }
}

static void add_tile(rig_kernel *k, const attention *a, val first_key) {
    val scores[MOST_QUERIES] = {0}, largest[MOST_QUERIES], highest = real(k, -INFINITY);
    val cell = score_key(k, a, add(k, first_key, a->thread), scores);
    // A maximum may drop a NaN, and a tile that had only NaNs would pass for a hidden one.
    for (uint32_t n = 0; n < a->n_queries; n++)
        largest[n] = choose(k, is_nan(k, scores[n]), real(k, 0), scores[n]);
    rig_combine_across(k, a->partials, RIG_MAXIMA, largest, a->n_queries);
    for (uint32_t n = 0; n < a->n_queries; n++)
        highest = most(k, highest, largest[n]);
    IF(k, rig_is_visible(k, highest)) {
        weigh(k, a, largest, scores);
        store_shared(k, a->cells, a->thread, cell);
        barrier(k);
        add_values(k, a);
    }
}

static rig_point in_result(rig_point query, val column) {
    return (rig_point){{column, query.at[2], query.at[1], query.at[3]}};
}

// A row of SHARES has, for each share, its largest score, its sum of weights and then its columns.
static val share_address(rig_kernel *k, rig_point point, val share, val n_columns) {
    return mad_n(k, mul(k, share, add_n(k, n_columns, 2)), 4, rig_row_at(k, SHARES, point));
}

static void put_column(rig_kernel *k, const attention *a, rig_point point, val total) {
    val largest = get(k, a->largest[0]), sum = get(k, a->sum[0]);
    if (!has_operand(k, SHARES)) {
        rig_epilogue(k, point, mul(k, total, rig_normaliser(k, SINKS, point.at[1], largest, sum)));
        return;
    }
    val address = share_address(k, point, a->share, length_of(k, V, 0));
    rig_store_word(k, SHARES, mad_n(k, point.at[0], 4, add_n(k, address, 8)), as_word(k, total));
    IF(k, equal_n(k, point.at[0], 0)) {
        rig_store_word(k, SHARES, address, as_word(k, largest));
        rig_store_word(k, SHARES, add_n(k, address, 4), as_word(k, sum));
    }
}

static void put_first_query(rig_kernel *k, const attention *a, rig_point query) {
    for (int i = 0; i < 4; i++)
        store_shared(k, a->outputs, mad_n(k, a->thread, 4, word(k, i)),
                     as_word(k, get(k, a->out[0][i])));
    barrier(k);
    FOR(k, column, a->thread, length_of(k, V, 0), word(k, k->n_threads)) {
        val total = real(k, 0);
        for (uint32_t s = 0; s < a->slices; s++)
            total =
                add(k, total,
                    as_float(k, load_shared(k, a->outputs, add_n(k, column, 4 * s * a->lanes))));
        put_column(k, a, in_result(query, column), total);
    }
    barrier(k);
}

// The queries move down a place each time round, so that the expression is written once.
static void put_queries(rig_kernel *k, const attention *a) {
    val sums[MOST_QUERIES];
    for (uint32_t n = 0; n < a->n_queries; n++)
        sums[n] = get(k, a->sum[n]);
    rig_combine_across(k, a->partials, RIG_SUMS, sums, a->n_queries);
    for (uint32_t n = 0; n < a->n_queries; n++)
        set(k, a->sum[n], sums[n]);
    EACH(k, query, least_n(k, sub(k, a->end_query, a->first_query), a->n_queries)) {
        put_first_query(k, a, query_point(k, a, query));
        for (uint32_t n = 1; n < a->n_queries; n++) {
            set(k, a->largest[n - 1], get(k, a->largest[n]));
            set(k, a->sum[n - 1], get(k, a->sum[n]));
            for (int i = 0; i < 4; i++)
                set(k, a->out[n - 1][i], get(k, a->out[n][i]));
        }
    }
}

static size_t shared_size(const rig_recipe *recipe) {
    size_t n_queries = recipe->tile.tokens, n_threads = recipe->n_threads;
    return 16 * n_queries * query_quads(recipe) + 4 * n_threads * (n_queries + 5) +
           rig_combining_size(recipe, n_queries);
}

static void begin_attention(rig_kernel *k, attention *a) {
    const rig_matmul_tile *tile = &k->recipe->tile;
    *a = (attention){.n_queries = tile->tokens, .lanes = tile->lanes, .slices = tile->slices};
    a->queries = rig_kernel_share(k, RIG_K_QUAD, a->n_queries * query_quads(k->recipe));
    a->weights = rig_kernel_share(k, RIG_K_QUAD, k->n_threads * a->n_queries / 4);
    a->cells = rig_kernel_share(k, RIG_K_WORD, k->n_threads);
    a->outputs = rig_kernel_share(k, RIG_K_WORD, 4 * k->n_threads);
    a->partials = rig_share_for_combining(k, a->n_queries);

    a->thread = leaf(k, RIG_K_THREAD);
    val n_lanes = shr_n(k, add_n(k, length_of(k, V, 0), 3), 2);
    a->lane = within(k, bit_and_n(k, a->thread, a->lanes - 1), n_lanes);
    a->slice = a->slices > 1 ? shr_n(k, a->thread, __builtin_ctz(a->lanes)) : word(k, 0);
    rig_point group = rig_group_point(k);
    a->first_query = mul_n(k, group.at[0], a->n_queries);
    a->end_query = mul(k, length_of(k, Q, 1), number(k, N_SIBLINGS));
    a->first_head = mul(k, group.at[1], number(k, N_SIBLINGS));
    a->batch = group.at[2];
    a->share = group.at[3];
    a->keys = first_row_of(k, a, K);
    a->values = first_row_of(k, a, V);
}

static void write_attention(rig_kernel *k) {
    attention a;
    begin_attention(k, &a);
    for (uint32_t n = 0; n < a.n_queries; n++) {
        a.masks[n] = rig_mask_row_of(k, MASK, query_point(k, &a, word(k, n)));
        a.largest[n] = variable(k, real(k, RIG_LOWEST_SCORE));
        a.sum[n] = variable(k, real(k, 0));
        for (int i = 0; i < 4; i++)
            a.out[n][i] = variable(k, real(k, 0));
    }
    share_queries(k, &a);
    val step = mul_n(k, number(k, N_SHARES), k->n_threads);
    FOR(k, first_key, mul_n(k, a.share, k->n_threads), number(k, N_KEYS), step) {
        add_tile(k, &a, first_key);
    }
    put_queries(k, &a);
}

static void write_merge(rig_kernel *k) {
    rig_point point;
    IF(k, rig_thread_point(k, &point)) {
        val largest = variable(k, real(k, RIG_LOWEST_SCORE));
        val sum = variable(k, real(k, 0)), total = variable(k, real(k, 0));
        EACH(k, share, number(k, N_SHARES)) {
            val at = share_address(k, point, share, length_of(k, RIG_RESULT, 0));
            val theirs = as_float(k, load_word(k, SHARES, at));
            val their_sum = as_float(k, load_word(k, SHARES, add_n(k, at, 4)));
            val column =
                as_float(k, load_word(k, SHARES, mad_n(k, point.at[0], 4, add_n(k, at, 8))));
            val old = get(k, largest), new = most(k, old, theirs);
            val keep = exponential(k, sub(k, old, new)), take = exponential(k, sub(k, theirs, new));
            set(k, largest, new);
            set(k, sum, mad(k, get(k, sum), keep, mul(k, their_sum, take)));
            set(k, total, mad(k, get(k, total), keep, mul(k, column, take)));
        }
        val factor = rig_normaliser(k, SINKS, point.at[1], get(k, largest), get(k, sum));
        rig_epilogue(k, point, mul(k, get(k, total), factor));
    }
}

static const rig_schedule attention_schedule = {"attention", write_attention};
static const rig_schedule merge_schedule = {"attention merge", write_merge};

// ---- Lowering ---------------------------------------------------------------------------------

// How many neighbouring heads share both their keys and their values.
static int64_t sibling_count(const rig_node *node) {
    int64_t n_heads = node->src[0]->shape[2];
    int64_t a = n_heads / node->src[1]->shape[2], b = n_heads / node->src[2]->shape[2];
    while (b != 0) {
        int64_t rest = a % b;
        a = b;
        b = rest;
    }
    return a;
}

static rig_status choose_tile(const rig_lowering *lowering, int64_t n_queries, rig_draft *draft) {
    const rig_gpu_limits *limits = lowering->limits;
    const rig_gpu_tuning *tuning = rig_tuning_of(limits);
    int64_t key_size = lowering->node->src[1]->shape[0],
            value_size = lowering->node->src[2]->shape[0];
    uint32_t lanes = rig_power_above(rig_max(rig_divide_up(value_size, 4), 4));
    rig_begin_draft(lowering, draft, &attention_schedule,
                    rig_max(tuning->attention_threads, lanes));
    rig_recipe *recipe = &draft->recipe;
    recipe->head_size = (uint32_t)key_size;
    recipe->is_ragged = value_size % 4 != 0;
    recipe->tile = (rig_matmul_tile){.lanes = lanes, .slices = recipe->n_threads / lanes};
    recipe->tile.tokens = n_queries > 4 ? tuning->attention_queries : 4;
    while (recipe->tile.tokens > 4 && shared_size(recipe) > limits->shared_size)
        recipe->tile.tokens /= 2;
    if (key_size > 0 && lanes <= recipe->n_threads && shared_size(recipe) <= limits->shared_size)
        return RIG_OK;
    return rig_fail(lowering->why, RIG_UNSUPPORTED,
                    "heads of %" PRId64 " and %" PRId64 " do not fit a group of %u threads with %u "
                    "bytes of shared memory",
                    key_size, value_size, limits->group_threads, limits->shared_size);
}

static void draft_operands(const rig_lowering *lowering, rig_draft *draft) {
    const rig_node *node = lowering->node;
    for (rig_operand_id id = Q; id <= V; id++) {
        rig_draft_tensor(draft, id, node->src[id]);
        rig_draft_wide_loads(draft, id);
    }
    rig_draft_tensor(draft, MASK, node->src[MASK]);
    rig_draft_tensor(draft, CELLS, node->src[CELLS]);
    if (node->src[CELLS])
        rig_draft_status(lowering, draft);
    rig_draft_scores(draft, &node->params.score, node->src[Q]->shape[2]);
}

static void draft_ending(const rig_lowering *lowering, rig_draft *draft) {
    rig_draft_tensor(draft, SINKS, lowering->node->src[SINKS]);
    rig_draft_epilogue(lowering, draft);
}

static rig_status launch_in_shares(rig_lowering *lowering, rig_draft *draft,
                                   const int64_t grid[RIG_RANK], int64_t most_shares) {
    const int64_t *out = lowering->node->result->shape;
    rig_operand shares =
        rig_temporary(lowering, (int64_t[]){(out[0] + 2) * most_shares, out[1], out[2], out[3]});
    rig_draft_operand(draft, SHARES, &shares);
    draft->operands[SHARES].is_written = true;
    draft->most_groups = (uint32_t)(grid[0] * grid[1] * grid[2] * most_shares);
    RIG_TRY(rig_launch_groups(lowering, draft, grid));

    rig_begin_draft(lowering, draft, &merge_schedule, 64);
    rig_draft_operand(draft, SHARES, &shares);
    draft_ending(lowering, draft);
    draft->numbers[N_SHARES] = (uint32_t)grid[3];
    return rig_launch_threads(lowering, draft, out);
}

// Scoring the keys, finding the largest score, and adding the values by the slower way.
static double loop_steps_per_tile(const rig_recipe *recipe) {
    return recipe->head_size / 8.0 + recipe->n_threads / 4.0 +
           1.5 * recipe->n_threads / recipe->tile.slices + 24;
}

rig_status rig_lower_attention(rig_lowering *lowering) {
    const rig_node *node = lowering->node;
    const int64_t *q = node->src[Q]->shape;
    int64_t n_siblings = sibling_count(node);
    int64_t n_keys = node->src[CELLS] ? node->src[CELLS]->shape[0] : node->src[K]->shape[1];
    rig_draft draft;
    RIG_TRY(choose_tile(lowering, q[1] * n_siblings, &draft));
    draft_operands(lowering, &draft);

    // The kernels do not depend on the number of keys, so that a filling cache changes nothing.
    uint32_t n_threads = draft.recipe.n_threads, n_queries = draft.recipe.tile.tokens;
    int64_t grid[RIG_RANK] = {rig_divide_up(q[1] * n_siblings, n_queries), q[2] / n_siblings, q[3]};
    int64_t n_groups = grid[0] * grid[1] * grid[2];
    int64_t most_shares =
        rig_min(rig_tuning_of(lowering->limits)->busy_threads / n_threads / n_groups, MOST_SHARES);
    int64_t n_tiles = rig_divide_up(n_keys, n_threads);
    double tile_steps = loop_steps_per_tile(&draft.recipe);
    double most_tiles = floor(rig_most_loop_steps(lowering->limits) / tile_steps);
    while ((double)n_tiles > most_tiles * (double)rig_max(most_shares, 1) &&
           most_shares < MOST_SHARES)
        most_shares++;
    grid[3] = rig_max(rig_min(n_tiles, most_shares), 1);
    draft.loop_steps = tile_steps * (double)rig_divide_up(n_tiles, grid[3]);
    draft.numbers[N_KEYS] = (uint32_t)n_keys;
    draft.numbers[N_SIBLINGS] = (uint32_t)n_siblings;
    draft.numbers[N_SHARES] = (uint32_t)grid[3];
    double n_read = (double)n_groups * (double)n_keys * (double)(q[0] + node->result->shape[0]);
    draft.operations = 3 * n_read * n_queries;
    draft.bytes = 2 * n_read;
    if (most_shares > 1)
        return launch_in_shares(lowering, &draft, grid, most_shares);
    draft_ending(lowering, &draft);
    return rig_launch_groups(lowering, &draft, grid);
}
