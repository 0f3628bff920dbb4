// The last two steps of every node: its expression, a term at a time over a tile, and its store.
#include "drivers/et/kernels/kernels.h"

// ---- Storing ----------------------------------------------------------------------------------

// Finds where element number `flat` of the result goes. False if its row's index is out of range.
static bool find_in_dst(const et_command *command, uint64_t flat, place *out) {
    const et_operand *dst = &command->dst, *rows = &command->rows;
    uint64_t height = rows->address ? rows->shape[0] : dst->shape[1];
    uint64_t row = flat / dst->shape[0], matrix = row / height;
    *out =
        (place){flat % dst->shape[0], row % height, matrix % dst->shape[2], matrix / dst->shape[2]};
    if (!rows->address)
        return true;
    uint64_t indices = row_address(rows, out->j % rows->shape[1], out->k % rows->shape[2], 0);
    uint64_t index = load_index(rows, indices + out->i * rows->stride[0]);
    out->i = index;
    return index < dst->shape[1];
}

static void store_reshaped(hart *self, const place *at, const float *values, uint64_t count) {
    const et_command *command = self->command;
    const uint32_t *shape = command->shape;
    uint64_t flat =
        (((uint64_t)at->k * shape[2] + at->j) * shape[1] + at->i) * shape[0] + at->column;
    for (uint64_t done = 0, length; done < count; done += length) {
        place to;
        bool is_in_range = find_in_dst(command, flat + done, &to);
        length = smaller(count - done, command->dst.shape[0] - to.column);
        if (!is_in_range)
            note_failure(self, ET_BAD_INDEX);
        else if (command->dst.type == ET_BLOCKS)
            store_blocks(&command->dst, &to, values + done, length);
        else
            store_floats(self, address_of(&command->dst, &to), values + done, length);
    }
}

// True if the elements fill whole lines of F32, so that they can be computed where they belong.
INLINE bool can_own(const et_command *command, uint64_t to, uint64_t count) {
    return !command->is_reshaped && command->dst.type == ET_F32 &&
           command->dst.stride[0] == sizeof(float) && (to | count * sizeof(float)) % ET_LINE == 0;
}

float *room_for_result(const et_command *command, const place *at, uint64_t count, float *buffer) {
    uint64_t to = address_of(&command->dst, at);
    return command->n_terms == 0 && can_own(command, to, count) ? (float *)to : buffer;
}

// ---- The expression ---------------------------------------------------------------------------

static lines load_repeating(const et_operand *arg, uint64_t row, uint64_t column, uint64_t count,
                            float *buffer) {
    if (arg->shape[0] == 1) {
        load_floats(arg, row, 1, buffer);
        v_load(0, buffer);
        fill(buffer, 1, v_lane(0, 0));
        return (lines){buffer, 0};
    }
    for (uint64_t done = 0, length; done < count; done += length, column = 0) {
        length = smaller(count - done, arg->shape[0] - column);
        load_floats(arg, row + column * arg->stride[0], length, buffer + done);
    }
    return lines_at(buffer);
}

INLINE lines borrow_argument(const et_operand *arg, const place *at, uint64_t count,
                             float *buffer) {
    uint64_t row = repeated_row_address(arg, at);
    uint64_t column = at->column % arg->shape[0];
    if (column + count > arg->shape[0])
        return load_repeating(arg, row, column, count, buffer);
    return lines_at(borrow(arg, row + column * arg->stride[0], count, buffer));
}

// Leaves each term's value in `values`. The last is computed into `out` if that is set and the term
// is a call. Gives a mask of the terms that are borrowed, and must be evicted.
INLINE uint64_t evaluate(hart *self, const place *at, const float *result, uint64_t count,
                         float *out, lines *values) {
    const et_command *command = self->command;
    const et_term *terms = (const et_term *)((const char *)command + command->terms_at);
    uint64_t to_evict = 0, n_terms = command->n_terms;
    for (uint64_t i = 0; i < n_terms; i++) {
        const et_term *term = &terms[i];
        float *buffer = self->own->terms + i * command->tile;
        if (term->kind == ET_CALL) {
            const lines *a = &values[term->a], *b = &values[term->b];
            uint64_t step = a->step | b->step;
            values[i] = (lines){i == n_terms - 1 && out ? out : buffer, step};
            apply(term->fn, (float *)values[i].at, step ? count : 1, a, b);
        } else if (term->kind == ET_ARG) {
            const et_operand *arg = &command->arg[term->a];
            values[i] = borrow_argument(arg, at, count, buffer);
            if (arg->caching == ET_EVICTED && values[i].at != buffer)
                to_evict |= (uint64_t)1 << i;
        } else if (term->kind == ET_NUMBER) {
            fill(buffer, 1, term->number);
            values[i] = (lines){buffer, 0};
        } else {
            values[i] = lines_at(result);
        }
    }
    return to_evict;
}

// Gives every element of a value, where one line may have stood for all.
INLINE const float *written_out(lines value, uint64_t count) {
    if (value.step == 0) {
        v_load(0, value.at);
        fill((float *)value.at, count, v_lane(0, 0));
    }
    return value.at;
}

void finish_tile(hart *self, const place *at, const float *result, uint64_t count) {
    const et_command *command = self->command;
    uint64_t to = address_of(&command->dst, at), to_evict = 0;
    lines values[ET_MAX_TERMS];
    if (command->n_terms > 0) {
        float *out = can_own(command, to, count) ? (float *)to : NULL;
        to_evict = evaluate(self, at, result, count, out, values);
        result = written_out(values[command->n_terms - 1], count);
    }
    if (command->is_reshaped)
        store_reshaped(self, at, result, count);
    else if ((uint64_t)result != to)
        store_floats(self, to, result, count);
    else if (command->dst.caching == ET_EVICTED)
        evict(to, count * sizeof(float));
    for (const lines *value = values; to_evict; to_evict >>= 1, value++)
        if (to_evict & 1)
            evict((uint64_t)value->at, count * sizeof(float));
}
