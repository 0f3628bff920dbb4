// Pools, narrow convolutions and resizes. A task is part of a row of the result, one output to a
// lane. Each row of the image that it needs is loaded once, and the taps are gathered from there.
#include "drivers/et/kernels/folds.h"

enum { TOTAL, VALUES, WEIGHTS, OFFSETS, PART, FACTOR };

INLINE void in_first_lanes(uint64_t count) {
    in_lanes((1 << smaller(count, LANES)) - 1);
}

// ---- Sliding windows --------------------------------------------------------------------------

INLINE uint32_t padding_of(const et_command *command) {
    return command->params.slide.is_max ? bits_of(-__FLT_MAX__) : 0;
}

// `count` columns from `left`, any of which may be in the padding. False if all are.
static bool load_padded(const et_command *command, uint64_t row, int64_t left, int64_t count,
                        float *buffer) {
    const et_operand *x = &command->src[0];
    int64_t first = left < 0 ? -left : 0, end = x->shape[0] - left;
    end = end < count ? end : count;
    if (first >= end)
        return false;
    fill(buffer, first, padding_of(command));
    load_floats(x, row + (left + first) * x->stride[0], end - first, buffer + first);
    fill(buffer + end, count - end, padding_of(command));
    return true;
}

// Without weights, the taps are folded as they are.
INLINE void fold_taps(fold kind, const rig_window *window, const float *inputs,
                      const float *weights, uint64_t n_taps, float *totals, uint64_t count) {
    uint64_t stride = window->stride[0], dilation = window->dilation[0];
    v_lane_numbers(OFFSETS);
    v_set_bits(FACTOR, stride * sizeof(float));
    v_mul_int(OFFSETS, OFFSETS, FACTOR);
    for (uint64_t at = 0; at < count; at += LANES, inputs += LANES * stride) {
        in_first_lanes(count - at);
        v_load(TOTAL, totals + at);
        for (uint64_t tap = 0; tap < n_taps; tap++) {
            v_gather(VIA_L1, 4, VALUES, OFFSETS, (uint64_t)(inputs + tap * dilation));
            if (weights) {
                v_broadcast(WEIGHTS, weights + tap);
                v_mul_add(TOTAL, VALUES, WEIGHTS, TOTAL);
            } else {
                fold_into(kind, TOTAL, VALUES);
            }
        }
        v_store(TOTAL, totals + at);
    }
    everywhere();
}

// `row` and `filter` are where one row of the image and of the window start.
static void slide_along(hart *self, uint64_t row, uint64_t filter, uint64_t column,
                        uint64_t count) {
    const et_command *command = self->command;
    const et_operand *w = &command->src[1];
    const rig_window *window = &command->params.slide.window;
    float *totals = self->own->rows[0], *weights = totals + ET_WIDE_TILE;
    float *inputs = self->own->rows[1];
    uint64_t width = (count - 1) * window->stride[0] + 1, dilation = window->dilation[0];
    uint64_t at_once = smaller((ET_SPAN - width) / dilation + 1, ET_SPAN - ET_WIDE_TILE);
    for (uint64_t tap = 0, size = window->size[0]; tap < size; tap += at_once) {
        uint64_t n_taps = smaller(at_once, size - tap);
        int64_t left = (int64_t)(column * window->stride[0] + tap * dilation) - window->pad[0];
        if (!load_padded(command, row, left, width + (n_taps - 1) * dilation, inputs))
            continue;
        if (w->address) {
            load_floats(w, filter + tap * w->stride[0], n_taps, weights);
            fold_taps(FOLD_SUM, window, inputs, weights, n_taps, totals, count);
        } else if (command->params.slide.is_max) {
            fold_taps(FOLD_MAX, window, inputs, NULL, n_taps, totals, count);
        } else {
            fold_taps(FOLD_SUM, window, inputs, NULL, n_taps, totals, count);
        }
    }
}

INLINE void take_means(const et_command *command, const place *at, float *totals, uint64_t count) {
    const uint32_t *shares = table_of(command);
    v_broadcast(FACTOR, shares + command->shape[0] + at->i);
    for (uint64_t done = 0; done < count; done += LANES) {
        v_load(WEIGHTS, shares + at->column + done);
        v_load(TOTAL, totals + done);
        v_mul(WEIGHTS, WEIGHTS, FACTOR);
        v_mul(TOTAL, TOTAL, WEIGHTS);
        v_store(TOTAL, totals + done);
    }
}

static void slide(hart *self, const place *at, uint64_t count) {
    const et_command *command = self->command;
    const et_operand *x = &command->src[0], *w = &command->src[1];
    const rig_window *window = &command->params.slide.window;
    uint64_t n_channels = w->address ? w->shape[2] : 1;
    uint64_t first_channel = at->j / command->params.slide.group_filters * n_channels;
    fill(self->own->rows[0], count, padding_of(command));
    for (uint64_t channel = 0; channel < n_channels; channel++) {
        for (int64_t tap = 0; tap < window->size[1]; tap++) {
            uint64_t row = at->i * window->stride[1] + tap * window->dilation[1] - window->pad[1];
            if (row < x->shape[1])
                slide_along(self, row_address(x, row, first_channel + channel, at->k),
                            row_address(w, tap, channel, at->j), at->column, count);
        }
    }
    if (command->table_at)
        take_means(command, at, self->own->rows[0], count);
}

// ---- Resizing ---------------------------------------------------------------------------------

// `inputs` is where the row's first element would be, had all of it been loaded.
INLINE void add_resampled(const et_command *command, const uint32_t *taps, uint64_t inputs,
                          float *totals, uint64_t count) {
    uint64_t width = command->shape[0], n_taps = command->params.resize.n_taps[0];
    for (uint64_t at = 0; at < count; at += LANES) {
        in_first_lanes(count - at);
        v_zero(PART);
        for (uint64_t tap = 0; tap < n_taps; tap++) {
            v_load(OFFSETS, taps + 2 * tap * width + at);
            v_load(WEIGHTS, taps + (2 * tap + 1) * width + at);
            v_shift_left(OFFSETS, OFFSETS, 2);
            v_gather(VIA_L1, 4, VALUES, OFFSETS, inputs);
            v_mul_add(PART, VALUES, WEIGHTS, PART);
        }
        v_load(TOTAL, totals + at);
        v_mul_add(TOTAL, PART, FACTOR, TOTAL);
        v_store(TOTAL, totals + at);
    }
    everywhere();
}

static void resize(hart *self, const place *at, uint64_t count) {
    const et_command *command = self->command;
    const et_operand *x = &command->src[0];
    const uint32_t *shape = command->shape, *n_taps = command->params.resize.n_taps;
    const uint32_t *across = table_of(command), *down = across + 2UL * n_taps[0] * shape[0];
    const uint32_t *channels = down + 2UL * n_taps[1] * shape[1], *images = channels + shape[2];
    float *totals = self->own->rows[0], *inputs = self->own->rows[1];
    across += at->column;
    down += at->i;
    uint64_t first = across[0], last = across[2UL * (n_taps[0] - 1) * shape[0] + count - 1];
    fill(totals, count, 0);
    for (uint64_t tap = 0; tap < n_taps[1]; tap++, down += 2UL * shape[1]) {
        place from = {first, down[0], channels[at->j], images[at->k]};
        load_floats(x, address_of(x, &from), last + 1 - first, inputs);
        v_broadcast(FACTOR, down + shape[1]);
        add_resampled(command, across, (uint64_t)inputs - first * sizeof(float), totals, count);
    }
}

void run_image(hart *self, range tasks) {
    const et_command *command = self->command;
    uint64_t per_row = divide_up(command->shape[0], command->task_length);
    for (uint64_t task = tasks.first; task < tasks.end; task++) {
        place at = row_numbered(command, task / per_row);
        at.column = task % per_row * command->task_length;
        uint64_t count = smaller(command->task_length, command->shape[0] - at.column);
        if (command->kernel == ET_SLIDE)
            slide(self, &at, count);
        else
            resize(self, &at, count);
        finish_tile(self, &at, self->own->rows[0], count);
    }
}
