// Forward substitution. A task takes one line of columns down one matrix, and keeps what it has
// solved where an expression's terms would be.
#include "drivers/et/kernels/kernels.h"

enum { LOW, HIGH, X, COEFFICIENT };

// Takes the earlier lines, times their coefficients, from line number `i`.
INLINE void eliminate(const float *coefficients, uint64_t i, float *solved) {
    v_zero(LOW);
    v_zero(HIGH);
    for (uint64_t earlier = 0; earlier < i; earlier++, solved += ET_LINE_FLOATS) {
        v_broadcast(COEFFICIENT, coefficients + earlier);
        v_load(X, solved);
        v_mul_add(LOW, X, COEFFICIENT, LOW);
        v_load(X, solved + LANES);
        v_mul_add(HIGH, X, COEFFICIENT, HIGH);
    }
    v_load(X, solved);
    v_sub(X, X, LOW);
    v_store(X, solved);
    v_load(X, solved + LANES);
    v_sub(X, X, HIGH);
    v_store(X, solved + LANES);
}

static void solve_row(hart *self, const place *at, uint64_t count) {
    const et_operand *a = &self->command->src[0], *b = &self->command->src[1];
    float *coefficients = self->own->rows[0], *diagonal = self->own->rows[1];
    float *line = self->own->terms + at->i * ET_LINE_FLOATS;
    load_floats(a, row_address(a, at->i, at->j, at->k), at->i + 1, coefficients);
    load_floats(b, address_of(b, at), count, line);
    eliminate(coefficients, at->i, self->own->terms);
    v_broadcast(X, coefficients + at->i);
    fill(diagonal, 1, v_lane(X, 0));
    lines rest = lines_at(line), divisor = lines_at(diagonal);
    apply(RIG_FN_DIV, line, count, &rest, &divisor);
    finish_tile(self, at, line, count);
}

void run_solve_tri(hart *self, range tasks) {
    const uint32_t *shape = self->command->shape;
    uint64_t per_matrix = divide_up(shape[0], ET_LINE_FLOATS);
    for (uint64_t task = tasks.first; task < tasks.end; task++) {
        place at = row_numbered(self->command, task / per_matrix * shape[1]);
        at.column = task % per_matrix * ET_LINE_FLOATS;
        for (; at.i < shape[1]; at.i++)
            solve_row(self, &at, smaller(ET_LINE_FLOATS, shape[0] - at.column));
    }
}
