// Softmax, in three passes over a row: the largest score, the sum, and the result. A row that fits
// in the hart's buffer stays there, and a longer one is worked out again in each pass.
#include "drivers/et/kernels/folds.h"

enum { X, BIAS, TOTAL, FACTOR, LARGEST, HIDDEN, T };

static void scale(float *out, const float *values, uint64_t count, uint32_t factor) {
    v_set_bits(FACTOR, factor);
    FOR_EACH_OFFSET(at, count) {
        v_load(X, values + at);
        v_mul(X, X, FACTOR);
        v_store(X, out + at);
    }
}

static void add_mask(hart *self, const place *at, float *scores, uint64_t count) {
    const et_command *command = self->command;
    const et_operand *mask = &command->src[1];
    float *buffer = self->own->rows[1];
    const float *biases =
        borrow(mask, repeated_row_address(mask, at) + at->column * mask->stride[0], count, buffer);
    v_set_bits(FACTOR, command->table_at ? table_of(command)[at->j] : bits_of(1));
    v_set_bits(HIDDEN, MINUS_INFINITY);
    FOR_EACH_OFFSET(i, count) {
        v_load(X, scores + i);
        v_load(BIAS, biases + i);
        v_mul_add(X, BIAS, FACTOR, X);
        where_equal(BIAS, HIDDEN); // a hidden key may hold anything
        v_move(X, HIDDEN);
        everywhere();
        v_store(X, scores + i);
    }
    give_back(mask, biases, count, buffer);
}

static void load_scores(hart *self, const place *at, float *scores, uint64_t count) {
    const et_command *command = self->command;
    const et_operand *x = &command->src[0];
    const float *values = borrow(x, address_of(x, at), count, scores);
    scale(scores, values, count, command->params.score.scale);
    give_back(x, values, count, scores);
    if (command->params.score.softcap) {
        apply_unary(RIG_FN_TANH, scores, count, scores);
        scale(scores, scores, count, command->params.score.softcap);
    }
    if (command->src[1].address)
        add_mask(self, at, scores, count);
    pad(scores, count, MINUS_INFINITY);
}

INLINE uint32_t raise_largest(const float *scores, uint64_t count, uint32_t largest) {
    v_set_bits(TOTAL, largest);
    FOR_EACH_OFFSET(at, count) {
        v_load(X, scores + at);
        v_max(TOTAL, TOTAL, X);
    }
    return fold_lanes(FOLD_MAX, TOTAL, T);
}

// Replaces each score by its weight, and gives their sum plus `sum`.
static uint32_t weigh(float *scores, uint64_t count, uint32_t largest, uint32_t sum) {
    v_set_bits(LARGEST, largest);
    v_set(FACTOR, LOG2_E);
    v_zero(TOTAL);
    FOR_EACH_OFFSET(at, count) {
        v_load(X, scores + at);
        v_sub(X, X, LARGEST);
        v_mul(X, X, FACTOR);
        v_exp2(X, X);
        v_add(TOTAL, TOTAL, X);
        v_store(X, scores + at);
    }
    fold_lanes(FOLD_SUM, TOTAL, T);
    v_set_bits(T, sum);
    v_add(TOTAL, TOTAL, T);
    return v_lane(TOTAL, 0);
}

// A sink is one more score, which is in the sum but not in the result.
INLINE uint32_t sink_of(hart *self, const place *at) {
    const et_operand *sinks = &self->command->src[2];
    return sinks->address ? load_index(sinks, sinks->address + at->j * sinks->stride[0])
                          : MINUS_INFINITY;
}

INLINE uint32_t weight_of(uint32_t score, uint32_t largest) {
    v_set_bits(X, score);
    v_set_bits(T, largest);
    v_sub(X, X, T);
    v_set(T, LOG2_E);
    v_mul(X, X, T);
    v_exp2(X, X);
    return v_lane(X, 0);
}

// A row that is all hidden has a sum of zero, and gives zeros.
INLINE uint32_t reciprocal_or_zero(uint32_t sum) {
    v_set_bits(X, sum);
    v_reciprocal(X, X);
    return sum ? v_lane(X, 0) : 0;
}

INLINE void softmax_row(hart *self, place at) {
    const et_operand *x = &self->command->src[0];
    float *scores = self->own->rows[0];
    bool is_long = x->shape[0] > ET_SPAN;

    uint32_t sink = sink_of(self, &at), largest = sink;
    for (at.column = 0; at.column < x->shape[0]; at.column += ET_SPAN) {
        load_scores(self, &at, scores, span_at(x, at.column));
        largest = raise_largest(scores, span_at(x, at.column), largest);
    }
    if (largest == MINUS_INFINITY)
        largest = 0;

    uint32_t sum = weight_of(sink, largest);
    for (at.column = 0; at.column < x->shape[0]; at.column += ET_SPAN) {
        if (is_long)
            load_scores(self, &at, scores, span_at(x, at.column));
        sum = weigh(scores, span_at(x, at.column), largest, sum);
    }

    uint32_t factor = reciprocal_or_zero(sum);
    for (at.column = 0; at.column < x->shape[0]; at.column += ET_SPAN) {
        uint64_t count = span_at(x, at.column);
        if (is_long) {
            load_scores(self, &at, scores, count);
            weigh(scores, count, largest, 0);
        }
        float *out = room_for_result(self->command, &at, count, scores);
        scale(out, scores, count, factor);
        finish(self, &at, out, count);
    }
}

void run_softmax(hart *self, range rows) {
    for (uint64_t number = rows.first; number < rows.end; number++)
        softmax_row(self, row_numbered(self->command, number));
}
