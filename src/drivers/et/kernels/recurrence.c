// The gated delta rule, Mamba and RWKV. A task takes the state of one value of one head through all
// the tokens, a key to a lane. No task needs another, so a layer spreads over the whole chip.
//
// The first 128 keys stay in registers from token to token, and any others in the hart's buffer.
#include "drivers/et/kernels/folds.h"
#include "drivers/et/kernels/states.h"

enum { HELD, S = 16, K, X, TOTAL, GATE, RATE, WRITTEN, PROBED, SCALE };
enum { HELD_AT_ONCE = 4 * LANES, MOST_HELD = (S - HELD) * LANES };

// The operands that have a row for each token.
enum { QUERY, KEY, VALUE, DECAY, A, B, N_ROWS };

typedef struct token {
    const float *row[N_ROWS];
} token;

// Both are constants once everything is inlined.
typedef struct form {
    et_recurrence_kind kind;
    bool has_gate_for_each_key;
} form;

typedef enum pass { LOAD, PROBE, UPDATE, SAVE } pass;

INLINE const et_operand *operand_of(const et_command *command, int row) {
    return row < DECAY ? &command->src[row] : &et_more_operands(command)[1 + row - DECAY];
}

// ---- One token --------------------------------------------------------------------------------

INLINE void raise_gate(form f) {
    if (f.kind > ET_MAMBA)
        return;
    v_mul(GATE, GATE, RATE);
    v_exp2(GATE, GATE);
}

INLINE void decay(form f, vreg s, const token *t, uint64_t at) {
    if (f.has_gate_for_each_key) {
        v_load(GATE, t->row[DECAY] + at);
        raise_gate(f);
    }
    v_mul(s, s, GATE);
}

INLINE void add_product(vreg total, vreg factor, const float *other) {
    v_load(X, other);
    v_mul_add(total, factor, X, total);
}

INLINE void probe(form f, vreg s, const token *t, uint64_t at) {
    if (f.kind == ET_DELTA)
        decay(f, s, t, at);
    add_product(TOTAL, s, t->row[f.kind == ET_DELTA ? KEY : A] + at);
}

INLINE void update(form f, vreg s, const token *t, uint64_t at) {
    v_load(K, t->row[KEY] + at);
    if (f.kind == ET_RWKV6) {
        v_mul(PROBED, K, WRITTEN);
        v_load(X, t->row[A] + at);
        v_mul_add(PROBED, PROBED, X, s);
        add_product(TOTAL, PROBED, t->row[QUERY] + at);
    }
    if (f.kind != ET_DELTA)
        decay(f, s, t, at);
    v_mul_add(s, K, WRITTEN, s);
    if (f.kind == ET_RWKV7)
        add_product(s, PROBED, t->row[B] + at);
    if (f.kind != ET_RWKV6)
        add_product(TOTAL, s, t->row[QUERY] + at);
}

INLINE void over_keys(form f, pass p, const token *t, float *state, uint64_t n_keys) {
    uint64_t n_held = smaller(n_keys / HELD_AT_ONCE * HELD_AT_ONCE, MOST_HELD);
    UNROLLED for (uint64_t at = 0; at < MOST_HELD; at += LANES) {
        if (at % HELD_AT_ONCE == 0 && at == n_held)
            break;
        if (p == LOAD)
            v_load(HELD + at / LANES, state + at);
        else if (p == SAVE)
            v_store(HELD + at / LANES, state + at);
        else if (p == PROBE)
            probe(f, HELD + at / LANES, t, at);
        else
            update(f, HELD + at / LANES, t, at);
    }
    if (p == LOAD || p == SAVE || n_held == n_keys)
        return;
    for (uint64_t at = n_held; at < n_keys; at += LANES) {
        if (n_keys - at < LANES)
            in_lanes((1 << (n_keys - at)) - 1);
        v_load(S, state + at);
        if (p == PROBE)
            probe(f, S, t, at);
        else
            update(f, S, t, at);
        v_store(S, state + at);
    }
    everywhere();
}

// Gives the bits of the result.
INLINE uint32_t take_token(form f, const token *t, float *state, uint64_t n_keys) {
    v_broadcast(WRITTEN, t->row[VALUE]);
    if (f.kind <= ET_MAMBA)
        v_set(RATE, LOG2_E);
    if (f.kind == ET_MAMBA) {
        v_broadcast(X, t->row[A]);
        v_mul(RATE, RATE, X);
        v_mul(WRITTEN, WRITTEN, X);
    }
    if (!f.has_gate_for_each_key) {
        v_broadcast(GATE, t->row[DECAY]);
        raise_gate(f);
    }
    if (f.kind == ET_DELTA || f.kind == ET_RWKV7) {
        v_zero(TOTAL);
        over_keys(f, PROBE, t, state, n_keys);
        v_set_bits(PROBED, fold_lanes(FOLD_SUM, TOTAL, X));
    }
    if (f.kind == ET_DELTA) {
        v_broadcast(X, t->row[A]);
        v_sub(WRITTEN, WRITTEN, PROBED);
        v_mul(WRITTEN, WRITTEN, X);
    }
    v_zero(TOTAL);
    over_keys(f, UPDATE, t, state, n_keys);
    v_mul(TOTAL, TOTAL, SCALE);
    return fold_lanes(FOLD_SUM, TOTAL, X);
}

// ---- A run of tokens --------------------------------------------------------------------------

INLINE void take_tokens_as(form f, hart *self, const token *head, const place *at, uint64_t count) {
    const et_command *command = self->command;
    float *state = self->own->rows[0];
    uint32_t *results = (uint32_t *)self->own->rows[1];
    uint64_t n_keys = command->src[KEY].shape[0];
    int64_t steps[N_ROWS];
    token t;
    UNROLLED for (int row = 0; row < N_ROWS; row++) {
        steps[row] = operand_of(command, row)->stride[2] / (int64_t)sizeof(float);
        t.row[row] = head->row[row] + at->column * steps[row] + (row == VALUE ? at->i : 0);
    }
    v_set_bits(SCALE, command->params.recurrence.scale);
    over_keys(f, LOAD, &t, state, n_keys);
    for (uint64_t i = 0; i < count; i++) {
        results[i] = take_token(f, &t, state, n_keys);
        UNROLLED for (int row = 0; row < N_ROWS; row++) {
            t.row[row] += steps[row];
        }
    }
    over_keys(f, SAVE, &t, state, n_keys);
}

static void take_tokens(hart *self, const token *head, const place *at, uint64_t count) {
    et_recurrence_kind kind = self->command->params.recurrence.kind;
    bool has_one_gate = operand_of(self->command, DECAY)->shape[0] == 1;
    if (kind == ET_DELTA && has_one_gate)
        take_tokens_as((form){ET_DELTA, false}, self, head, at, count);
    else if (kind == ET_DELTA)
        take_tokens_as((form){ET_DELTA, true}, self, head, at, count);
    else if (kind == ET_MAMBA && has_one_gate)
        take_tokens_as((form){ET_MAMBA, false}, self, head, at, count);
    else if (kind == ET_MAMBA)
        take_tokens_as((form){ET_MAMBA, true}, self, head, at, count);
    else if (kind == ET_RWKV7)
        take_tokens_as((form){ET_RWKV7, true}, self, head, at, count);
    else if (kind == ET_GLA)
        take_tokens_as((form){ET_GLA, true}, self, head, at, count);
    else
        take_tokens_as((form){ET_RWKV6, true}, self, head, at, count);
}

// ---- Tasks ------------------------------------------------------------------------------------

// The tokens that are each followed by a snapshot are taken one at a time.
static void run_value(hart *self, const token *head, place at) {
    const et_command *command = self->command;
    const et_operand *new_state = et_more_operands(command), *old = operand_of(command, N_ROWS);
    uint64_t n_tokens = command->shape[0], n_snapshots = new_state->shape[2];
    uint64_t first_snapshot = n_tokens - (n_snapshots > 0 ? n_snapshots - 1 : 0);
    uint64_t offset = at.i * old->stride[1] + at.j * old->stride[2];
    load_floats(old, address_of(old, &at), old->shape[0], self->own->rows[0]);
    while (at.column < n_tokens) {
        uint64_t count =
            at.column < first_snapshot ? smaller(first_snapshot - at.column, command->tile) : 1;
        take_tokens(self, head, &at, count);
        finish_tile(self, &at, self->own->rows[1], count);
        at.column += count;
        if (n_tokens - at.column < n_snapshots)
            store_state(row_address(new_state, at.k, n_tokens - at.column, 0) + offset,
                        old->stride[0], self->own->rows[0], old->shape[0]);
    }
}

static void evict_tokens(const et_operand *x, const float *first) {
    if (x->caching != ET_EVICTED || !first)
        return;
    fence();
    uint64_t row = (uint64_t)first, size = x->shape[0] * sizeof(float);
    for (uint64_t left = x->shape[2]; left > 0; left--, row += x->stride[2])
        for_lines(CSR_EVICT, VIA_L3, row, row + size);
}

// Points `head` at the first token of the head that `at` is in, or with NULL at nothing.
static void turn_to(const et_command *command, const place *at, token *head) {
    for (int row = 0; row < N_ROWS; row++) {
        const et_operand *x = operand_of(command, row);
        const float *first = NULL;
        if (at && x->address) {
            uint64_t i =
                row <= KEY ? at->j / command->params.recurrence.group % x->shape[1] : at->j;
            first = (const float *)row_address(x, i, 0, at->k);
        }
        if (first != head->row[row])
            evict_tokens(x, head->row[row]);
        head->row[row] = first;
    }
}

void run_recurrence(hart *self, range values) {
    token head = {0};
    for (uint64_t number = values.first; number < values.end; number++) {
        place at = row_numbered(self->command, number);
        if (number == values.first || at.i == 0)
            turn_to(self->command, &at, &head);
        run_value(self, &head, at);
    }
    turn_to(self->command, NULL, &head);
}
