// Iota and cumsum, which count along each row.
#include "drivers/et/kernels/folds.h"

enum { X, COLUMNS, STEP, TOTAL };

void iota(uint64_t column, uint64_t count, float *buffer) {
    v_lane_numbers(COLUMNS);
    v_set_bits(STEP, column);
    v_add_int(COLUMNS, COLUMNS, STEP);
    v_set_bits(STEP, LANES);
    FOR_EACH_OFFSET(at, count) {
        v_from_int(X, COLUMNS);
        v_store(X, buffer + at);
        v_add_int(COLUMNS, COLUMNS, STEP);
    }
}

// A block's own sums are small, so adding them to the total rounds less than adding each element.
INLINE uint32_t run_along(float *values, uint64_t count, uint32_t total) {
    enum { BLOCK = 64 };
    for (uint64_t first = 0; first < count; first += BLOCK) {
        v_set_bits(TOTAL, total);
        v_zero(STEP);
        for (uint64_t i = first; i < smaller(first + BLOCK, count); i++) {
            v_broadcast(X, values + i);
            v_add(STEP, STEP, X);
            v_add(X, STEP, TOTAL);
            ((volatile uint32_t *)values)[i] = total = v_lane(X, 0);
        }
    }
    return total;
}

void run_cumsum(hart *self, range rows) {
    const et_operand *x = &self->command->src[0];
    float *values = self->own->rows[0];
    for (uint64_t row = rows.first; row < rows.end; row++) {
        uint32_t total = 0;
        for (place at = row_numbered(self->command, row); at.column < x->shape[0];
             at.column += ET_SPAN) {
            uint64_t count = span_at(x, at.column);
            load_floats(x, address_of(x, &at), count, values);
            total = run_along(values, count, total);
            finish(self, &at, values, count);
        }
    }
}
