// The ops in which no element needs the rest of its row, so that a task is any part of one.
#include "drivers/et/kernels/kernels.h"

INLINE void copy(hart *self, const place *at, uint64_t from, uint64_t count) {
    const et_operand *x = &self->command->src[0];
    float *buffer = self->own->rows[0];
    if (x->type == ET_BLOCKS) {
        load_blocks(self, from, at->column, count, buffer);
        finish_tile(self, at, buffer, count);
        return;
    }
    const float *values = borrow(x, from, count, buffer);
    finish_tile(self, at, values, count);
    give_back(x, values, count, buffer);
}

static void gather(hart *self, const place *at, uint64_t count) {
    const et_operand *table = &self->command->src[0], *ids = &self->command->src[1];
    int64_t id = load_index(ids, row_address(ids, at->j, at->k, 0) + at->i * ids->stride[0]);
    if (id >= 0 && id < table->shape[1]) {
        copy(self, at, address_of(table, &(place){at->column, id, at->j, at->k}), count);
    } else if (id == -1) {
        fill(self->own->rows[0], count, 0);
        finish_tile(self, at, self->own->rows[0], count);
    } else {
        note_failure(self, ET_BAD_INDEX);
    }
}

void run_elementwise(hart *self, range tasks) {
    const et_command *command = self->command;
    uint64_t per_row = divide_up(command->shape[0], command->task_length);
    for (uint64_t task = tasks.first; task < tasks.end; task++) {
        place at = row_numbered(command, task / per_row);
        at.column = task % per_row * command->task_length;
        uint64_t count = smaller(command->task_length, command->shape[0] - at.column);
        if (command->kernel == ET_COPY) {
            copy(self, &at, address_of(&command->src[0], &at), count);
        } else if (command->kernel == ET_GATHER) {
            gather(self, &at, count);
        } else {
            if (command->kernel == ET_UNFOLD)
                unfold(command, &at, count, self->own->rows[0]);
            else if (command->kernel == ET_IOTA)
                iota(at.column, count, self->own->rows[0]);
            finish_tile(self, &at, self->own->rows[0], count);
        }
    }
}
