// Attention that never holds all the scores, in F32.
//
// First each thread scores one key of the tile. Then threads side by side own neighbouring columns
// of the values, and slices of the group share the tile's keys.
#include "gpu/schedules/attention.h"
#include "gpu/schedules/collective.h"
#include "gpu/schedules/epilogue.h"
#include "gpu/schedules/schedules.h"

enum { Q = RIG_Q, K, V, MASK, CELLS = RIG_CELLS };
enum { MOST_QUERIES = RIG_MOST_COMBINED, NO_CELL = INT32_MAX };

// The tile's `lanes` each own four columns.
typedef struct attention {
    uint32_t n_queries, lanes, slices;
    uint32_t queries, weights, cells, partials, outputs; // shared arrays
    val thread, lane, slice;
    rig_attention_group group;
    rig_mask_row masks[MOST_QUERIES];
    val largest[MOST_QUERIES], sum[MOST_QUERIES], out[MOST_QUERIES][4]; // variables
} attention;

static uint32_t query_quads(const rig_recipe *recipe) {
    return (recipe->head_size + 7) / 8 * 2;
}

static void share_queries(rig_kernel *k, const attention *a) {
    uint32_t n_quads = query_quads(k->recipe);
    FOR(k, at, a->thread, word(k, n_quads * a->n_queries), word(k, k->n_threads)) {
        val n = divide_n(k, at, n_quads), x[4];
        val column = shl_n(k, sub(k, at, mul_n(k, n, n_quads)), 2);
        rig_read_many(k, Q, rig_row_at(k, Q, rig_query_point(k, &a->group, n)), column, 4,
                      k->recipe->head_size % 8 != 0, x);
        for (int i = 0; i < 4; i++)
            x[i] = mul(k, x[i], float_number(k, RIG_SCORE_SCALE));
        store_shared(k, a->queries, at, make_quad(k, x));
    }
    barrier(k);
}

static void add_key_products(rig_kernel *k, const attention *a, val cell, const val *sums) {
    uint32_t size = k->recipe->head_size;
    uint32_t step = k->is_frugal ? 4 : size % 32 == 0 && !k->is_compact ? 32 : 8;
    val row = mad(k, cell, stride_of(k, K, 1), a->group.keys), key[32];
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
    val cell = rig_read_index(k, CELLS, (rig_point){{key, a->group.batch}});
    IF(k, bit_and(k, less_n(k, cell, 0x80000000), is_not(k, less(k, cell, length_of(k, K, 1))))) {
        rig_report_bad_index(k);
    }
    return cell;
}

// Returns the key's cell, or NO_CELL if none of the queries sees it.
static val score_key(rig_kernel *k, const attention *a, val key, val *out_scores) {
    val is_real = less(k, key, number(k, RIG_KEY_COUNT));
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
    for (uint32_t n = a->n_queries; n % 4; n++)
        scores[n] = real(k, 0);
    for (uint32_t n = 0; n < a->n_queries; n += 4)
        store_shared(k, a->weights, add_n(k, a->thread, (n >> 2) * k->n_threads),
                     make_quad(k, &scores[n]));
}

static void read_value(rig_kernel *k, const attention *a, val cell, val out[4]) {
    val row =
        mad(k, or_zero(k, less_n(k, cell, NO_CELL), cell), stride_of(k, V, 1), a->group.values);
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
static void add_some_values(rig_kernel *k, const attention *a, val first, const val *cells,
                            uint32_t count) {
    val values[4][4] = {{0}}, total = 0;
    for (uint32_t i = 0; i < count; i++)
        read_value(k, a, cells[i], values[i]);
    for (uint32_t i = 0; i < 4 * count; i++)
        total = i ? add(k, total, values[i / 4][i % 4]) : values[0][0];
    val are_finite = is_finite(k, total);
    IF(k, are_finite) {
        for (uint32_t i = 0; i < count; i++)
            add_value(k, a, add_n(k, first, i), values[i], false);
    }
    IF(k, is_not(k, are_finite)) {
        FOR(k, key, first, add_n(k, first, count), word(k, 1)) {
            read_value(k, a, load_shared(k, a->cells, key), values[0]);
            add_value(k, a, key, values[0], true);
        }
    }
}

// Four keys at a time where there are the registers, so that their loads are in flight together.
static void add_values(rig_kernel *k, const attention *a) {
    uint32_t count = k->is_frugal ? 1 : 4;
    FOR(k, first, mul_n(k, a->slice, count), word(k, k->n_threads), word(k, count * a->slices)) {
        val cells[4], lowest = word(k, NO_CELL);
        for (uint32_t i = 0; i < count; i++) {
            cells[i] = load_shared(k, a->cells, add_n(k, first, i));
            lowest = least(k, lowest, cells[i]);
        }
        IF(k, less_n(k, lowest, NO_CELL)) {
            add_some_values(k, a, first, cells, count);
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
        rig_softmax_sums sums = {get(k, a->largest[0]), 0};
        sums.sum = get(k, a->sum[0]);
        rig_put_columns(k, &a->group, query, column, sums, &total, 1);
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
    EACH(k, query, least_n(k, sub(k, a->group.end_query, a->group.first_query), a->n_queries)) {
        put_first_query(k, a, rig_query_point(k, &a->group, query));
        for (uint32_t n = 1; n < a->n_queries; n++) {
            set(k, a->largest[n - 1], get(k, a->largest[n]));
            set(k, a->sum[n - 1], get(k, a->sum[n]));
            for (int i = 0; i < 4; i++)
                set(k, a->out[n - 1][i], get(k, a->out[n][i]));
        }
    }
}

size_t rig_attention_size(const rig_recipe *recipe) {
    size_t n_queries = recipe->tile.tokens, n_threads = recipe->n_threads;
    return 16 * n_queries * query_quads(recipe) + 4 * n_threads * ((n_queries + 3) / 4 * 4 + 5) +
           rig_combining_size(recipe, n_queries);
}

static void begin_attention(rig_kernel *k, attention *a) {
    const rig_matmul_tile *tile = &k->recipe->tile;
    *a = (attention){.n_queries = tile->tokens, .lanes = tile->lanes, .slices = tile->slices};
    a->queries = rig_kernel_share(k, RIG_K_QUAD, a->n_queries * query_quads(k->recipe));
    a->weights = rig_kernel_share(k, RIG_K_QUAD, k->n_threads * ((a->n_queries + 3) / 4));
    a->cells = rig_kernel_share(k, RIG_K_WORD, k->n_threads);
    a->outputs = rig_kernel_share(k, RIG_K_WORD, 4 * k->n_threads);
    a->partials = rig_share_for_combining(k, a->n_queries);

    a->thread = leaf(k, RIG_K_THREAD);
    val n_lanes = shr_n(k, add_n(k, length_of(k, V, 0), 3), 2);
    a->lane = within(k, bit_and_n(k, a->thread, a->lanes - 1), n_lanes);
    a->slice = a->slices > 1 ? shr_n(k, a->thread, __builtin_ctz(a->lanes)) : word(k, 0);
    a->group = rig_attention_group_of(k);
}

static void write_attention(rig_kernel *k) {
    attention a;
    begin_attention(k, &a);
    for (uint32_t n = 0; n < a.n_queries; n++) {
        a.masks[n] = rig_mask_row_of(k, MASK, rig_query_point(k, &a.group, word(k, n)));
        a.largest[n] = variable(k, real(k, RIG_LOWEST_SCORE));
        a.sum[n] = variable(k, real(k, 0));
        for (int i = 0; i < 4; i++)
            a.out[n][i] = variable(k, real(k, 0));
    }
    share_queries(k, &a);
    val step = mul_n(k, number(k, RIG_SHARE_COUNT), k->n_threads);
    FOR(k, first_key, mul_n(k, a.group.share, k->n_threads), number(k, RIG_KEY_COUNT), step) {
        add_tile(k, &a, first_key);
    }
    put_queries(k, &a);
}

const rig_schedule rig_attention_schedule = {"attention", write_attention};
