// Sorts the rows of an indexed matmul by expert, as command.h describes, so that each expert's are
// consecutive for the tensor unit. A task is one row, or after those one expert's start.
//
// A row's place is the number of rows that go before it. Each task counts those for itself, so
// nothing is shared, and the order is the same in every run.
#include "drivers/et/kernels/kernels.h"

enum { ID, LIMIT, COUNTS };

// An id that names no expert, such as -1, is taken for the one after the last.
static uint64_t count_before(hart *self, range rows, uint64_t expert) {
    const et_command *command = self->command;
    const uint32_t *ids = (const uint32_t *)command->src[1].address;
    if (expert > command->params.experts.count)
        return rows.end - rows.first;
    v_set_bits(LIMIT, expert);
    v_zero(COUNTS);
    uint64_t row = rows.first, count = 0;
    for (; row + LANES <= rows.end; row += LANES) {
        v_load(ID, ids + row);
        v_below_unsigned(ID, ID, LIMIT);
        v_add_int(COUNTS, COUNTS, ID);
    }
    for (; row < rows.end; row++)
        count += ids[row] < expert;
    UNROLLED for (int lane = 0; lane < LANES; lane++) {
        count -= v_lane(COUNTS, lane);
    }
    return count;
}

static void store_word(hart *self, uint64_t word, uint32_t value) {
    fill(self->own->rows[0], 1, value);
    store_floats(self, self->command->dst.address + word * sizeof value, self->own->rows[0], 1);
}

static void place_row(hart *self, uint64_t row, uint64_t n_rows) {
    const et_command *command = self->command;
    const et_operand *x = &command->src[0], *ids = &command->src[1];
    uint32_t id = ((const uint32_t *)ids->address)[row];
    uint64_t n_experts = command->params.experts.count, expert = smaller(id, n_experts);
    if (id >= n_experts && id != UINT32_MAX)
        note_failure(self, ET_BAD_INDEX);
    uint64_t sorted = count_before(self, (range){0, row}, expert + 1) +
                      count_before(self, (range){row, n_rows}, expert);
    store_word(self, ET_STARTS(n_experts) + sorted, row);

    place from = {0, row % ids->shape[0] % x->shape[1], row / ids->shape[0], 0};
    uint64_t to = row_address(&command->dst, command->params.experts.first_row + sorted, 0, 0);
    float *buffer = self->own->rows[0];
    for (; from.column < x->shape[0]; from.column += ET_WIDE_TILE) {
        uint64_t count = smaller(ET_WIDE_TILE, x->shape[0] - from.column);
        const float *values = borrow(x, address_of(x, &from), count, buffer);
        store_floats(self, to + from.column * sizeof(float), values, count);
        give_back(x, values, count, buffer);
    }
}

void run_route(hart *self, range tasks) {
    const et_operand *ids = &self->command->src[1];
    uint64_t n_rows = (uint64_t)ids->shape[0] * ids->shape[1];
    for (uint64_t task = tasks.first; task < tasks.end; task++) {
        if (task < n_rows)
            place_row(self, task, n_rows);
        else
            store_word(self, task - n_rows, count_before(self, (range){0, n_rows}, task - n_rows));
    }
    if (ids->caching == ET_EVICTED)
        evict(ids->address, n_rows * sizeof(uint32_t));
}
