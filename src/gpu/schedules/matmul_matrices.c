// Tiled matmul in cooperative matrices.
//
// Both factors pass through shared memory as F16, a few runs at a time: each thread dequantizes a
// run or two of weights, and copies some of the rounded activations. The loads for one step are in
// flight while the subgroups multiply the step before. The F32 sums then come back through shared
// memory, since only the device knows which thread holds which of them.
#include "formats/formats.h"
#include "gpu/schedules/epilogue.h"
#include "gpu/schedules/products.h"
#include "gpu/schedules/rounding.h"
#include "gpu/schedules/schedules.h"
#include "util/util.h"

enum { W = RIG_WEIGHTS, HALVES = RIG_HALF_ACTIVATIONS };
enum {
    RUN_QUADS = RIG_RUN / 8,
    MOST_RUNS = 4,
    MOST_QUADS = 16,
    MOST_MATRICES = 8,
    MOST_BATCHED = 4
};

typedef struct matmul {
    const rig_matmul_tile *tile;
    rig_matmul_group *group;
    uint32_t side, n_across, n_down; // the last two count one subgroup's matrices: rows, and tokens
    uint32_t work, scales;           // shared arrays
    val thread, first_row;
    val own_rows, own_tokens;               // where the subgroup's start, within the tile
    val sums[MOST_MATRICES][MOST_MATRICES]; // variables, by token and row
} matmul;

// What a thread has loaded for one step.
typedef struct step {
    rig_run runs[MOST_RUNS];
    val floats[MOST_RUNS][RUN_QUADS], activations[MOST_QUADS];
} step;

// Odd strides, in quads, keep neighbouring rows in different banks.
static uint32_t factor_stride(const rig_matmul_tile *tile) {
    return tile->depth * RUN_QUADS + 1;
}

static uint32_t sum_stride(const rig_matmul_tile *tile) {
    return tile->rows / 4 + 1;
}

static uint32_t work_quads(const rig_matmul_tile *tile, uint32_t side) {
    return (uint32_t)rig_max((int64_t)(tile->rows + tile->tokens) * factor_stride(tile),
                             (int64_t)tile->slices * side * sum_stride(tile));
}

size_t rig_matrix_tile_size(const rig_matmul_tile *tile, uint32_t side) {
    return (size_t)16 * work_quads(tile, side) + sizeof(float) * tile->tokens;
}

// ---- Staging ----------------------------------------------------------------------------------

static uint32_t runs_per_thread(const rig_kernel *k) {
    return k->recipe->tile.rows * k->recipe->tile.depth / k->n_threads;
}

static uint32_t quads_per_thread(const rig_kernel *k) {
    return k->recipe->tile.tokens * k->recipe->tile.depth * RUN_QUADS / k->n_threads;
}

// Item `n` of a thread's, in a table that is `width` wide. Gives its row, and sets *out_column.
static val place_of(rig_kernel *k, uint32_t n, uint32_t width, val *out_column) {
    val item = add_n(k, leaf(k, RIG_K_THREAD), n * k->n_threads);
    *out_column = bit_and_n(k, item, width - 1);
    return shr_n(k, item, __builtin_ctz(width));
}

// Beyond the end of a row its last weights are repeated, and meet zeros.
static void fetch_weights(rig_kernel *k, const matmul *m, val first_run, step *out) {
    const rig_operand_form *form = form_of(k, W);
    for (uint32_t n = 0; n < runs_per_thread(k); n++) {
        rig_point point = m->group->matrix;
        val row, run = add(k, first_run, place_of(k, n, m->tile->rows, &row));
        point.at[1] = within(k, add(k, m->first_row, row), length_of(k, W, 1));
        rig_run *own = &out->runs[n];
        rig_fetch_run(k, point, within(k, run, number(k, RIG_RUN_COUNT)), own);
        for (uint32_t i = 0; !own->has_codes && i < 2U * rig_formats[form->type]->block_size; i++) {
            val quad =
                within(k, mad_n(k, run, RUN_QUADS, word(k, i)), shr_n(k, length_of(k, W, 0), 3));
            out->floats[n][i] = form->is_packed
                                    ? rig_packed_quad(k, own, word(k, i))
                                    : load(k, W, RIG_K_QUAD, add(k, shr_n(k, own->row, 4), quad));
        }
    }
}

static val weight_at(rig_kernel *k, const rig_run *run, const val *floats, uint32_t i) {
    val gain = float_number(k, RIG_WEIGHT_GAIN);
    if (run->has_codes) {
        rig_codes codes = run->codes[i / 4];
        codes.scale = mul(k, codes.scale, gain);
        codes.offset = codes.offset ? mul(k, codes.offset, gain) : 0;
        return rig_dequantize_code(k, &codes, word(k, i % 4 * 8));
    }
    rig_type type = form_of(k, W)->type;
    uint32_t per_word = 4 / rig_formats[type]->block_size;
    val bits = part(k, floats[i / per_word / 4], i / per_word % 4);
    return mul(k, rig_float_in(k, type, &bits, i % per_word), gain);
}

static val quad_of_halves(rig_kernel *k, const rig_run *run, const val *floats, uint32_t n) {
    if (form_of(k, W)->type == RIG_TYPE_F16)
        return floats[n];
    val words[4];
    for (uint32_t i = 0; i < 4; i++) {
        val low = weight_at(k, run, floats, 8 * n + 2 * i);
        words[i] = pack_halves(k, low, weight_at(k, run, floats, 8 * n + 2 * i + 1));
    }
    return make_quad(k, words);
}

// The weights' rows come first in shared memory, and then the tokens'.
static void stage(rig_kernel *k, const matmul *m, step *loaded) {
    uint32_t stride = factor_stride(m->tile);
    for (uint32_t n = 0; n < quads_per_thread(k); n++) {
        val quad, token = place_of(k, n, m->tile->depth * RUN_QUADS, &quad);
        store_shared(k, m->work, mad_n(k, add_n(k, token, m->tile->rows), stride, quad),
                     loaded->activations[n]);
    }
    for (uint32_t n = 0; n < runs_per_thread(k); n++) {
        val row, run = place_of(k, n, m->tile->rows, &row);
        val first = mad_n(k, row, stride, mul_n(k, run, RUN_QUADS));
        rig_unpack_run(k, &loaded->runs[n], false);
        for (uint32_t i = 0; i < RUN_QUADS; i++)
            store_shared(k, m->work, add_n(k, first, i),
                         quad_of_halves(k, &loaded->runs[n], loaded->floats[n], i));
    }
}

// ---- Multiplying ------------------------------------------------------------------------------

static void add_products(rig_kernel *k, const matmul *m, val quad) {
    uint32_t stride = factor_stride(m->tile);
    val rows = mad_n(k, m->own_rows, stride, quad), weights[MOST_MATRICES] = {0};
    val tokens = mad_n(k, add_n(k, m->own_tokens, m->tile->rows), stride, quad);
    for (uint32_t r = 0; r < m->n_across; r++)
        weights[r] =
            load_shared_matrix(k, RIG_K_MATRIX_B, m->work, add_n(k, rows, r * m->side * stride),
                               stride, RIG_BY_COLUMNS);
    for (uint32_t t = 0; t < m->n_down; t++) {
        val x = load_shared_matrix(k, RIG_K_MATRIX_A, m->work,
                                   add_n(k, tokens, t * m->side * stride), stride, RIG_BY_ROWS);
        for (uint32_t r = 0; r < m->n_across; r++)
            set(k, m->sums[t][r], matrix_mad(k, x, weights[r], get(k, m->sums[t][r])));
    }
}

static void multiply_staged(rig_kernel *k, const matmul *m) {
    uint32_t n_quads = m->tile->depth * RUN_QUADS;
    if (k->is_compact) {
        FOR(k, quad, word(k, 0), word(k, n_quads), word(k, m->side / 8)) {
            add_products(k, m, quad);
        }
        return;
    }
    for (uint32_t quad = 0; quad < n_quads; quad += m->side / 8)
        add_products(k, m, word(k, quad));
}

// The loop runs once more than there are steps. Its last loads are those of the first step again.
static void sum_runs(rig_kernel *k, const matmul *m) {
    val sources[MOST_QUADS] = {0}, n_runs = m->group->n_runs;
    for (uint32_t n = 0; n < quads_per_thread(k); n++) {
        val quad, token = place_of(k, n, m->tile->depth * RUN_QUADS, &quad);
        val row = shr_n(k, rig_token_row(k, m->group, HALVES, token), 4);
        sources[n] = add(k, add_n(k, row, RIG_HALVES_HEADER_QUADS), quad);
    }
    FOR(k, next, word(k, 0), add_n(k, n_runs, m->tile->depth), word(k, m->tile->depth)) {
        val first_run = or_zero(k, less(k, next, n_runs), next);
        step loaded = {0};
        fetch_weights(k, m, first_run, &loaded);
        for (uint32_t n = 0; n < quads_per_thread(k); n++)
            loaded.activations[n] =
                load(k, HALVES, RIG_K_QUAD, mad_n(k, first_run, RUN_QUADS, sources[n]));
        IF(k, less(k, word(k, 0), next)) {
            multiply_staged(k, m);
        }
        barrier(k);
        stage(k, m, &loaded);
        barrier(k);
    }
}

// ---- Finishing --------------------------------------------------------------------------------

// Four neighbouring sums of one token. A pass finishes one row of each subgroup's matrices.
typedef struct four {
    val at, token, row; // in shared memory, within the tile, and within this part of the weight
    val is_inside;
} four;

static four four_numbered(rig_kernel *k, const matmul *m, val pass, val n) {
    uint32_t width = m->tile->rows / 4;
    val quad = bit_and_n(k, n, width - 1), line = shr_n(k, n, __builtin_ctz(width));
    val first = mad_n(k, shr_n(k, line, __builtin_ctz(m->side)), m->n_down, pass);
    four f = {.at = mad_n(k, line, sum_stride(m->tile), quad),
              .token = mad_n(k, first, m->side, bit_and_n(k, line, m->side - 1)),
              .row = mad_n(k, quad, 4, m->first_row)};
    f.is_inside = bit_and(k, less(k, f.row, length_of(k, W, 1)),
                          less(k, add(k, m->group->first_token, f.token), m->group->end_token));
    return f;
}

// The sums move down a place each time round, so that the loop over runs is written once.
static void redo_in_f32(rig_kernel *k, const matmul *m, const four *f) {
    val sums[4], x = rig_token_row(k, m->group, RIG_ACTIVATIONS, f->token);
    for (int i = 0; i < 4; i++)
        sums[i] = variable(k, real(k, 0));
    FOR(k, row, f->row, add_n(k, f->row, 4), word(k, 1)) {
        for (int i = 0; i < 4; i++)
            set(k, sums[i], i < 3 ? get(k, sums[i + 1]) : real(k, 0));
        rig_point point = m->group->matrix;
        point.at[1] = within(k, row, length_of(k, W, 1));
        EACH(k, run, m->group->n_runs) {
            rig_run weights;
            rig_read_run(k, point, run, &weights);
            rig_add_plain_products(k, &weights, x, sums[3]);
        }
    }
    for (int i = 0; i < 4; i++)
        sums[i] = get(k, sums[i]);
    store_shared(k, m->work, f->at, make_quad(k, sums));
}

// Takes both factors' gains off. Sums that are then not finite are redone, which is also what
// becomes of a token that F16 cannot hold.
static void rescale(rig_kernel *k, const matmul *m, const four *f) {
    val quad = load_shared(k, m->work, f->at), sums[4];
    val scale = as_float(k, load_shared(k, m->scales, f->token));
    for (uint32_t i = 0; i < 4; i++)
        sums[i] = rounded_mul(
            k, rounded_mul(k, float_part(k, quad, i), float_number(k, RIG_WEIGHT_GAIN_RECIPROCAL)),
            scale);
    store_shared(k, m->work, f->at, make_quad(k, sums));
    val is_wrong = is_not(k, less_n(k, rig_largest_of(k, sums, 4), rig_float_bits(INFINITY)));
    IF(k, bit_and(k, is_wrong, f->is_inside)) {
        redo_in_f32(k, m, f);
    }
}

// All of a batch is evaluated before any is stored, so that its arguments load together.
static void finish_batch(rig_kernel *k, const matmul *m, val pass, val first, uint32_t count) {
    val end = add(k, number(k, RIG_FIRST_ROW), length_of(k, W, 1)), values[MOST_BATCHED][4];
    rig_point points[MOST_BATCHED];
    four fours[MOST_BATCHED];
    for (uint32_t n = 0; n < count; n++) {
        const four f = fours[n] = four_numbered(k, m, pass, add_n(k, first, n * k->n_threads));
        val token = add(k, m->group->first_token, or_zero(k, f.is_inside, f.token));
        points[n] = rig_token_point(k, m->group, token);
        points[n].at[0] = add(k, number(k, RIG_FIRST_ROW), or_zero(k, f.is_inside, f.row));
        val quad = load_shared(k, m->work, f.at);
        for (uint32_t i = 0; i < 4; i++)
            values[n][i] = float_part(k, quad, i);
        rig_evaluate_four(k, points[n], end, values[n]);
    }
    for (uint32_t n = 0; n < count; n++) {
        IF(k, fours[n].is_inside) {
            rig_store_four(k, points[n], end, values[n]);
        }
    }
}

static uint32_t batch_size(const rig_kernel *k, uint32_t per_thread) {
    enum { LONG_EXPRESSION = 8 };
    bool waits = has_operand(k, RIG_ARG) && k->recipe->n_terms <= LONG_EXPRESSION;
    return waits && !k->is_compact ? (uint32_t)rig_min(per_thread, MOST_BATCHED) : 1;
}

static void finish_tile(rig_kernel *k, const matmul *m) {
    uint32_t stride = sum_stride(m->tile), n_fours = m->tile->slices * m->side * m->tile->rows / 4;
    uint32_t batch = batch_size(k, n_fours / k->n_threads);
    val first = mad_n(k, divide_n(k, m->own_tokens, m->n_down), stride, shr_n(k, m->own_rows, 2));
    EACH(k, pass, word(k, m->n_down)) {
        for (uint32_t t = 0; t < m->n_down; t++) {
            IF(k, equal_n(k, pass, t)) {
                for (uint32_t r = 0; r < m->n_across; r++)
                    store_shared_matrix(k, m->work, add_n(k, first, r * (m->side >> 2)), stride,
                                        get(k, m->sums[t][r]));
            }
        }
        barrier(k);
        FOR(k, n, m->thread, word(k, n_fours), word(k, k->n_threads)) {
            four f = four_numbered(k, m, pass, n);
            rescale(k, m, &f);
        }
        FOR(k, n, m->thread, word(k, n_fours), word(k, batch * k->n_threads)) {
            finish_batch(k, m, pass, n, batch);
        }
        barrier(k);
    }
}

static void multiply_tile(rig_kernel *k, rig_matmul_group *group) {
    const rig_matmul_tile *tile = &k->recipe->tile;
    matmul m = {
        .tile = tile, .group = group, .side = k->matrix_side, .thread = leaf(k, RIG_K_THREAD)};
    m.n_across = tile->rows / tile->lanes / m.side;
    m.n_down = tile->tokens / tile->slices / m.side;
    m.work = rig_kernel_share(k, RIG_K_QUAD, work_quads(tile, m.side));
    m.scales = rig_kernel_share(k, RIG_K_WORD, tile->tokens);
    m.first_row = mul_n(k, group->point.at[0], tile->rows);
    val subgroup = leaf(k, RIG_K_SUBGROUP);
    m.own_rows = mul_n(k, bit_and_n(k, subgroup, tile->lanes - 1), m.n_across * m.side);
    m.own_tokens = mul_n(k, shr_n(k, subgroup, __builtin_ctz(tile->lanes)), m.n_down * m.side);
    for (uint32_t t = 0; t < m.n_down; t++)
        for (uint32_t r = 0; r < m.n_across; r++)
            m.sums[t][r] = variable(k, zero_matrix(k));
    FOR(k, token, m.thread, word(k, tile->tokens), word(k, k->n_threads)) {
        store_shared(k, m.scales, token,
                     load_word(k, HALVES, rig_token_row(k, group, HALVES, token)));
    }
    sum_runs(k, &m);
    finish_tile(k, &m);
}

static void write_matmul(rig_kernel *k) {
    rig_for_each_tile(k, multiply_tile);
}

const rig_schedule rig_matrix_matmul_schedule = {"matrix matmul", write_matmul};
