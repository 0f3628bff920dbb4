// The short causal convolution, a channel to a lane. A task is some channels by some tokens.
//
// Only the task with the first tokens reads those channels' state, so it also stores the new one.
#include "drivers/et/kernels/folds.h"
#include "drivers/et/kernels/states.h"

enum { TOTAL, INPUTS = 2, WEIGHTS };

// Input number `i` of some channels, counting those in the state.
static void load_inputs(const et_command *command, const place *at, uint64_t i, uint64_t count,
                        float *buffer) {
    const et_operand *state = &command->src[2];
    const et_operand *x = i < state->shape[1] ? state : &command->src[0];
    place from = {at->column, x == state ? i : i - state->shape[1], at->j, 0};
    load_floats(x, address_of(x, &from), count, buffer);
}

// The inputs are a ring of rows, each `pitch` long, in which the oldest is at `oldest`.
INLINE void convolve(const float *weights, const float *ring, uint64_t oldest, uint64_t n_taps,
                     uint64_t pitch, float *out) {
    for (uint64_t line = 0; line < pitch; line += ET_LINE_FLOATS) {
        v_zero(TOTAL);
        v_zero(TOTAL + 1);
        for (uint64_t tap = 0, slot = oldest; tap < n_taps; tap++) {
            UNROLLED for (int half = 0; half < 2; half++) {
                v_load(INPUTS, ring + slot * pitch + line + half * LANES);
                v_load(WEIGHTS, weights + tap * pitch + line + half * LANES);
                v_mul_add(TOTAL + half, INPUTS, WEIGHTS, TOTAL + half);
            }
            slot = slot + 1 < n_taps ? slot + 1 : 0;
        }
        v_store(TOTAL, out + line);
        v_store(TOTAL + 1, out + line + LANES);
    }
}

static void take_tokens(hart *self, place at, uint64_t end, uint64_t count) {
    const et_command *command = self->command;
    const et_operand *w = &command->src[1];
    uint64_t n_taps = w->shape[1], pitch = ET_PADDED(count);
    float *weights = self->own->rows[0], *results = weights + n_taps * pitch;
    float *ring = self->own->rows[1];
    for (uint64_t tap = 0; tap < n_taps; tap++)
        load_floats(w, address_of(w, &(place){at.column, tap, 0, 0}), count, weights + tap * pitch);
    for (uint64_t next = at.i; at.i < end; at.i++) {
        for (; next < at.i + n_taps; next++)
            load_inputs(command, &at, next, count, ring + next % n_taps * pitch);
        float *out = room_for_result(command, &at, count, results);
        convolve(weights, ring, at.i % n_taps, n_taps, pitch, out);
        finish_tile(self, &at, out, count);
    }
}

// Oldest first, so that no row of the state is stored before it has been read.
static void keep_last_inputs(hart *self, place at, uint64_t count) {
    const et_command *command = self->command;
    const et_operand *new_state = et_more_operands(command);
    float *buffer = self->own->rows[1];
    for (at.i = 0; at.i < new_state->shape[1]; at.i++) {
        load_inputs(command, &at, command->shape[1] + at.i, count, buffer);
        store_state(address_of(new_state, &at), new_state->stride[0], buffer, count);
    }
}

void run_ssm_conv(hart *self, range tasks) {
    const et_command *command = self->command;
    uint64_t per_row = divide_up(command->shape[0], command->task_length);
    uint64_t length = command->params.ssm_conv.task_tokens, n_sequences = command->shape[2];
    for (uint64_t task = tasks.first; task < tasks.end; task++) {
        place at = {task % per_row * command->task_length, task / per_row / n_sequences * length,
                    task / per_row % n_sequences, 0};
        uint64_t count = smaller(command->task_length, command->shape[0] - at.column);
        take_tokens(self, at, smaller(at.i + length, command->shape[1]), count);
        if (at.i == 0)
            keep_last_inputs(self, at, count);
    }
}
