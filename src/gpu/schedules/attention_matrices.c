// Attention in cooperative matrices, for keys and values in F16, which are read where they lie.
//
// For each tile of keys the subgroups work out the scores, the threads turn those into weights, and
// the subgroups multiply the weights by the values. Each result passes through shared memory, where
// every thread finds its own part of one query's row. The running sums stay with the threads.
//
// A query is held as the sum of two F16s, so scores are as exact as in F32. Only weights are
// rounded.
#include "gpu/schedules/attention.h"
#include "gpu/schedules/collective.h"
#include "gpu/schedules/rounding.h"
#include "gpu/schedules/schedules.h"
#include "util/util.h"

enum { Q = RIG_Q, K, V, MASK };
enum { MOST_SCORES = 32, MOST_QUADS = 32, MOST_DOWN = 2 };

// Weights are at most 1, and are scaled to use F16's whole range.
static const double weight_gain = 0x1p15;

// The tile's `rows` are the columns of the values, and its `lanes` the group's subgroups.
typedef struct attention {
    const rig_matmul_tile *tile;
    rig_attention_group group;
    uint32_t side, n_down;                               // the second counts matrices of queries
    uint32_t n_parts, n_scores;                          // of a query's row, and in one of those
    uint32_t n_quads;                                    // of a thread's columns
    uint32_t queries, work, weights, exchange, partials; // shared arrays
    val query, part;                                     // this thread's
    val scale;                                           // of its scores
    rig_mask_row mask;
    rig_softmax_sums sums; // variables; the sum is of this part's weights
    val out[MOST_QUADS][4];
} attention;

// Odd strides, in quads, keep neighbouring rows in different banks.
static uint32_t query_stride(const rig_recipe *recipe) {
    return recipe->head_size / 4 + 1;
}

static uint32_t work_stride(const rig_recipe *recipe) {
    return (uint32_t)rig_max(recipe->tile.depth, recipe->tile.rows) / 4 + 1;
}

static uint32_t weight_stride(const rig_recipe *recipe) {
    return recipe->tile.depth / 8 + 1;
}

size_t rig_matrix_attention_size(const rig_recipe *recipe) {
    size_t n_quads = query_stride(recipe) + work_stride(recipe) + weight_stride(recipe);
    return 16 * n_quads * recipe->tile.tokens + sizeof(float) * recipe->n_threads +
           rig_combining_size(recipe, 1);
}

// Combines one value from each part of the thread's query. A barrier must come before the next
// call.
static val across_parts(rig_kernel *k, const attention *a, val own,
                        val (*combine)(rig_kernel *, val, val)) {
    bool is_float = type_of(k, own) == RIG_K_FLOAT;
    store_shared(k, a->exchange, leaf(k, RIG_K_THREAD), is_float ? as_word(k, own) : own);
    barrier(k);
    val all = 0;
    for (uint32_t i = 0; i < a->n_parts; i++) {
        val next = load_shared(k, a->exchange, add_n(k, a->query, i * a->tile->tokens));
        next = is_float ? as_float(k, next) : next;
        all = all ? combine(k, all, next) : next;
    }
    return all;
}

// A query's row has its leading 11 bits, and then the rest.
static void share_queries(rig_kernel *k, attention *a, rig_point point) {
    uint32_t n_quads = k->recipe->head_size / 8,
             n_own = (uint32_t)rig_divide_up(n_quads, a->n_parts);
    val row = rig_row_at(k, Q, point), x[4 * MOST_QUADS] = {0}, quads[MOST_QUADS / 2] = {0};
    for (size_t n = 0; n < n_own; n++) {
        quads[n] = add_n(k, a->part, (double)(n * a->n_parts));
        rig_read_many(k, Q, row, mul_n(k, least_n(k, quads[n], n_quads - 1), 8), 8, false,
                      &x[8 * n]);
    }
    val largest = across_parts(k, a, rig_largest_of(k, x, 8 * (int)n_own), most);
    val gain = rig_gain_at(k, shr_n(k, largest, 23), &a->scale);
    a->scale = mul(k, a->scale, float_number(k, RIG_SCORE_SCALE));
    for (size_t n = 0; n < n_own; n++) {
        val high[8], low[8], words[2][4];
        for (size_t i = 0; i < 8; i++) {
            val scaled = mul(k, x[8 * n + i], gain);
            high[i] = as_float(k, bit_and_n(k, as_word(k, scaled), ~0x1fffU));
            low[i] = or_zero(k, is_finite(k, scaled), sub(k, scaled, high[i]));
        }
        for (size_t i = 0; i < 4; i++) {
            words[0][i] = pack_halves(k, high[2 * i], high[2 * i + 1]);
            words[1][i] = pack_halves(k, low[2 * i], low[2 * i + 1]);
        }
        IF(k, less_n(k, quads[n], n_quads)) {
            val at = mad_n(k, a->query, query_stride(k->recipe), quads[n]);
            store_shared(k, a->queries, at, make_quad(k, words[0]));
            store_shared(k, a->queries, add_n(k, at, n_quads), make_quad(k, words[1]));
        }
    }
}

// The key that stands at place `nominal`. A matrix that would pass the last key is moved back, and
// the keys that it then repeats are hidden.
static val key_at(rig_kernel *k, const attention *a, val nominal) {
    val start = bit_and_n(k, nominal, ~(a->side - 1));
    val last = sub_n(k, number(k, RIG_KEY_COUNT), a->side);
    return add(k, least(k, start, last), bit_and_n(k, nominal, a->side - 1));
}

// Gives whether any of the group's queries sees any of the tile's keys.
static val read_biases(rig_kernel *k, const attention *a, val first_key, val *biases) {
    val is_seen = 0;
    for (uint32_t n = 0; n < a->n_scores; n += 8) {
        val nominal = add(k, first_key, mad_n(k, a->part, a->n_scores, word(k, n)));
        val key = key_at(k, a, nominal), start = bit_and_n(k, nominal, ~(a->side - 1));
        if (a->mask.row)
            rig_read_many(k, MASK, a->mask.row, key, 8, false, biases + n);
        for (uint32_t i = n; i < n + 8; i++) {
            val bias = !a->mask.row    ? real(k, 0)
                       : a->mask.slope ? mul(k, biases[i], a->mask.slope)
                                       : biases[i];
            biases[i] = choose(k, less(k, add_n(k, key, i - n), start), real(k, -INFINITY), bias);
            val is_visible = rig_is_visible(k, biases[i]);
            is_seen = is_seen ? bit_or(k, is_seen, is_visible) : is_visible;
        }
    }
    val any = or_zero(k, is_seen, real(k, 1));
    rig_combine_across(k, a->partials, RIG_MAXIMA, &any, 1);
    return less(k, real(k, 0), any);
}

static val load_cache_matrix(rig_kernel *k, rig_operand_id id, val rows, val key, val quad) {
    val stride = shr_n(k, stride_of(k, id, 1), 4);
    val first = add(k, mad(k, key, stride, shr_n(k, rows, 4)), quad);
    rig_instruction load = {RIG_K_LOAD_MATRIX,
                            RIG_K_MATRIX_B,
                            {first, stride, word(k, id == K ? RIG_BY_COLUMNS : RIG_BY_ROWS)},
                            form_of(k, id)->binding};
    return rig_kernel_add(k, load);
}

// Adds `b` times the same matrix of each `side` queries, from rows of `array` that are `stride`
// long.
static void multiply_down(rig_kernel *k, const attention *a, uint32_t array, uint32_t stride,
                          val quad, val b, const val *sums) {
    for (uint32_t n = 0; n < a->n_down; n++) {
        val own = load_shared_matrix(k, RIG_K_MATRIX_A, array, add_n(k, quad, n * a->side * stride),
                                     stride, RIG_BY_ROWS);
        set(k, sums[n], matrix_mad(k, own, b, get(k, sums[n])));
    }
}

static void begin_sums(rig_kernel *k, const attention *a, val sums[MOST_DOWN]) {
    for (uint32_t n = 0; n < a->n_down; n++)
        sums[n] = variable(k, zero_matrix(k));
}

static void store_sums(rig_kernel *k, const attention *a, val column, const val sums[MOST_DOWN]) {
    uint32_t stride = work_stride(k->recipe);
    for (uint32_t n = 0; n < a->n_down; n++)
        store_shared_matrix(k, a->work, add_n(k, shr_n(k, column, 2), n * a->side * stride), stride,
                            get(k, sums[n]));
}

static val first_of_subgroup(rig_kernel *k, const attention *a) {
    return mul_n(k, leaf(k, RIG_K_SUBGROUP), a->side);
}

// A few matrices of keys are loaded before any is used, so that their loads are in flight together.
static void score_keys(rig_kernel *k, const attention *a, val first_key) {
    enum { MOST = 8 };
    uint32_t n_quads = k->recipe->head_size / 8, step = a->side / 8;
    uint32_t at_once = k->is_compact ? 1 : MOST;
    while (n_quads / step % at_once)
        at_once--;
    val place = first_of_subgroup(k, a), key = key_at(k, a, add(k, first_key, place));
    val sums[MOST_DOWN] = {0}, keys[MOST] = {0};
    begin_sums(k, a, sums);
    FOR(k, first, word(k, 0), word(k, n_quads), word(k, at_once * step)) {
        for (uint32_t i = 0; i < at_once; i++)
            keys[i] = load_cache_matrix(k, K, a->group.keys, key, add_n(k, first, i * step));
        for (uint32_t i = 0; i < 2 * at_once; i++)
            multiply_down(k, a, a->queries, query_stride(k->recipe),
                          add_n(k, first, (i >> 1) * step + i % 2 * n_quads), keys[i / 2], sums);
    }
    store_sums(k, a, place, sums);
    barrier(k);
}

static val own_work(rig_kernel *k, const attention *a, val quad) {
    return mad_n(k, a->query, work_stride(k->recipe), quad);
}

// Leaves the weights in shared memory, relative to the query's largest score in this tile.
static rig_softmax_sums weigh(rig_kernel *k, const attention *a, const val *biases) {
    val scores[MOST_SCORES] = {0}, largest = real(k, RIG_LOWEST_SCORE), quad = 0;
    for (uint32_t i = 0; i < a->n_scores; i++) {
        if (i % 4 == 0)
            quad = load_shared(
                k, a->work, own_work(k, a, mad_n(k, a->part, a->n_scores >> 2, word(k, i >> 2))));
        scores[i] =
            rig_score_of(k, rounded_mul(k, float_part(k, quad, i % 4), a->scale), biases[i]);
        largest = most(k, largest, scores[i]);
    }
    rig_softmax_sums tile = {across_parts(k, a, largest, most), real(k, 0)};
    val first = mad_n(k, a->query, weight_stride(k->recipe), mul_n(k, a->part, a->n_scores >> 3));
    for (uint32_t n = 0; n < a->n_scores; n += 8) {
        val weights[8], words[4];
        for (uint32_t i = 0; i < 8; i++) {
            weights[i] = exponential(k, sub(k, scores[n + i], tile.largest));
            tile.sum = add(k, tile.sum, weights[i]);
            weights[i] = mul_n(k, weights[i], weight_gain);
        }
        for (size_t i = 0; i < 4; i++)
            words[i] = rig_nearest_halves(k, weights[2 * i], weights[2 * i + 1]);
        store_shared(k, a->weights, add_n(k, first, n >> 3), make_quad(k, words));
    }
    barrier(k);
    return tile;
}

static void weigh_values(rig_kernel *k, const attention *a, val first_key) {
    enum { MOST = 8 };
    uint32_t count = a->tile->lanes;
    FOR(k, column, first_of_subgroup(k, a), word(k, a->tile->rows), word(k, count * a->side)) {
        val sums[MOST_DOWN] = {0}, values[MOST] = {0};
        begin_sums(k, a, sums);
        for (uint32_t i = 0; i < count; i++)
            values[i] = load_cache_matrix(k, V, a->group.values,
                                          key_at(k, a, add_n(k, first_key, i * a->side)),
                                          shr_n(k, column, 3));
        for (uint32_t i = 0; i < count; i++)
            multiply_down(k, a, a->weights, weight_stride(k->recipe), word(k, i * a->side / 8),
                          values[i], sums);
        store_sums(k, a, column, sums);
    }
    barrier(k);
}

// A weight of zero does not hide an infinity or a NaN, which an unused cell or another sequence's
// may hold. So columns that have met one are summed again, without the keys that have no weight.
static void redo_columns(rig_kernel *k, const attention *a, val first_key, val quad) {
    val sums[4], value[4];
    for (int i = 0; i < 4; i++)
        sums[i] = variable(k, real(k, 0));
    EACH(k, place, word(k, a->tile->depth)) {
        val eight = load_shared(k, a->weights,
                                mad_n(k, a->query, weight_stride(k->recipe), shr_n(k, place, 3)));
        val pair = part(k, eight, 0);
        for (uint32_t i = 1; i < 4; i++)
            pair = choose(k, less_n(k, bit_and_n(k, place, 7), 2 * i), pair, part(k, eight, i));
        val weight = rig_half_of(k, shr(k, pair, shl_n(k, bit_and_n(k, place, 1), 4)), 0);
        IF(k, is_not(k, equal_n(k, weight, 0))) {
            val key = key_at(k, a, add(k, first_key, place));
            rig_read_many(k, V, mad(k, key, stride_of(k, V, 1), a->group.values), shl_n(k, quad, 2),
                          4, false, value);
            for (int i = 0; i < 4; i++)
                set(k, sums[i], mad(k, value[i], weight, get(k, sums[i])));
        }
    }
    for (int i = 0; i < 4; i++)
        sums[i] = get(k, sums[i]);
    store_shared(k, a->work, own_work(k, a, quad), make_quad(k, sums));
}

// Where a part has fewer quads of columns than the first, it repeats its first.
static void load_columns(rig_kernel *k, const attention *a, val columns[][4]) {
    for (uint32_t n = 0; n < a->n_quads; n++) {
        val own = add_n(k, a->part, n * a->n_parts);
        own = choose(k, less_n(k, own, a->tile->rows >> 2), own, a->part);
        val quad = load_shared(k, a->work, own_work(k, a, own));
        for (uint32_t i = 0; i < 4; i++)
            columns[n][i] = float_part(k, quad, i);
    }
}

static void accumulate(rig_kernel *k, const attention *a, val first_key, rig_softmax_sums tile) {
    FOR(k, quad, a->part, word(k, a->tile->rows / 4), word(k, a->n_parts)) {
        val four = load_shared(k, a->work, own_work(k, a, quad)), total = float_part(k, four, 0);
        for (uint32_t i = 1; i < 4; i++)
            total = add(k, total, float_part(k, four, i));
        IF(k, is_not(k, is_finite(k, total))) {
            redo_columns(k, a, first_key, quad);
        }
    }
    val old = get(k, a->sums.largest), largest = most(k, old, tile.largest), columns[MOST_QUADS][4];
    val keep = exponential(k, sub(k, old, largest));
    val take = exponential(k, sub(k, tile.largest, largest));
    set(k, a->sums.largest, largest);
    set(k, a->sums.sum, mad(k, get(k, a->sums.sum), keep, mul(k, tile.sum, take)));
    take = mul_n(k, take, 1 / weight_gain);
    load_columns(k, a, columns);
    for (uint32_t n = 0; n < a->n_quads; n++)
        for (int i = 0; i < 4; i++)
            set(k, a->out[n][i], mad(k, get(k, a->out[n][i]), keep, mul(k, columns[n][i], take)));
}

// The columns move down a place each time round, so that the expression is written once.
static void put_query(rig_kernel *k, const attention *a, rig_point point) {
    rig_softmax_sums sums = {get(k, a->sums.largest), 0};
    sums.sum = across_parts(k, a, get(k, a->sums.sum), add);
    IF(k, less(k, add(k, a->group.first_query, a->query), a->group.end_query)) {
        FOR(k, quad, a->part, word(k, a->tile->rows / 4), word(k, a->n_parts)) {
            val totals[4];
            for (int i = 0; i < 4; i++) {
                totals[i] = get(k, a->out[0][i]);
                for (uint32_t n = 1; n < a->n_quads; n++)
                    set(k, a->out[n - 1][i], get(k, a->out[n][i]));
            }
            rig_put_columns(k, &a->group, point, shl_n(k, quad, 2), sums, totals, 4);
        }
    }
}

static void begin_attention(rig_kernel *k, attention *a) {
    const rig_recipe *recipe = k->recipe;
    uint32_t n_queries = recipe->tile.tokens;
    *a = (attention){.tile = &recipe->tile, .side = k->matrix_side};
    a->n_down = n_queries / a->side;
    a->n_parts = k->n_threads / n_queries;
    a->n_scores = a->tile->depth / a->n_parts;
    a->n_quads = (uint32_t)rig_divide_up(a->tile->rows / 4, a->n_parts);
    a->queries = rig_kernel_share(k, RIG_K_QUAD, n_queries * query_stride(recipe));
    a->work = rig_kernel_share(k, RIG_K_QUAD, n_queries * work_stride(recipe));
    a->weights = rig_kernel_share(k, RIG_K_QUAD, n_queries * weight_stride(recipe));
    a->exchange = rig_kernel_share(k, RIG_K_WORD, k->n_threads);
    a->partials = rig_share_for_combining(k, 1);
    a->group = rig_attention_group_of(k);
    a->query = bit_and_n(k, leaf(k, RIG_K_THREAD), n_queries - 1);
    a->part = shr_n(k, leaf(k, RIG_K_THREAD), __builtin_ctz(n_queries));
    a->sums.largest = variable(k, real(k, RIG_LOWEST_SCORE));
    a->sums.sum = variable(k, real(k, 0));
    for (uint32_t n = 0; n < a->n_quads; n++)
        for (int i = 0; i < 4; i++)
            a->out[n][i] = variable(k, real(k, 0));
}

static void write_attention(rig_kernel *k) {
    attention a;
    begin_attention(k, &a);
    rig_point point = rig_query_point(k, &a.group, a.query);
    a.mask = rig_mask_row_of(k, MASK, point);
    share_queries(k, &a, point);
    barrier(k);
    val step = mul_n(k, number(k, RIG_SHARE_COUNT), a.tile->depth);
    FOR(k, first_key, mul_n(k, a.group.share, a.tile->depth), number(k, RIG_KEY_COUNT), step) {
        val biases[MOST_SCORES] = {0};
        IF(k, read_biases(k, &a, first_key, biases)) {
            score_keys(k, &a, first_key);
            rig_softmax_sums tile = weigh(k, &a, biases);
            weigh_values(k, &a, first_key);
            accumulate(k, &a, first_key, tile);
        }
    }
    put_query(k, &a, point);
}

const rig_schedule rig_matrix_attention_schedule = {"matrix attention", write_attention};
