// Reads part of a panel of weights, whether it was packed or lies in a matrix or a cache.
#ifndef ET_KERNELS_WEIGHTS_H
#define ET_KERNELS_WEIGHTS_H

#include "drivers/et/kernels/kernels.h"
#include "drivers/et/panels.h"

typedef struct panel {
    const et_command *command; // whose first source it is in
    uint64_t address, first_row;
} panel;

// Matrix number `matrix` of the result, as a place in it.
INLINE place matrix_numbered(const et_command *command, uint64_t matrix) {
    return (place){0, 0, matrix % command->shape[2], matrix / command->shape[2]};
}

INLINE uint64_t weights_for(const et_command *command, const place *at) {
    const et_operand *w = &command->src[0];
    return row_address(w, 0, at->j / (command->shape[2] / w->shape[2]),
                       at->k / (command->shape[3] / w->shape[3]));
}

// The panel from `row` on, in the matrix at that address. If packed, stride[1] is a whole panel's.
INLINE panel panel_in(const et_command *command, uint64_t matrix, uint64_t row) {
    const et_operand *w = &command->src[0];
    uint64_t steps = et_is_panels(w->type) ? row / ET_PANEL : row;
    return (panel){command, matrix + steps * w->stride[1], row};
}

// The panel that gives the result from `at` on.
INLINE panel panel_for(const et_command *command, const place *at) {
    return panel_in(command, weights_for(command, at), at->column);
}

// In both of these, `elements` starts at a whole number of blocks.

// Writes a line of floats for each element, through L2.
void unpack_panel(const panel *p, range elements, uint64_t to);

// Multiplies by the floats at x[elements.first] and on, and leaves the sums in two registers.
enum { PANEL_SUMS = 0 };
void sum_panel(const panel *p, range elements, const float *x);

// This hart's share of evicting rows that its shire has read through L2, and has finished with.
void evict_rows(hart *self, const et_operand *x, uint64_t first, uint64_t n_rows);

#endif
