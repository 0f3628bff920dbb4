// Tiled matmul and matrix-vector product, plain or indexed.
//
// Threads side by side own neighbouring rows of the weight, which they decode in registers, and
// all want the same activations. For many tokens those are a tile in shared memory; for a few they
// are read in place. Where there are too few rows to fill the device, slices of the group share
// each sum.
#include "gpu/schedules/epilogue.h"
#include "gpu/schedules/products.h"
#include "gpu/schedules/schedules.h"
#include "ir/shapes.h"
#include "util/util.h"

enum { W = RIG_WEIGHTS, X = RIG_ACTIVATIONS, IDS = RIG_EXPERT_IDS, LISTS = RIG_EXTRA };
// The second and third say how many matrices of x share one of w.
enum { FIRST_ROW = RIG_OWN_NUMBERS, SHARING, N_RUNS = SHARING + 2 };
// A row of over LONG_ROW runs is summed in stretches, since one F32 sum would lose the late terms.
enum { LONG_ROW = 1024, STRETCH = 256 };

typedef struct matmul {
    const rig_matmul_tile *tile;
    rig_point group, matrix;
    val lane, slice, first_row; // the last is this thread's, within this part of the weight
    val n_runs;
    val list; // the address of the expert's slots, if there are lists
    val first_token, end_token;
    uint32_t partials;
    rig_products products;
} matmul;

// Its place along axes 1 to 3 of the result.
static rig_point token_point(rig_kernel *k, const matmul *m, val token) {
    rig_point point = {{0, token, m->group.at[2], m->group.at[3]}};
    if (m->list) {
        val slot = load_word(k, LISTS, mad_n(k, token, 4, m->list));
        point.at[1] = rig_wrap(k, RIG_RESULT, 1, slot, &point.at[2]);
    }
    return point;
}

// `n` counts within the tile. Those beyond the last token repeat it.
static val token_row(rig_kernel *k, const matmul *m, val n) {
    rig_point point = token_point(k, m, within(k, add(k, m->first_token, n), m->end_token));
    if (k->recipe->op == RIG_OP_MATMUL_ID)
        point.at[1] = rig_wrap(k, X, 1, point.at[1], NULL);
    return rig_row_at(k, X, point);
}

static val own_row(rig_kernel *k, const matmul *m, uint32_t r) {
    return add_n(k, m->first_row, r * m->tile->lanes);
}

static void read_run(rig_kernel *k, matmul *m, uint32_t r, val run) {
    m->matrix.at[1] = within(k, own_row(k, m, r), length_of(k, W, 1));
    rig_read_run(k, m->matrix, run, &m->products.weights[r]);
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
        IF(k, less(k, column, mul_n(k, m->n_runs, RIG_RUN))) {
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
        point.at[0] = add(k, row, number(k, FIRST_ROW));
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
        finish_row(k, point, mad_n(k, m->group.at[0], width, row), sum);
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
            val row = token_row(k, m, sub(k, token, m->first_token));
            set(k, sum, real(k, 0));
            FOR(k, run, m->slice, m->n_runs, word(k, m->tile->slices)) {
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
    val end = least(k, add_n(k, m->first_token, tile->tokens), m->end_token);
    FOR(k, token, m->first_token, end, word(k, 1)) {
        rig_point point = token_point(k, m, token);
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
    FOR(k, start, word(k, 0), m->n_runs, word(k, STRETCH)) {
        sum_runs(k, m, start, least(k, add_n(k, start, STRETCH), m->n_runs));
        for (uint32_t r = 0; r < m->tile->rows; r++)
            for (uint32_t t = 0; t < m->tile->tokens; t++)
                add_to(k, totals[r][t], get(k, m->products.sums[r][t]));
    }
    memcpy(m->products.sums, totals, sizeof totals);
}

static void multiply_tile(rig_kernel *k, matmul *m) {
    bool has_vectors = m->tile->arithmetic == RIG_IN_VECTORS;
    for (uint32_t t = 0; t < m->tile->tokens && m->tile->arithmetic == RIG_IN_F16; t++)
        m->products.floors[t] = variable(k, real(k, 0));
    if (k->recipe->is_long)
        sum_in_stretches(k, m);
    else
        sum_runs(k, m, word(k, 0), m->n_runs);
    for (uint32_t r = 0; r < m->tile->rows && has_vectors; r++)
        for (uint32_t t = 0; t < m->tile->tokens; t++)
            m->products.sums[r][t] = variable(k, total_of(k, get(k, m->products.sums[r][t])));
    finish_tile(k, m);
}

// Without an expert there is nothing to add up, which gives zeros.
static void take_expert(rig_kernel *k, matmul *m, val expert, val is_real) {
    m->matrix.at[2] = or_zero(k, is_real, expert);
    m->n_runs = or_zero(k, is_real, m->n_runs);
}

static void multiply_listed(rig_kernel *k, matmul *m) {
    val expert = m->group.at[2], list = rig_row_at(k, LISTS, (rig_point){{0, expert}});
    take_expert(k, m, expert, less(k, expert, length_of(k, W, 2)));
    m->end_token = load_word(k, LISTS, list);
    m->list = add_n(k, list, 4);
    val step = mul_n(k, length_of(k, RIG_GRID, 1), m->tile->tokens);
    FOR(k, first, m->first_token, m->end_token, step) {
        m->first_token = first;
        multiply_tile(k, m);
    }
}

static void write_matmul(rig_kernel *k) {
    const rig_matmul_tile *tile = &k->recipe->tile;
    val thread = leaf(k, RIG_K_THREAD);
    matmul m = {.tile = tile, .group = rig_group_point(k), .n_runs = number(k, N_RUNS)};
    m.lane = bit_and_n(k, thread, tile->lanes - 1);
    m.slice = tile->slices > 1 ? shr_n(k, thread, __builtin_ctz(tile->lanes)) : word(k, 0);
    m.first_row = mad_n(k, m.group.at[0], tile->lanes * tile->rows, m.lane);
    m.first_token = mul_n(k, m.group.at[1], tile->tokens);
    m.end_token = length_of(k, RIG_RESULT, 1);
    if (tile->slices > 1)
        m.partials = rig_kernel_share(k, RIG_K_WORD, k->n_threads * tile->rows);
    if (has_operand(k, LISTS)) {
        multiply_listed(k, &m);
        return;
    }
    if (has_operand(k, IDS)) {
        val expert = rig_read_index(k, IDS, (rig_point){{m.group.at[1], m.group.at[2]}});
        take_expert(k, &m, expert, rig_check_id(k, expert, length_of(k, W, 2)));
    } else {
        for (int axis = 2; axis < RIG_RANK; axis++)
            m.matrix.at[axis] = divide(k, m.group.at[axis], number(k, SHARING + axis - 2));
    }
    multiply_tile(k, &m);
}

const rig_schedule rig_matmul_schedule = {"matmul", write_matmul};

// ---- Lowering ---------------------------------------------------------------------------------

enum { MOST_VECTOR_TOKENS = 4, FEWEST_LANES = 32, MOST_STAGED_BYTES = 16384 };

typedef struct problem {
    int64_t n_rows, n_runs;
    int64_t n_tokens, n_matrices; // the first is for each of the second
    bool is_packed;
} problem;

// Shares each sum up to `most` ways, for enough threads to fill the device.
static void slice(const rig_gpu_tuning *tuning, const problem *p, uint32_t threads, uint32_t most,
                  rig_matmul_tile *tile) {
    int64_t n_sums = rig_divide_up(p->n_rows, tile->rows) *
                     rig_divide_up(p->n_tokens, tile->tokens) * p->n_matrices;
    tile->lanes = threads;
    for (tile->slices = 1; tile->slices < rig_min(most, p->n_runs); tile->slices *= 2) {
        if (2 * n_sums * tile->slices > tuning->busy_threads)
            break;
        tile->lanes /= 2;
    }
}

static rig_matmul_tile vector_tile(const rig_gpu_tuning *tuning, const problem *p,
                                   uint32_t threads) {
    rig_matmul_tile tile = {.rows = p->is_packed ? tuning->vector_rows : 1,
                            .tokens = p->n_tokens > 1 ? MOST_VECTOR_TOKENS : 1};
    slice(tuning, p, threads, threads / RIG_BAND, &tile);
    return tile;
}

static rig_matmul_arithmetic arithmetic_for(const rig_lowering *lowering, const problem *p) {
    rig_type type = lowering->node->src[0]->type;
    uint32_t features = lowering->limits->features;
    if (!p->is_packed || rig_is_precise(lowering->node))
        return RIG_IN_F32;
    if (rig_is_quantised(type) && features & RIG_GPU_INTEGER_DOT)
        return RIG_IN_INT8;
    // No check on the operands holds F16 sums to a host's error: a softmax, say, may take away all
    // the digits that they keep. So the graph has to allow them.
    bool suits_halves = type == RIG_TYPE_F16 && lowering->node->params.matmul.f16_sums &&
                        p->n_runs <= LONG_ROW && !lowering->limits->loop_steps;
    return suits_halves && features & RIG_GPU_HALF_ARITHMETIC ? RIG_IN_F16 : RIG_IN_F32;
}

static rig_matmul_tile shared_tile(const rig_lowering *lowering, const problem *p,
                                   uint32_t threads) {
    const rig_gpu_tuning *tuning = rig_tuning_of(lowering->limits);
    rig_matmul_tile tile = {.rows = p->is_packed ? tuning->tile_rows : 1,
                            .tokens = tuning->tile_tokens,
                            .arithmetic = arithmetic_for(lowering, p)};
    int64_t room =
        rig_min(lowering->limits->shared_size - 4 * threads * tile.rows, MOST_STAGED_BYTES);
    tile.depth = rig_power_below(room / 16 / rig_stagings[tile.arithmetic].n_quads / tile.tokens);
    slice(tuning, p, threads, (uint32_t)rig_min(tile.depth, threads / FEWEST_LANES), &tile);
    return tile;
}

static rig_matmul_tile choose_tile(const rig_lowering *lowering, const problem *p) {
    const rig_gpu_tuning *tuning = rig_tuning_of(lowering->limits);
    uint32_t threads =
        rig_power_below(rig_min(tuning->group_threads, lowering->limits->group_threads));
    if (lowering->tested)
        return lowering->tested->tile;
    if (p->n_tokens <= MOST_VECTOR_TOKENS)
        return vector_tile(tuning, p, threads);
    // A processor has caches for shared memory, and 16 vector registers. Other types of weight cost
    // too much to decode for so few tokens.
    if (lowering->limits->class == RIG_GPU_PROCESSOR &&
        lowering->node->src[0]->type == RIG_TYPE_F32)
        return (rig_matmul_tile){.lanes = rig_min(threads, FEWEST_LANES),
                                 .slices = 1,
                                 .rows = 3,
                                 .tokens = 4,
                                 .arithmetic = RIG_IN_VECTORS};
    return shared_tile(lowering, p, threads);
}

// An expert with few slots is not worth sorting them for.
static problem problem_of(const rig_node *node) {
    const int64_t *w = node->src[0]->shape, *out = node->result->shape;
    problem p = {w[1], rig_divide_up(w[0], RIG_RUN), out[1], out[2] * out[3], false};
    if (node->op == RIG_OP_MATMUL_ID) {
        int64_t n_slots = out[1] * out[2], share = w[2] ? n_slots / w[2] : 0;
        p.n_tokens = share > MOST_VECTOR_TOKENS ? share : 1;
        p.n_matrices = share > MOST_VECTOR_TOKENS ? w[2] : n_slots;
    }
    return p;
}

static void draft_matmul(const rig_lowering *lowering, const problem *p, rig_draft *draft) {
    const rig_node *node = lowering->node;
    const rig_tensor *w = node->src[0], *x = node->src[1];
    rig_matmul_tile tile = choose_tile(lowering, p);
    rig_begin_draft(lowering, draft, &rig_matmul_schedule, tile.lanes * tile.slices);
    rig_draft_tensor(draft, W, w);
    rig_draft_tensor(draft, X, x);
    rig_draft_epilogue(lowering, draft);
    rig_draft_wide_loads(draft, X);
    draft->recipe.op = node->op;
    draft->recipe.tile = tile;
    draft->recipe.is_ragged = w->shape[0] % RIG_RUN != 0;
    draft->recipe.is_long = p->n_runs > LONG_ROW;
    draft->numbers[N_RUNS] = (uint32_t)p->n_runs;
    for (int axis = 2; axis < RIG_RANK && node->op == RIG_OP_MATMUL; axis++)
        draft->numbers[SHARING + axis - 2] = (uint32_t)(x->shape[axis] / w->shape[axis]);
}

static bool is_fetched(const rig_lowering *lowering, const rig_operand *part) {
    if (lowering->tested)
        return lowering->tested->operands[W].is_fetched;
    return lowering->limits->features & RIG_GPU_TEXTURES && rig_is_quantised(part->type) &&
           part->extent / 16 <= lowering->limits->fetched_quads;
}

static void draft_part(const rig_lowering *lowering, const rig_packing *packing, int part,
                       rig_draft *draft) {
    const rig_packed_weight *packed = lowering->is_bound ? lowering->node->packed : NULL;
    rig_draft_packed_part(lowering, packing, part, draft);
    draft->recipe.operands[W].is_fetched = is_fetched(lowering, &draft->operands[W]);
    draft->numbers[FIRST_ROW] = (uint32_t)(part * packing->rows_per_part);
    draft->numbers[RIG_HEADROOM] =
        rig_float_bits(rig_headroom_for(packed ? packed->largest_half : 0));
}

static double loop_steps_per_tile(const rig_recipe *recipe, const problem *p) {
    const rig_matmul_tile *tile = &recipe->tile;
    double n_runs = (double)p->n_runs, finishing = tile->tokens * (tile->rows + 3.0);
    double multiplying = (n_runs / tile->slices + 1) * (recipe->is_compact ? 6 : 1);
    if (!tile->depth)
        return multiplying + 2 * n_runs / STRETCH + finishing;
    double n_units = (double)tile->depth * tile->tokens * rig_stagings[tile->arithmetic].n_units;
    return multiplying + (n_runs / tile->depth + 1) * (n_units / recipe->n_threads + 5) + finishing;
}

static rig_status launch_part(rig_lowering *lowering, const problem *p, const rig_operand *lists,
                              rig_draft *draft) {
    const rig_node *node = lowering->node;
    const rig_matmul_tile *tile = &draft->recipe.tile;
    const int64_t *w = draft->operands[W].shape, *out = node->result->shape;
    int64_t grid[RIG_RANK] = {rig_divide_up(w[1], (int64_t)tile->lanes * tile->rows),
                              rig_divide_up(lists ? p->n_tokens : out[1], tile->tokens),
                              lists ? w[2] + 1 : out[2], out[3]};
    draft->loop_steps = loop_steps_per_tile(&draft->recipe, p);
    if (lists) { // one expert may have every slot
        int64_t n_tiles = rig_divide_up(out[1] * out[2], tile->tokens);
        double most_turns = floor(rig_most_loop_steps(lowering->limits) / draft->loop_steps);
        grid[1] = rig_max(grid[1], (int64_t)ceil((double)n_tiles / fmax(most_turns, 1)));
        draft->loop_steps *= (double)rig_divide_up(n_tiles, grid[1]);
        rig_draft_operand(draft, LISTS, lists);
    } else if (node->op == RIG_OP_MATMUL_ID) {
        rig_draft_tensor(draft, IDS, node->src[2]);
        rig_draft_status(lowering, draft);
    }
    double n_passes = (double)grid[1] * (double)grid[2] * (double)grid[3];
    draft->operations += n_passes * (double)(w[0] * w[1]) * (2 * tile->tokens + 2);
    draft->bytes += n_passes * (double)(rig_row_size(node->src[0]->type, w[0]) * w[1]);
    return rig_launch_groups(lowering, draft, grid);
}

rig_status rig_lower_matmul(rig_lowering *lowering) {
    const rig_node *node = lowering->node;
    rig_packing packing = rig_packing_of(node->src[0], lowering->limits->binding_size);
    problem p = problem_of(node);
    p.is_packed = lowering->wants_packing =
        lowering->is_bound ? node->packed != NULL : packing.n_parts > 0;
    rig_operand lists;
    bool is_listed = node->op == RIG_OP_MATMUL_ID && p.n_tokens > 1;
    if (is_listed)
        RIG_TRY(rig_launch_expert_lists(lowering, &lists));
    for (int part = 0; part < (p.is_packed ? packing.n_parts : 1); part++) {
        rig_draft draft;
        draft_matmul(lowering, &p, &draft);
        if (p.is_packed)
            draft_part(lowering, &packing, part, &draft);
        else
            rig_draft_wide_loads(&draft, W);
        RIG_TRY(launch_part(lowering, &p, is_listed ? &lists : NULL, &draft));
    }
    return RIG_OK;
}
