// Norms and reductions. A hart takes a row in several passes. One that fits in its buffer is
// fetched once, and a longer one again in each pass.
#include "drivers/et/kernels/folds.h"

enum { X, TOTAL, MEAN, FACTOR, T, U, ERROR };

typedef struct row {
    const et_operand *x;
    uint64_t address;
    float *buffer;
    uint32_t gain; // multiplies every element, unless it is 0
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
    if (r->gain == 0)
        return;
    v_set_bits(FACTOR, r->gain);
    FOR_EACH_OFFSET(at, r->count) {
        v_load(X, r->values + at);
        v_mul(X, X, FACTOR);
        v_store(X, r->buffer + at);
    }
    let_go(r);
    r->values = r->buffer;
}

INLINE void set_gain(row *r, uint32_t gain) {
    let_go(r);
    r->count = 0;
    r->gain = gain;
}

INLINE void move_to(row *r, uint64_t column) {
    if (r->count == 0 || r->column != column)
        fetch_span(r, column);
}

// Folds a span's lanes together, and then into the total of the spans before it.
INLINE uint32_t end_span(fold kind, uint32_t total) {
    fold_lanes(kind, TOTAL, T);
    v_set_bits(T, total);
    fold_into(kind, TOTAL, T);
    return v_lane(TOTAL, 0);
}

INLINE uint32_t fold_row(row *r, fold kind) {
    uint32_t neutral = kind == FOLD_SUM ? 0 : MINUS_INFINITY, total = neutral;
    for (uint64_t column = 0; column < r->x->shape[0]; column += ET_SPAN) {
        move_to(r, column);
        pad(r->buffer, r->count, neutral);
        v_set_bits(TOTAL, neutral);
        const float *values = r->values;
        FOR_EACH_OFFSET(at, r->count) {
            v_load(X, values + at);
            fold_into(kind, TOTAL, X);
        }
        total = end_span(kind, total);
    }
    return total;
}

INLINE uint32_t product(uint32_t a, uint32_t b) {
    v_set_bits(X, a);
    v_set_bits(T, b);
    v_mul(X, X, T);
    return v_lane(X, 0);
}

INLINE uint32_t sum(uint32_t a, uint32_t b) {
    v_set_bits(X, a);
    v_set_bits(T, b);
    v_add(X, X, T);
    return v_lane(X, 0);
}

INLINE bool is_finite(uint32_t a) {
    return (a & INT32_MAX) < PLUS_INFINITY;
}

// Adds X to TOTAL by Knuth's two-sum, and the rounding error to ERROR unless it is a NaN.
INLINE void add_compensated(void) {
    v_add(T, TOTAL, X);
    v_sub(U, T, TOTAL);
    v_sub(X, X, U);
    v_sub(U, T, U);
    v_sub(U, TOTAL, U);
    v_add(X, X, U);
    v_move(TOTAL, T);
    where_equal(X, X);
    v_add(ERROR, ERROR, X);
    everywhere();
}

// The sum of the elements less `centre`, to about 48 bits, so that terms may cancel.
static uint32_t compensated_sum(row *r, uint32_t centre) {
    uint32_t total = 0, error = 0, parts[2 * LANES];
    for (uint64_t column = 0; column < r->x->shape[0]; column += ET_SPAN) {
        move_to(r, column);
        pad(r->buffer, r->count, centre);
        v_zero(TOTAL);
        v_zero(ERROR);
        v_set_bits(MEAN, centre);
        FOR_EACH_OFFSET(at, r->count) {
            v_load(X, r->values + at);
            v_sub(X, X, MEAN);
            add_compensated();
        }
        UNROLLED for (int lane = 0; lane < LANES; lane++) {
            parts[lane] = v_lane(TOTAL, lane);
            parts[LANES + lane] = v_lane(ERROR, lane);
        }
        v_set_bits(TOTAL, total);
        v_set_bits(ERROR, error);
        for (int i = 0; i < 2 * LANES; i++) {
            v_set_bits(X, parts[i]);
            add_compensated();
        }
        v_move(X, ERROR);
        v_zero(ERROR);
        add_compensated();
        total = v_lane(TOTAL, 0);
        error = v_lane(ERROR, 0);
    }
    return total;
}

INLINE uint32_t sum_of_squares(row *r, uint32_t mean) {
    uint32_t total = 0;
    for (uint64_t column = 0; column < r->x->shape[0]; column += ET_SPAN) {
        move_to(r, column);
        pad(r->buffer, r->count, mean);
        v_zero(TOTAL);
        v_set_bits(MEAN, mean);
        const float *values = r->values;
        FOR_EACH_OFFSET(at, r->count) {
            v_load(X, values + at);
            v_sub(X, X, MEAN);
            v_mul_add(TOTAL, X, X, TOTAL);
        }
        total = end_span(FOLD_SUM, total);
    }
    return total;
}

// The mean of the squares, or for an L2 norm their sum.
INLINE uint32_t spread_of(row *r, const et_params *params, uint32_t mean) {
    uint32_t squares = sum_of_squares(r, mean);
    return params->row.kind == RIG_NORM_L2 ? squares : product(squares, params->row.share);
}

INLINE uint32_t norm_factor(const et_params *params, uint32_t spread, uint32_t eps) {
    bool is_l2 = params->row.kind == RIG_NORM_L2;
    v_set_bits(X, spread);
    v_set_bits(FACTOR, eps);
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

#define SMALLEST_SPREAD 0x1p-80F

// False if the squares overflow or vanish, or the row is so nearly constant that the rounding of
// its mean would show. That is taken to be so where the spread is under 2^-10 of the mean's square.
INLINE bool is_ordinary(uint32_t mean, uint32_t spread) {
    return spread >= bits_of(SMALLEST_SPREAD) && spread < PLUS_INFINITY &&
           2 * (mean >> 23 & 255) <= (spread >> 23) + 127 + 10;
}

typedef struct moments {
    uint32_t mean, spread;
} moments;

// The second pass corrects the first's rounding, so that a constant row becomes exactly zero.
static moments exact_moments(row *r, const et_params *params) {
    uint32_t mean = 0;
    for (int pass = 0; pass < 2 && params->row.kind == RIG_NORM_LAYER; pass++)
        mean = sum(mean, product(compensated_sum(r, mean), params->row.share));
    return (moments){mean, spread_of(r, params, mean)};
}

// For a row that is not ordinary. It may give the row a gain, which *eps is then scaled to match.
static moments measure_again(row *r, const et_params *params, uint32_t *eps) {
    bool is_l2 = params->row.kind == RIG_NORM_L2;
    moments m = exact_moments(r, params);
    if (is_l2 && m.spread > PLUS_INFINITY) // as on a host, a NaN gives way to the epsilon
        return m;
    if (is_finite(m.spread) && sum(m.spread, is_l2 ? 0 : *eps) >= bits_of(SMALLEST_SPREAD))
        return m;
    set_gain(r, is_finite(m.spread) ? bits_of(0x1p80F) : bits_of(0x1p-80F));
    uint32_t scaled = product(product(*eps, r->gain), is_l2 ? bits_of(1) : r->gain);
    *eps = scaled == 0 && *eps != 0 ? bits_of(__FLT_MIN__) : scaled;
    return exact_moments(r, params);
}

void run_norm(hart *self, range rows) {
    const et_params *params = &self->command->params;
    for (uint64_t number = rows.first; number < rows.end; number++) {
        place at = row_numbered(self->command, number);
        row r = row_at(self, &at);
        moments m = {0};
        if (params->row.kind == RIG_NORM_LAYER)
            m.mean = product(fold_row(&r, FOLD_SUM), params->row.share);
        m.spread = spread_of(&r, params, m.mean);
        uint32_t eps = params->row.eps;
        if (!is_ordinary(m.mean, m.spread))
            m = measure_again(&r, params, &eps);
        uint32_t factor = norm_factor(params, m.spread, eps);
        for (; at.column < r.x->shape[0]; at.column += ET_SPAN) {
            move_to(&r, at.column);
            float *out = room_for_result(self->command, &at, r.count, r.buffer);
            v_set_bits(MEAN, m.mean);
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

// A sum that overflows on the way is added up again, scaled down.
INLINE uint32_t total_of(row *r, uint32_t factor) {
    uint32_t total = compensated_sum(r, 0);
    if (is_finite(total))
        return product(total, factor);
    set_gain(r, bits_of(0x1p-32F));
    return product(product(compensated_sum(r, 0), factor), bits_of(0x1p32F));
}

void run_reduce(hart *self, range rows) {
    const et_params *params = &self->command->params;
    for (uint64_t number = rows.first; number < rows.end; number++) {
        place at = row_numbered(self->command, number);
        row r = row_at(self, &at);
        uint32_t factor = params->row.kind == RIG_REDUCE_MEAN ? params->row.share : bits_of(1);
        uint32_t total =
            params->row.kind == RIG_REDUCE_MAX ? fold_row(&r, FOLD_MAX) : total_of(&r, factor);
        let_go(&r);
        fill(r.buffer, 1, total);
        finish_tile(self, &at, r.buffer, 1);
    }
}
