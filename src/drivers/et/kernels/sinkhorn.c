// Sinkhorn's iteration. A task is one matrix, with each row in the first lanes of a register.
#include "drivers/et/kernels/kernels.h"

enum { MOST_ROWS = 4, FIRST_ROW = 0, SUMS = MOST_ROWS, SPARE, FACTORS, EPS, ONE };

// The chip's reciprocal is only an estimate. Where the sum is 0 or infinite, it is exact.
INLINE void invert_sums(void) {
    v_add(SUMS, SUMS, EPS);
    v_reciprocal(FACTORS, SUMS);
    v_sub_from(SPARE, FACTORS, SUMS, ONE);
    where_equal(SPARE, SPARE);
    v_mul_add(FACTORS, SPARE, FACTORS, FACTORS);
    everywhere();
}

// The padding of a smaller matrix is never multiplied, and so stays zero.
INLINE void scale_row(int i, uint64_t n) {
    in_lanes((uint64_t)i < n ? (1 << n) - 1 : 0);
    v_mul(FIRST_ROW + i, FIRST_ROW + i, FACTORS);
    everywhere();
}

INLINE void normalise_columns(uint64_t n) {
    v_zero(SUMS);
    UNROLLED for (int i = 0; i < MOST_ROWS; i++) v_add(SUMS, SUMS, FIRST_ROW + i);
    invert_sums();
    UNROLLED for (int i = 0; i < MOST_ROWS; i++) scale_row(i, n);
}

INLINE void normalise_rows(uint64_t n) {
    UNROLLED for (int i = 0; i < MOST_ROWS; i++) {
        v_swizzle(SUMS, FIRST_ROW + i, 0xb1);
        v_add(SUMS, SUMS, FIRST_ROW + i);
        v_swizzle(SPARE, SUMS, 0x4e);
        v_add(SUMS, SUMS, SPARE);
        invert_sums();
        scale_row(i, n);
    }
}

// A row is at the start of each line.
static void iterate(float *matrix, uint64_t n, const et_params *params) {
    v_set_bits(EPS, params->sinkhorn.eps);
    v_set(ONE, 1);
    UNROLLED for (int i = 0; i < MOST_ROWS; i++) {
        v_zero(FIRST_ROW + i);
        in_lanes((uint64_t)i < n ? (1 << n) - 1 : 0);
        v_load(FIRST_ROW + i, matrix + i * ET_LINE_FLOATS);
        everywhere();
    }
    for (uint32_t step = 0; step < params->sinkhorn.n_steps; step++)
        if (step % 2 == 0)
            normalise_columns(n);
        else
            normalise_rows(n);
    UNROLLED for (int i = 0; i < MOST_ROWS; i++)
        v_store(FIRST_ROW + i, matrix + i * ET_LINE_FLOATS);
}

void run_sinkhorn(hart *self, range matrices) {
    const et_command *command = self->command;
    const et_operand *x = &command->src[0];
    float *matrix = self->own->rows[0];
    uint64_t n = command->shape[0];
    for (uint64_t task = matrices.first; task < matrices.end; task++) {
        place at = row_numbered(command, task * n);
        for (at.i = 0; at.i < n; at.i++)
            load_floats(x, address_of(x, &at), n, matrix + at.i * ET_LINE_FLOATS);
        iterate(matrix, n, &command->params);
        for (at.i = 0; at.i < n; at.i++)
            finish_tile(self, &at, matrix + at.i * ET_LINE_FLOATS, n);
    }
}
