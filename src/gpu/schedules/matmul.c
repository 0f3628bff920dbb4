// Tiled matmul and matrix-vector product, plain or indexed.
//
// Threads side by side own neighbouring rows of the weight, which they decode in registers, and
// all want the same activations. For many tokens those are a tile in shared memory; for a few they
// are read in place. Where there are too few rows to fill the device, slices of the group share
// each sum.
#include "gpu/schedules/epilogue.h"
#include "gpu/schedules/products.h"
#include "gpu/schedules/schedules.h"

#include <string.h>

enum { W = RIG_WEIGHTS };

typedef struct matmul {
    const rig_matmul_tile *tile;
    rig_matmul_group *group;
    val lane, slice, first_row; // the last is this thread's, within this part of the weight
    uint32_t partials;
    rig_products products;
} matmul;

static val token_row(rig_kernel *k, const matmul *m, val n) {
    return rig_token_row(k, m->group, RIG_ACTIVATIONS, n);
}

static val own_row(rig_kernel *k, const matmul *m, uint32_t r) {
    return add_n(k, m->first_row, r * m->tile->lanes);
}

static void read_run(rig_kernel *k, matmul *m, uint32_t r, val run) {
    m->group->matrix.at[1] = within(k, own_row(k, m, r), length_of(k, W, 1));
    rig_fetch_run(k, m->group->matrix, run, &m->products.weights[r]);
    rig_unpack_run(k, &m->products.weights[r], m->tile->arithmetic == RIG_IN_INT8);
}

static void add_run(rig_kernel *k, matmul *m, val run) {
    for (uint32_t r = 0; r < m->tile->rows; r++)
        read_run(k, m, r, run);
    rig_add_products(k, &m->products);
}

static void sum_in_place(rig_kernel *k, matmul *m, val start, val end) {
    for (uint32_t t = 0; t < m->tile->tokens; t++)
        m->products.rows[t] = token_row(k, m, word(k, t));
    FOR(k, run, add(k, start, m->slice), end, word(k, m->tile->slices)) {
        m->products.column = mul_n(k, run, RIG_RUN);
        add_run(k, m, run);
    }
}

static void stage(rig_kernel *k, const matmul *m, val first_run) {
    const rig_staging *staging = &rig_stagings[m->tile->arithmetic];
    uint32_t per_token = m->tile->depth * staging->n_units, length = RIG_RUN / staging->n_units;
    FOR(k, unit, leaf(k, RIG_K_THREAD), word(k, per_token * m->tile->tokens),
        word(k, k->n_threads)) {
        val column =
            mad_n(k, bit_and_n(k, unit, per_token - 1), length, mul_n(k, first_run, RIG_RUN));
        IF(k, less(k, column, mul_n(k, m->group->n_runs, RIG_RUN))) {
            val row = token_row(k, m, shr_n(k, unit, __builtin_ctz(per_token)));
            uint32_t n_quads = staging->n_quads / staging->n_units;
            rig_stage_unit(k, row, column, m->products.array, mul_n(k, unit, n_quads));
        }
    }
}

static void sum_from_shared(rig_kernel *k, matmul *m, val start, val end) {
    uint32_t depth = m->tile->depth, n_quads = rig_stagings[m->tile->arithmetic].n_quads;
    m->products.array = rig_kernel_share(k, RIG_K_QUAD, m->tile->tokens * depth * n_quads);
    FOR(k, first, start, end, word(k, depth)) {
        stage(k, m, first);
        barrier(k);
        val count = least_n(k, sub(k, end, first), depth);
        FOR(k, run, m->slice, count, word(k, m->tile->slices)) {
            m->products.staged = mul_n(k, run, n_quads);
            add_run(k, m, add(k, first, run));
        }
        barrier(k);
    }
}

static void finish_row(rig_kernel *k, rig_point point, val row, val sum) {
    IF(k, less(k, row, length_of(k, W, 1))) {
        point.at[0] = add(k, row, number(k, RIG_FIRST_ROW));
        rig_epilogue(k, point, sum);
    }
}

// The slices' sums meet in shared memory, and then any thread can finish any row.
static void finish_slices(rig_kernel *k, const matmul *m, rig_point point) {
    uint32_t width = m->tile->lanes * m->tile->rows;
    for (uint32_t r = 0; r < m->tile->rows; r++)
        store_shared(k, m->partials,
                     mad_n(k, m->slice, width, add_n(k, m->lane, r * m->tile->lanes)),
                     as_word(k, get(k, m->products.sums[r][0])));
    barrier(k);
    FOR(k, row, leaf(k, RIG_K_THREAD), word(k, width), word(k, k->n_threads)) {
        val sum = real(k, 0);
        for (uint32_t s = 0; s < m->tile->slices; s++)
            sum = add(k, sum, as_float(k, load_shared(k, m->partials, add_n(k, row, s * width))));
        finish_row(k, point, mad_n(k, m->group->point.at[0], width, row), sum);
    }
    barrier(k);
}

// The check on F16 arithmetic. A sum that is under its floor, or is not finite, is redone in F32.
static void check_half_sums(rig_kernel *k, matmul *m, val token) {
    const val *floors = m->products.floors;
    for (uint32_t r = 0; r < m->tile->rows; r++) {
        val sum = m->products.sums[r][0], found = get(k, sum);
        val is_small = less(k, magnitude(k, found), get(k, floors[0]));
        IF(k, bit_or(k, is_small, is_not(k, is_finite(k, found)))) {
            val row = token_row(k, m, sub(k, token, m->group->first_token));
            set(k, sum, real(k, 0));
            FOR(k, run, m->slice, m->group->n_runs, word(k, m->tile->slices)) {
                read_run(k, m, r, run);
                rig_add_plain_products(k, &m->products.weights[r], row, sum);
            }
        }
    }
    for (uint32_t t = 1; t < m->tile->tokens; t++)
        set(k, floors[t - 1], get(k, floors[t]));
}

// The sums move down a place each time round, so that the expression is not written for each token.
static void finish_tile(rig_kernel *k, matmul *m) {
    const rig_matmul_tile *tile = m->tile;
    val end = least(k, add_n(k, m->group->first_token, tile->tokens), m->group->end_token);
    FOR(k, token, m->group->first_token, end, word(k, 1)) {
        rig_point point = rig_token_point(k, m->group, token);
        if (tile->arithmetic == RIG_IN_F16)
            check_half_sums(k, m, token);
        if (tile->slices > 1)
            finish_slices(k, m, point);
        for (uint32_t r = 0; r < tile->rows; r++) {
            const val *sums = m->products.sums[r];
            if (tile->slices == 1)
                finish_row(k, point, own_row(k, m, r), get(k, sums[0]));
            for (uint32_t t = 1; t < tile->tokens; t++)
                set(k, sums[t - 1], get(k, sums[t]));
        }
    }
}

static val total_of(rig_kernel *k, val floats) {
    val quad = as_quad(k, floats);
    return add(k, add(k, float_part(k, quad, 0), float_part(k, quad, 1)),
               add(k, float_part(k, quad, 2), float_part(k, quad, 3)));
}

static void zero_sums(rig_kernel *k, val sums[][RIG_MOST_TILE_TOKENS]) {
    const rig_matmul_tile *tile = &k->recipe->tile;
    val zero = tile->arithmetic == RIG_IN_VECTORS ? four_of(k, real(k, 0)) : real(k, 0);
    for (uint32_t r = 0; r < tile->rows; r++)
        for (uint32_t t = 0; t < tile->tokens; t++)
            sums[r][t] = variable(k, zero);
}

static void sum_runs(rig_kernel *k, matmul *m, val start, val end) {
    zero_sums(k, m->products.sums);
    (m->tile->depth ? sum_from_shared : sum_in_place)(k, m, start, end);
}

static void sum_in_stretches(rig_kernel *k, matmul *m) {
    val totals[RIG_MOST_TILE_ROWS][RIG_MOST_TILE_TOKENS] = {{0}};
    zero_sums(k, totals);
    FOR(k, start, word(k, 0), m->group->n_runs, word(k, RIG_STRETCH)) {
        sum_runs(k, m, start, least(k, add_n(k, start, RIG_STRETCH), m->group->n_runs));
        for (uint32_t r = 0; r < m->tile->rows; r++)
            for (uint32_t t = 0; t < m->tile->tokens; t++)
                add_to(k, totals[r][t], get(k, m->products.sums[r][t]));
    }
    memcpy(m->products.sums, totals, sizeof totals);
}

static void multiply_tile(rig_kernel *k, rig_matmul_group *group) {
    const rig_matmul_tile *tile = &k->recipe->tile;
    val thread = leaf(k, RIG_K_THREAD);
    matmul own = {.tile = tile, .group = group, .lane = bit_and_n(k, thread, tile->lanes - 1)},
           *m = &own;
    m->slice = tile->slices > 1 ? shr_n(k, thread, __builtin_ctz(tile->lanes)) : word(k, 0);
    m->first_row = mad_n(k, group->point.at[0], tile->lanes * tile->rows, m->lane);
    m->products.n_tokens = sub(k, group->end_token, group->first_token);
    if (tile->slices > 1)
        m->partials = rig_kernel_share(k, RIG_K_WORD, k->n_threads * tile->rows);
    bool has_vectors = m->tile->arithmetic == RIG_IN_VECTORS;
    for (uint32_t t = 0; t < m->tile->tokens && m->tile->arithmetic == RIG_IN_F16; t++)
        m->products.floors[t] = variable(k, real(k, 0));
    if (k->recipe->is_long)
        sum_in_stretches(k, m);
    else
        sum_runs(k, m, word(k, 0), m->group->n_runs);
    for (uint32_t r = 0; r < m->tile->rows && has_vectors; r++)
        for (uint32_t t = 0; t < m->tile->tokens; t++)
            m->products.sums[r][t] = variable(k, total_of(k, get(k, m->products.sums[r][t])));
    finish_tile(k, m);
}

static void write_matmul(rig_kernel *k) {
    rig_for_each_tile(k, multiply_tile);
}

const rig_schedule rig_matmul_schedule = {"matmul", write_matmul};
const rig_schedule rig_matrix_vector_schedule = {"matrix-vector", write_matmul};
