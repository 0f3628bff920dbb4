// Moves rows within a cache. A task is a band of columns, which holds every row that moves before
// it stores any. Usually none moves, and then a hart reads only the ids.
#include "drivers/et/kernels/kernels.h"

INLINE bool moves(const et_command *command, const int32_t *ids, uint64_t row) {
    return ids[row] < 0 ||
           row_address(&command->src[0], ids[row], 0, 0) != row_address(&command->dst, row, 0, 0);
}

static void move_band(hart *self, const int32_t *ids, uint64_t column) {
    const et_command *command = self->command;
    const et_operand *table = &command->src[0];
    uint64_t pitch = command->task_length, count = smaller(pitch, command->shape[0] - column);
    float *held = self->own->terms;
    for (uint64_t row = 0; row < command->shape[1]; row++) {
        if (ids[row] < 0)
            fill(held + row * pitch, count, 0);
        else if (moves(command, ids, row))
            load_floats(table, address_of(table, &(place){column, ids[row], 0, 0}), count,
                        held + row * pitch);
    }
    for (uint64_t row = 0; row < command->shape[1]; row++)
        if (moves(command, ids, row))
            store_floats(self, address_of(&command->dst, &(place){column, row, 0, 0}),
                         held + row * pitch, count);
}

void run_reorder(hart *self, range bands) {
    const et_command *command = self->command;
    const int32_t *ids = (const int32_t *)self->own->rows[0];
    load_floats(&command->src[1], command->src[1].address, command->shape[1], self->own->rows[0]);
    bool has_moves = false;
    for (uint64_t row = 0; row < command->shape[1]; row++) {
        if (ids[row] < -1 || ids[row] >= (int64_t)command->src[0].shape[1]) {
            note_failure(self, ET_BAD_INDEX);
            return;
        }
        has_moves |= moves(command, ids, row);
    }
    for (uint64_t band = bands.first; band < bands.end && has_moves; band++)
        move_band(self, ids, band * command->task_length);
}
