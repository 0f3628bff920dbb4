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

static void store_reshaped(hart *self, const place *at, const float *values, uint32_t count) {
    const et_command *command = self->command;
    const uint32_t *shape = command->shape;
    uint64_t flat =
        (((uint64_t)at->k * shape[2] + at->j) * shape[1] + at->i) * shape[0] + at->column;
    for (uint32_t done = 0, length; done < count; done += length) {
        place to;
        bool is_in_range = find_in_dst(command, flat + done, &to);
        length = smaller(count - done, command->dst.shape[0] - to.column);
        if (is_in_range)
            store_floats(self, address_of(&command->dst, &to), values + done, length);
        else
            note_failure(self, ET_BAD_INDEX);
    }
}

// True if the elements fill whole lines of F32, so that the last term can be computed into them.
INLINE bool can_own(const et_command *command, uint64_t to, uint32_t count) {
    return !command->is_reshaped && command->dst.type == ET_F32 &&
           command->dst.stride[0] == sizeof(float) && (to | count * sizeof(float)) % ET_LINE == 0;
}

// ---- The expression ---------------------------------------------------------------------------

static lines load_repeating(const et_operand *arg, uint64_t row, uint32_t column, uint32_t count,
                            float *buffer) {
    if (arg->shape[0] == 1) {
        load_floats(arg, row, 1, buffer);
        v_load(0, buffer);
        fill(buffer, 1, v_lane(0, 0));
        return (lines){buffer, 0};
    }
    for (uint32_t done = 0, length; done < count; done += length, column = 0) {
        length = smaller(count - done, arg->shape[0] - column);
        load_floats(arg, row + column * arg->stride[0], length, buffer + done);
    }
    return lines_at(buffer);
}

INLINE lines borrow_argument(const et_operand *arg, const place *at, uint32_t count,
                             float *buffer) {
    uint64_t row = repeated_row_address(arg, at);
    uint32_t column = at->column % arg->shape[0];
    if (column + count > arg->shape[0])
        return load_repeating(arg, row, column, count, buffer);
    return lines_at(borrow(arg, row + column * arg->stride[0], count, buffer));
}

INLINE const et_term *terms_of(const et_command *command) {
    return (const et_term *)((const char *)command + command->terms_at);
}

// Leaves each term's value in `values`. The last is computed into `out` if that is set and the term
// is a call.
INLINE void evaluate(hart *self, const place *at, const float *result, uint32_t count, float *out,
                     lines *values) {
    const et_command *command = self->command;
    const et_term *term = terms_of(command), *last = term + command->n_terms - 1;
    float *buffer = self->own->terms;
    for (lines *value = values; term <= last; term++, value++, buffer += command->tile) {
        if (term->kind == ET_CALL) {
            float *to = term == last && out ? out : buffer;
            apply(term->fn, to, count, values[term->a], values[term->b]);
            *value = lines_at(to);
        } else if (term->kind == ET_ARG) {
            *value = borrow_argument(&command->arg[term->a], at, count, buffer);
        } else if (term->kind == ET_NUMBER) {
            fill(buffer, 1, term->number);
            *value = (lines){buffer, 0};
        } else {
            *value = lines_at(result);
        }
    }
}

INLINE void give_back_arguments(hart *self, const lines *values, uint32_t count) {
    const et_command *command = self->command;
    const et_term *terms = terms_of(command);
    for (uint32_t i = 0; i < command->n_terms; i++)
        if (terms[i].kind == ET_ARG)
            give_back(&command->arg[terms[i].a], values[i].at, count,
                      self->own->terms + i * command->tile);
}

INLINE void finish_tile(hart *self, const place *at, const float *result, uint32_t count) {
    const et_command *command = self->command;
    uint64_t to = address_of(&command->dst, at);
    lines values[ET_MAX_TERMS];
    if (command->n_terms > 0) {
        evaluate(self, at, result, count, can_own(command, to, count) ? (float *)to : NULL, values);
        lines last = values[command->n_terms - 1];
        result = last.at;
        if (last.step == 0) {
            v_load(0, result);
            fill((float *)result, count, v_lane(0, 0));
        }
    }
    if (command->is_reshaped)
        store_reshaped(self, at, result, count);
    else if ((uint64_t)result != to)
        store_floats(self, to, result, count);
    else if (command->dst.caching == ET_EVICTED)
        evict(to, count * sizeof(float));
    give_back_arguments(self, values, count);
}

void finish(hart *self, const place *at, const float *result, uint32_t count) {
    place part = *at;
    for (uint32_t length; count > 0; count -= length, part.column += length, result += length) {
        length = smaller(count, self->command->tile);
        finish_tile(self, &part, result, length);
    }
}
