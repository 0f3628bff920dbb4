// Norms and reductions. A hart takes a row in several passes. One that fits in its buffer is
// fetched once, and a longer one again in each pass.
#include "drivers/et/kernels/folds.h"

enum { X, TOTAL, MEAN, FACTOR, T };

typedef struct row {
    const et_operand *x;
    uint64_t address;
    float *buffer;
    // The part that is at hand.
    const float *values;
    uint64_t column, count;
} row;

INLINE row row_at(hart *self, const place *at) {
    const et_operand *x = &self->command->src[0];
    return (row){.x = x, .address = address_of(x, at), .buffer = self->own->rows[0]};
}

INLINE void let_go(const row *r) {
    if (r->count > 0)
        give_back(r->x, r->values, r->count, r->buffer);
}

static void fetch_span(row *r, uint64_t column) {
    let_go(r);
    r->column = column;
    r->count = span_at(r->x, column);
    r->values = borrow(r->x, r->address + column * r->x->stride[0], r->count, r->buffer);
}

INLINE void move_to(row *r, uint64_t column) {
    if (r->count == 0 || r->column != column)
        fetch_span(r, column);
}

// Starts a pass over a span, from the total of those before it.
INLINE void resume(fold kind, uint32_t total) {
    v_set_bits(TOTAL, kind == FOLD_SUM ? 0 : total);
    in_lanes(1);
    v_set_bits(TOTAL, total);
    everywhere();
}

INLINE uint32_t fold_row(row *r, fold kind) {
    uint32_t neutral = kind == FOLD_SUM ? 0 : MINUS_INFINITY, total = neutral;
    for (uint64_t column = 0; column < r->x->shape[0]; column += ET_SPAN) {
        move_to(r, column);
        pad(r->buffer, r->count, neutral);
        resume(kind, total);
        const float *values = r->values;
        FOR_EACH_OFFSET(at, r->count) {
            v_load(X, values + at);
            fold_into(kind, TOTAL, X);
        }
        total = fold_lanes(kind, TOTAL, T);
    }
    return total;
}

INLINE uint32_t product(uint32_t a, uint32_t b) {
    v_set_bits(X, a);
    v_set_bits(T, b);
    v_mul(X, X, T);
    return v_lane(X, 0);
}

INLINE uint32_t sum_of_squares(row *r, uint32_t mean) {
    uint32_t total = 0;
    for (uint64_t column = 0; column < r->x->shape[0]; column += ET_SPAN) {
        move_to(r, column);
        pad(r->buffer, r->count, mean);
        resume(FOLD_SUM, total);
        v_set_bits(MEAN, mean);
        const float *values = r->values;
        FOR_EACH_OFFSET(at, r->count) {
            v_load(X, values + at);
            v_sub(X, X, MEAN);
            v_mul_add(TOTAL, X, X, TOTAL);
        }
        total = fold_lanes(FOLD_SUM, TOTAL, T);
    }
    return total;
}

INLINE uint32_t norm_factor(const et_params *params, uint32_t squares) {
    bool is_l2 = params->row.kind == RIG_NORM_L2;
    v_set_bits(X, is_l2 ? squares : product(squares, params->row.share));
    v_set_bits(FACTOR, params->row.eps);
    if (!is_l2)
        v_add(X, X, FACTOR);
    v_log2(X, X);
    v_set(T, 0.5F);
    v_mul(X, X, T);
    v_exp2(X, X);
    if (is_l2)
        v_max(X, X, FACTOR);
    v_reciprocal(X, X);
    return v_lane(X, 0);
}

void run_norm(hart *self, range rows) {
    const et_params *params = &self->command->params;
    for (uint64_t number = rows.first; number < rows.end; number++) {
        place at = row_numbered(self->command, number);
        row r = row_at(self, &at);
        uint32_t mean = 0;
        if (params->row.kind == RIG_NORM_LAYER)
            mean = product(fold_row(&r, FOLD_SUM), params->row.share);
        uint32_t factor = norm_factor(params, sum_of_squares(&r, mean));
        for (; at.column < r.x->shape[0]; at.column += ET_SPAN) {
            move_to(&r, at.column);
            float *out = room_for_result(self->command, &at, r.count, r.buffer);
            v_set_bits(MEAN, mean);
            v_set_bits(FACTOR, factor);
            const float *values = r.values;
            FOR_EACH_OFFSET(i, r.count) {
                v_load(X, values + i);
                v_sub(X, X, MEAN);
                v_mul(X, X, FACTOR);
                v_store(X, out + i);
            }
            finish(self, &at, out, r.count);
        }
        let_go(&r);
    }
}

void run_reduce(hart *self, range rows) {
    const et_params *params = &self->command->params;
    for (uint64_t number = rows.first; number < rows.end; number++) {
        place at = row_numbered(self->command, number);
        row r = row_at(self, &at);
        uint32_t total =
            params->row.kind == RIG_REDUCE_MAX ? fold_row(&r, FOLD_MAX) : fold_row(&r, FOLD_SUM);
        let_go(&r);
        if (params->row.kind == RIG_REDUCE_MEAN)
            total = product(total, params->row.share);
        fill(r.buffer, 1, total);
        finish_tile(self, &at, r.buffer, 1);
    }
}
