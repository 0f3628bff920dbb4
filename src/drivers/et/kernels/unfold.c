// IM2COL. The host lists where each tap lies in a window, so a vector of taps is one gather
// whatever the window's shape. The list is padded with copies of the first tap.
#include "drivers/et/kernels/kernels.h"

enum { VALUES, OFFSETS, COLUMNS, ROWS, LEFT, TOP, WIDTH, HEIGHT };

typedef struct window {
    uint64_t corner; // where its first tap would be, which may be in the padding
    const uint32_t *taps;
    uint64_t table_row; // words
    bool is_inside;
} window;

INLINE void keep_taps_in_image(const uint32_t *taps, uint64_t table_row) {
    v_load(COLUMNS, taps + table_row);
    v_load(ROWS, taps + 2 * table_row);
    v_add_int(COLUMNS, COLUMNS, LEFT);
    v_add_int(ROWS, ROWS, TOP);
    v_below_unsigned(COLUMNS, COLUMNS, WIDTH);
    v_below_unsigned(ROWS, ROWS, HEIGHT);
    v_zero(VALUES);
    where_nonzero(COLUMNS);
    where_nonzero(ROWS);
}

INLINE void gather_taps(level cache, int size, window w, uint64_t count, float *out) {
    for (float *end = out + count; out < end; out += LANES, w.taps += LANES) {
        v_load(OFFSETS, w.taps);
        if (!w.is_inside)
            keep_taps_in_image(w.taps, w.table_row);
        v_gather(cache, size, VALUES, OFFSETS, w.corner);
        everywhere();
        v_store(VALUES, out);
    }
}

void unfold(const et_command *command, const place *at, uint64_t count, float *buffer) {
    const et_operand *x = &command->src[0];
    const int32_t *stride = command->params.window.stride, *pad = command->params.window.pad;
    const int32_t *reach = command->params.window.reach;
    int64_t left = (int64_t)at->i * stride[0] - pad[0], top = (int64_t)at->j * stride[1] - pad[1];
    window w = {
        .corner = row_address(x, top, 0, at->k) + left * x->stride[0],
        .taps = table_of(command) + at->column,
        .table_row = ET_PADDED(command->shape[0]),
        .is_inside =
            left >= 0 && top >= 0 && left + reach[0] < x->shape[0] && top + reach[1] < x->shape[1],
    };
    v_set_bits(LEFT, left);
    v_set_bits(TOP, top);
    v_set_bits(WIDTH, x->shape[0]);
    v_set_bits(HEIGHT, x->shape[1]);

    bool is_cached = x->caching == ET_KEPT;
    if (x->type == ET_F32 && is_cached)
        gather_taps(VIA_L1, 4, w, count, buffer);
    else if (x->type == ET_F32)
        gather_taps(VIA_L3, 4, w, count, buffer);
    else if (is_cached)
        gather_taps(VIA_L1, 2, w, count, buffer);
    else
        gather_taps(VIA_L3, 2, w, count, buffer);
    widen(x->type, buffer, count);
}
