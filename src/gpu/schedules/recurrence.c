// A recurrence whose state stays in registers from the first token to the last.
//
// A group takes some values of the heads that share their keys. A few lanes share each value's
// state, and a thread holds its lane's part for one or more values. Tokens go a tile at a time:
// the group stages their operands in shared memory, steps through them, and then adds up the lanes'
// parts of each result. So a token needs a barrier only if its update depends on a sum over the
// state, as the delta rule's and RWKV 7's do.
#include "gpu/schedules/epilogue.h"
#include "gpu/schedules/schedules.h"
#include "ir/ops.h"
#include "ir/shapes.h"
#include "util/util.h"

enum { Q = RIG_SRC, K, V, GATE, STATE, A, B, NEW_STATE = RIG_EXTRA_DST };
enum { SCALE = RIG_OWN_NUMBERS, N_VALUES, FIRST_TOKEN, END_TOKEN };
// A thread holds at most so many keys of so many values.
enum { MOST_KEYS = 16, MOST_QUADS = MOST_KEYS / 4, MOST_ROWS = 2 };
enum { VALUE, RATE, DECAY };              // in the quad that is staged for each value and token
enum { TILE_TOKENS = 8, STRETCH = 2048 }; // the second is how many tokens one launch takes

// The tile's `slices` each have `rows` values, and a lane has `depth` quads of keys.
typedef struct recurrence {
    rig_recurrence_kind kind;
    rig_matmul_tile tile;
    uint32_t vectors[B + 1], scalars, results, probes; // shared arrays
    val lane, slice;
    val first_value, key_group, sequence;
    val state[MOST_ROWS][MOST_QUADS]; // variables
    val gates[MOST_ROWS][MOST_QUADS]; // Mamba 1's, which are the same for every token
} recurrence;

static bool has_rates(const rig_recipe *recipe) {
    return recipe->kind <= RIG_RECURRENCE_MAMBA;
}

static bool is_transposed(const rig_recipe *recipe) {
    return recipe->kind >= RIG_RECURRENCE_GLA;
}

static bool shares_probes(const rig_recipe *recipe) {
    return (recipe->kind == RIG_RECURRENCE_DELTA || recipe->kind == RIG_RECURRENCE_RWKV7) &&
           recipe->tile.lanes > 1;
}

// True if an operand gives all of a group's values one vector of keys for each token.
static bool is_vector(const rig_recipe *recipe, rig_operand_id id) {
    if (id == GATE)
        return recipe->has_key_gates && recipe->kind != RIG_RECURRENCE_MAMBA;
    return id <= K || (id >= A && recipe->operands[id].record && !has_rates(recipe));
}

static uint32_t group_values(const rig_matmul_tile *tile) {
    return tile->slices * tile->rows;
}

static uint32_t vector_quads(const rig_matmul_tile *tile) {
    return tile->lanes * tile->depth;
}

// ---- Where things are -------------------------------------------------------------------------

static val own_value(rig_kernel *k, const recurrence *r, uint32_t row) {
    return add_n(k, r->slice, row * r->tile.slices);
}

static val own_quad(rig_kernel *k, const recurrence *r, uint32_t quad) {
    return add_n(k, r->lane, quad * r->tile.lanes);
}

static val is_real(rig_kernel *k, const recurrence *r, val value) {
    return less(k, add(k, r->first_value, value), number(k, N_VALUES));
}

// The place in the result of one of the group's values. Spare ones repeat the last.
static rig_point point_of(rig_kernel *k, const recurrence *r, val value, val token) {
    rig_point point = {{within(k, add(k, r->first_value, value), number(k, N_VALUES)), r->key_group,
                        token, r->sequence}};
    if (r->kind == RIG_RECURRENCE_MAMBA)
        point.at[0] =
            rig_wrap(k, V, 0, mad(k, r->key_group, number(k, N_VALUES), point.at[0]), &point.at[1]);
    return point;
}

// The address of a value's first key. `snapshot` may be no value.
static val state_address(rig_kernel *k, const recurrence *r, rig_operand_id id, uint32_t row,
                         val snapshot) {
    val value = add(k, r->first_value, own_value(k, r, row));
    val before = mul(k, r->key_group, number(k, N_VALUES));
    uint32_t n_keys = k->recipe->head_size;
    val element = is_transposed(k->recipe) ? mad_n(k, before, n_keys, value)
                                           : mul_n(k, add(k, before, value), n_keys);
    return mad_n(k, element, 4, rig_row_at(k, id, (rig_point){{0, r->sequence, snapshot}}));
}

static val key_address(rig_kernel *k, val first, val key) {
    return mad_n(k, is_transposed(k->recipe) ? mul(k, key, length_of(k, V, 0)) : key, 4, first);
}

// Keys beyond the last are never stored, and are zeros in between.
static val has_key(rig_kernel *k, val key) {
    return less_n(k, key, k->recipe->head_size);
}

static val without_spare_keys(rig_kernel *k, val quad_number, val floats) {
    if (!k->recipe->is_ragged)
        return floats;
    val quad = as_quad(k, floats), parts[4];
    for (uint32_t i = 0; i < 4; i++)
        parts[i] = or_zero(k, has_key(k, mad_n(k, quad_number, 4, word(k, i))), part(k, quad, i));
    return make_floats(k, parts);
}

static val read_quad(rig_kernel *k, rig_operand_id id, rig_point point, val quad_number,
                     bool exponentiates) {
    val parts[4];
    rig_read_many(k, id, rig_row_at(k, id, point), shl_n(k, quad_number, 2), 4,
                  k->recipe->is_ragged, parts);
    for (int i = 0; i < 4 && exponentiates; i++)
        parts[i] = exponential(k, parts[i]);
    return make_quad(k, parts);
}

// ---- The state --------------------------------------------------------------------------------

static val load_keys(rig_kernel *k, rig_operand_id id, val first, val quad_number) {
    val parts[4];
    for (uint32_t i = 0; i < 4; i++) {
        val key = mad_n(k, quad_number, 4, word(k, i));
        val address =
            key_address(k, first, k->recipe->is_ragged ? or_zero(k, has_key(k, key), key) : key);
        if (form_of(k, id)->is_aligned)
            return as_floats(k, load(k, id, RIG_K_QUAD, shr_n(k, address, 4)));
        parts[i] = load_word(k, id, address);
    }
    return make_floats(k, parts);
}

static void store_keys(rig_kernel *k, val first, val quad_number, val quad) {
    const rig_operand_form *form = form_of(k, NEW_STATE);
    for (uint32_t i = 0; i < (form->is_aligned ? 1 : 4); i++) {
        val key = mad_n(k, quad_number, 4, word(k, i)), address = key_address(k, first, key);
        val branch = k->recipe->is_ragged ? begin_if(k, has_key(k, key)) : 0;
        if (form->is_aligned)
            instruction(k, RIG_K_STORE, RIG_K_NOTHING, shr_n(k, address, 4), quad, form->binding);
        else
            rig_store_word(k, NEW_STATE, address, part(k, quad, i));
        if (branch)
            finish_block(k, branch);
    }
}

static void load_state(rig_kernel *k, recurrence *r, uint32_t row) {
    rig_operand_id id = has_operand(k, STATE) ? STATE : NEW_STATE;
    for (uint32_t j = 0; j < r->tile.depth; j++)
        r->state[row][j] = variable(k, four_of(k, real(k, 0)));
    IF(k, is_real(k, r, own_value(k, r, row))) {
        val first = state_address(k, r, id, row, 0);
        for (uint32_t j = 0; j < r->tile.depth; j++) {
            val n = own_quad(k, r, j);
            set(k, r->state[row][j], without_spare_keys(k, n, load_keys(k, id, first, n)));
        }
    }
    if (r->kind != RIG_RECURRENCE_MAMBA || !k->recipe->has_key_gates)
        return;
    rig_point head = {{0, point_of(k, r, own_value(k, r, row), 0).at[1]}};
    for (uint32_t j = 0; j < r->tile.depth; j++)
        r->gates[row][j] = read_quad(k, GATE, head, own_quad(k, r, j), false);
}

static void store_state(rig_kernel *k, const recurrence *r, uint32_t row, val snapshot) {
    IF(k, is_real(k, r, own_value(k, r, row))) {
        val first = state_address(k, r, NEW_STATE, row, snapshot);
        for (uint32_t j = 0; j < r->tile.depth; j++)
            store_keys(k, first, own_quad(k, r, j), as_quad(k, get(k, r->state[row][j])));
    }
}

// ---- A tile of tokens -------------------------------------------------------------------------

static void stage_vectors(rig_kernel *k, const recurrence *r, val first_token, val n_tokens) {
    uint32_t n_quads = vector_quads(&r->tile);
    val key_head = rig_wrap(k, K, 1, r->key_group, NULL);
    FOR(k, at, leaf(k, RIG_K_THREAD), mul_n(k, n_tokens, n_quads), word(k, k->n_threads)) {
        val token = divide_n(k, at, n_quads), n = sub(k, at, mul_n(k, token, n_quads));
        rig_point point = {{0, 0, add(k, first_token, token), r->sequence}};
        for (rig_operand_id id = Q; id <= B; id++) {
            point.at[1] = id <= K ? key_head : r->key_group;
            if (is_vector(k->recipe, id))
                store_shared(k, r->vectors[id], at,
                             read_quad(k, id, point, n, id == GATE && has_rates(k->recipe)));
        }
    }
}

static val read_at(rig_kernel *k, rig_operand_id id, rig_point point) {
    return rig_read(k, id, rig_row_at(k, id, point), id == V ? point.at[0] : word(k, 0));
}

static void stage_scalars(rig_kernel *k, const recurrence *r, val first_token, val n_tokens) {
    uint32_t n_values = group_values(&r->tile);
    FOR(k, at, leaf(k, RIG_K_THREAD), mul_n(k, n_tokens, n_values), word(k, k->n_threads)) {
        rig_point point = point_of(k, r, bit_and_n(k, at, n_values - 1),
                                   add(k, first_token, divide_n(k, at, n_values)));
        val scalars[4] = {read_at(k, V, point), word(k, 0), word(k, 0), word(k, 0)};
        if (has_rates(k->recipe))
            scalars[RATE] = read_at(k, A, point);
        if (!k->recipe->has_key_gates) {
            val gate = read_at(k, GATE, point);
            scalars[DECAY] = exponential(
                k, r->kind == RIG_RECURRENCE_MAMBA ? mul(k, gate, scalars[RATE]) : gate);
        }
        store_shared(k, r->scalars, at, make_quad(k, scalars));
    }
}

// An array of sums has a part from each thread, for each of its values, `round` after round.
static void put_part(rig_kernel *k, const recurrence *r, uint32_t array, val round, uint32_t row,
                     val a) {
    val first = mul_n(k, mad_n(k, round, r->tile.rows, word(k, row)), k->n_threads);
    store_shared(k, array, add(k, first, leaf(k, RIG_K_THREAD)), as_word(k, a));
}

static val sum_of_parts(rig_kernel *k, const recurrence *r, uint32_t array, val round, val row,
                        val slice) {
    bool are_apart = is_transposed(k->recipe);
    val first = mad_n(k, mad_n(k, round, r->tile.rows, row), k->n_threads,
                      mul_n(k, slice, are_apart ? 1 : r->tile.lanes));
    val sum = 0;
    for (uint32_t lane = 0; lane < r->tile.lanes; lane++) {
        val at = add_n(k, first, lane * (are_apart ? r->tile.slices : 1));
        val next = as_float(k, load_shared(k, array, at));
        sum = sum ? add(k, sum, next) : next;
    }
    return sum;
}

static val total_of(rig_kernel *k, val floats) {
    val quad = as_quad(k, floats);
    return add(k, add(k, float_part(k, quad, 0), float_part(k, quad, 1)),
               add(k, float_part(k, quad, 2), float_part(k, quad, 3)));
}

// One token. Each of the arrays has an entry for each of the thread's values.
typedef struct step {
    val token; // within the tile
    val scalars[MOST_ROWS], probed[MOST_ROWS];
    val vectors[B + 1][MOST_QUADS]; // those that have been loaded
} step;

static val vector(rig_kernel *k, const recurrence *r, step *s, rig_operand_id id, uint32_t j) {
    if (!s->vectors[id][j]) {
        val at = mad_n(k, s->token, vector_quads(&r->tile), own_quad(k, r, j));
        s->vectors[id][j] = as_floats(k, load_shared(k, r->vectors[id], at));
    }
    return s->vectors[id][j];
}

static val decayed(rig_kernel *k, const recurrence *r, step *s, uint32_t row, uint32_t j) {
    val state = get(k, r->state[row][j]), decays[4];
    if (is_vector(k->recipe, GATE))
        return mul(k, state, vector(k, r, s, GATE, j));
    if (!k->recipe->has_key_gates)
        return mul(k, state, four_of(k, float_part(k, s->scalars[row], DECAY)));
    val rate = float_part(k, s->scalars[row], RATE);
    for (uint32_t i = 0; i < 4; i++)
        decays[i] = exponential(k, mul(k, rate, float_part(k, r->gates[row][j], i)));
    return mul(k, state, make_floats(k, decays));
}

// Finds each state's dot product with k or a. The delta rule's state decays first. Tokens take
// turns at two rounds of the shared array, so that one barrier is enough.
static void probe(rig_kernel *k, const recurrence *r, step *s) {
    bool is_delta = r->kind == RIG_RECURRENCE_DELTA;
    val round = bit_and_n(k, s->token, 1);
    for (uint32_t row = 0; row < r->tile.rows; row++) {
        val sum = 0;
        for (uint32_t j = 0; j < r->tile.depth; j++) {
            if (is_delta)
                set(k, r->state[row][j], decayed(k, r, s, row, j));
            sum = mad(k, get(k, r->state[row][j]), vector(k, r, s, is_delta ? K : A, j), sum);
        }
        s->probed[row] = total_of(k, sum);
        if (shares_probes(k->recipe))
            put_part(k, r, r->probes, round, row, s->probed[row]);
    }
    if (!shares_probes(k->recipe))
        return;
    barrier(k);
    for (uint32_t row = 0; row < r->tile.rows; row++)
        s->probed[row] = sum_of_parts(k, r, r->probes, round, word(k, row), r->slice);
}

// Returns this lane's part of the result.
static val update(rig_kernel *k, const recurrence *r, step *s, uint32_t row) {
    bool is_delta = r->kind == RIG_RECURRENCE_DELTA;
    val written = float_part(k, s->scalars[row], VALUE), sum = 0;
    if (is_delta)
        written = sub(k, written, s->probed[row]);
    if (has_rates(k->recipe))
        written = mul(k, written, float_part(k, s->scalars[row], RATE));
    written = four_of(k, written);
    for (uint32_t j = 0; j < r->tile.depth; j++) {
        val old = get(k, r->state[row][j]), key = vector(k, r, s, K, j);
        val state = mad(k, written, key, is_delta ? old : decayed(k, r, s, row, j));
        if (r->kind == RIG_RECURRENCE_RWKV7)
            state = mad(k, four_of(k, s->probed[row]), vector(k, r, s, B, j), state);
        state = without_spare_keys(k, own_quad(k, r, j), state);
        set(k, r->state[row][j], state);
        if (r->kind == RIG_RECURRENCE_RWKV6)
            state = without_spare_keys(k, own_quad(k, r, j),
                                       mad(k, mul(k, written, key), vector(k, r, s, A, j), old));
        sum = mad(k, state, vector(k, r, s, Q, j), sum);
    }
    return total_of(k, sum);
}

static void take_step(rig_kernel *k, const recurrence *r, val first_token, val token) {
    step s = {.token = token};
    for (uint32_t row = 0; row < r->tile.rows; row++)
        s.scalars[row] = load_shared(k, r->scalars,
                                     mad_n(k, token, group_values(&r->tile), own_value(k, r, row)));
    if (r->kind == RIG_RECURRENCE_DELTA || r->kind == RIG_RECURRENCE_RWKV7)
        probe(k, r, &s);
    for (uint32_t row = 0; row < r->tile.rows; row++)
        put_part(k, r, r->results, token, row, update(k, r, &s, row));
    if (!has_operand(k, NEW_STATE))
        return;
    val snapshot = sub(k, number(k, END_TOKEN), add_n(k, add(k, first_token, token), 1));
    IF(k, less(k, snapshot, length_of(k, NEW_STATE, 2))) {
        for (uint32_t row = 0; row < r->tile.rows; row++)
            store_state(k, r, row, snapshot);
    }
}

static void put_results(rig_kernel *k, const recurrence *r, val first_token, val n_tokens) {
    uint32_t n_values = group_values(&r->tile);
    FOR(k, at, leaf(k, RIG_K_THREAD), mul_n(k, n_tokens, n_values), word(k, k->n_threads)) {
        val token = divide_n(k, at, n_values), value = bit_and_n(k, at, n_values - 1);
        IF(k, is_real(k, r, value)) {
            val sum = sum_of_parts(k, r, r->results, token, divide_n(k, value, r->tile.slices),
                                   bit_and_n(k, value, r->tile.slices - 1));
            rig_epilogue(k, point_of(k, r, value, add(k, first_token, token)),
                         mul(k, sum, float_number(k, SCALE)));
        }
    }
}

static size_t shared_size(const rig_recipe *recipe) {
    const rig_matmul_tile *tile = &recipe->tile;
    size_t n_quads = group_values(tile), n_parts = (size_t)recipe->n_threads * tile->rows;
    for (rig_operand_id id = Q; id <= B; id++)
        n_quads += is_vector(recipe, id) ? vector_quads(tile) : 0;
    return tile->tokens * (16 * n_quads + 4 * n_parts) + (shares_probes(recipe) ? 8 * n_parts : 0);
}

// Neighbouring threads hold what is side by side in the state.
static void begin_recurrence(rig_kernel *k, recurrence *r) {
    const rig_matmul_tile *tile = &k->recipe->tile;
    *r = (recurrence){.kind = k->recipe->kind, .tile = *tile};
    for (rig_operand_id id = Q; id <= B; id++)
        if (is_vector(k->recipe, id))
            r->vectors[id] = rig_kernel_share(k, RIG_K_QUAD, tile->tokens * vector_quads(tile));
    r->scalars = rig_kernel_share(k, RIG_K_QUAD, tile->tokens * group_values(tile));
    r->results = rig_kernel_share(k, RIG_K_WORD, tile->tokens * tile->rows * k->n_threads);
    if (shares_probes(k->recipe))
        r->probes = rig_kernel_share(k, RIG_K_WORD, 2 * tile->rows * k->n_threads);

    bool by_value = is_transposed(k->recipe);
    uint32_t n_neighbours = by_value ? tile->slices : tile->lanes;
    val minor = bit_and_n(k, leaf(k, RIG_K_THREAD), n_neighbours - 1);
    val major = divide_n(k, leaf(k, RIG_K_THREAD), n_neighbours);
    r->lane = by_value ? major : minor;
    r->slice = by_value ? minor : major;
    rig_point group = rig_group_point(k);
    r->first_value = mul_n(k, group.at[0], group_values(tile));
    r->key_group = group.at[1];
    r->sequence = group.at[2];
}

static void write_recurrence(rig_kernel *k) {
    recurrence r;
    begin_recurrence(k, &r);
    for (uint32_t row = 0; row < r.tile.rows; row++)
        load_state(k, &r, row);
    FOR(k, first, number(k, FIRST_TOKEN), number(k, END_TOKEN), word(k, r.tile.tokens)) {
        val n_tokens = least_n(k, sub(k, number(k, END_TOKEN), first), r.tile.tokens);
        stage_vectors(k, &r, first, n_tokens);
        stage_scalars(k, &r, first, n_tokens);
        barrier(k);
        EACH(k, token, n_tokens) {
            take_step(k, &r, first, token);
        }
        barrier(k);
        put_results(k, &r, first, n_tokens);
    }
}

const rig_schedule rig_recurrence_schedule = {"recurrence", write_recurrence};

// ---- Lowering ---------------------------------------------------------------------------------

// Mamba's heads are grouped, so the values of all that share their keys can be taken as one head's.
static int64_t key_group_count(const rig_node *node) {
    return node->src[node->params.recurrence.kind == RIG_RECURRENCE_MAMBA ? K : V]->shape[1];
}

// Only the tile's tokens depend on the batch, so prompts of every size share a kernel.
static rig_matmul_tile best_tile(const rig_lowering *lowering, const rig_recipe *recipe,
                                 uint32_t lanes, int64_t n_values) {
    const rig_gpu_tuning *tuning = rig_tuning_of(lowering->limits);
    const int64_t *shape = lowering->node->result->shape;
    bool holds_gates = recipe->kind == RIG_RECURRENCE_MAMBA && recipe->has_key_gates;
    bool has_spare_threads = shape[0] * shape[1] * lanes >= 2 * (int64_t)tuning->busy_threads;
    int64_t rows = has_spare_threads && !holds_gates ? rig_min(tuning->tile_rows, MOST_ROWS) : 1;
    return (rig_matmul_tile){.lanes = lanes,
                             .slices = rig_min(recipe->n_threads / lanes,
                                               rig_power_above(rig_divide_up(n_values, rows))),
                             .rows = rows,
                             .tokens = shape[2] > 1 ? TILE_TOKENS : 1,
                             .depth = rig_divide_up(recipe->head_size, 4 * (int64_t)lanes)};
}

// Small groups with little shared memory let the device hold many, which hides their barriers.
static rig_status choose_tile(const rig_lowering *lowering, int64_t n_values, rig_recipe *recipe) {
    enum { MOST_SHARED = 16 << 10 };
    const rig_gpu_limits *limits = lowering->limits;
    uint32_t lanes = rig_power_above(rig_divide_up(recipe->head_size, MOST_KEYS));
    if (recipe->is_frugal && recipe->head_size > 8 && 4 * lanes <= recipe->n_threads)
        lanes *= 2;
    if (lanes <= recipe->n_threads) {
        recipe->tile = lowering->tested ? lowering->tested->tile
                                        : best_tile(lowering, recipe, lanes, n_values);
        recipe->n_threads = lanes * recipe->tile.slices;
        recipe->is_ragged = recipe->head_size != 4 * vector_quads(&recipe->tile);
        while (recipe->tile.tokens > 1 && shared_size(recipe) > MOST_SHARED)
            recipe->tile.tokens /= 2;
        if (shared_size(recipe) <= limits->shared_size)
            return RIG_OK;
    }
    return rig_fail(
        lowering->why, RIG_UNSUPPORTED,
        "heads of %u keys do not fit a group of %u threads with %u bytes of shared memory",
        recipe->head_size, recipe->n_threads, limits->shared_size);
}

static void draft_state(rig_draft *draft, rig_operand_id id, const rig_operand *state) {
    if (!state)
        return;
    rig_draft_operand(draft, id, state);
    draft->operands[id].is_written = id == NEW_STATE;
    if (!is_transposed(&draft->recipe) && draft->recipe.head_size % 4 == 0)
        rig_draft_wide_loads(draft, id);
}

// Takes the state through some of the tokens. With no `from`, it is updated in place.
static rig_status launch_stretch(rig_lowering *lowering, int64_t first, int64_t end,
                                 const rig_operand *from, const rig_operand *to) {
    const rig_node *node = lowering->node;
    const int64_t *shape = node->result->shape;
    int64_t n_key_groups = key_group_count(node), n_values = shape[0] * shape[1] / n_key_groups;
    rig_draft draft;
    rig_begin_draft(lowering, &draft, &rig_recurrence_schedule,
                    rig_min(rig_tuning_of(lowering->limits)->group_threads, 128));
    rig_recipe *recipe = &draft.recipe;
    recipe->kind = node->params.recurrence.kind;
    recipe->head_size = (uint32_t)node->src[K]->shape[0];
    recipe->has_key_gates = !has_rates(recipe) || node->src[GATE]->shape[0] > 1;
    for (rig_operand_id id = Q; id <= B; id++) {
        rig_draft_tensor(&draft, id, id == STATE ? NULL : node->src[id]);
        if (is_vector(recipe, id) || (id == GATE && recipe->has_key_gates))
            rig_draft_wide_loads(&draft, id);
    }
    draft_state(&draft, STATE, from);
    draft_state(&draft, NEW_STATE, to);
    RIG_TRY(choose_tile(lowering, n_values, recipe));
    rig_draft_epilogue(lowering, &draft);

    draft.numbers[SCALE] = rig_float_bits(node->params.recurrence.scale);
    draft.numbers[N_VALUES] = (uint32_t)n_values;
    draft.numbers[FIRST_TOKEN] = (uint32_t)first;
    draft.numbers[END_TOKEN] = (uint32_t)end;
    double n_tokens = (double)(end - first), part = n_tokens / (double)shape[2];
    double state_size = (double)node->src[STATE]->shape[0] * (double)shape[3];
    draft.operations = part * draft.operations + 8 * n_tokens * state_size;
    draft.bytes = part * draft.bytes + 4 * state_size * (double)(1 + (to ? to->shape[2] : 0));
    draft.loop_steps = n_tokens * (1 + MOST_QUADS + 2 * MOST_ROWS + 5.0 / recipe->tile.tokens);
    int64_t n_groups = rig_divide_up(n_values, group_values(&recipe->tile));
    return rig_launch_groups(lowering, &draft, (int64_t[]){n_groups, n_key_groups, shape[3], 1});
}

// A launch can be cut between its groups but not within one. So for the sake of watchdogs and
// limits on loops, a very long prompt takes several, of which the last writes all the snapshots.
rig_status rig_lower_recurrence(rig_lowering *lowering) {
    const rig_node *node = lowering->node;
    const rig_tensor *new_state = node->extra_dst[0];
    rig_tensor old_state = *node->src[STATE];
    old_state.shape[2] = 1;
    rig_operand from = rig_operand_of(&old_state),
                to = new_state ? rig_operand_of(new_state) : from;
    int64_t n_tokens = node->result->shape[2];
    int64_t last = rig_max(n_tokens - rig_max(STRETCH, to.shape[2]), 0);
    rig_operand carried = last > 0 ? rig_temporary(lowering, old_state.shape) : from;
    for (int64_t first = 0; first < last; first += STRETCH)
        RIG_TRY(launch_stretch(lowering, first, rig_min(first + STRETCH, last),
                               first > 0 ? NULL : &from, &carried));
    bool is_in_place = last == 0 && new_state && rig_updates_in_place(node, 1);
    return launch_stretch(lowering, last, n_tokens, is_in_place ? NULL : &carried,
                          new_state ? &to : NULL);
}
