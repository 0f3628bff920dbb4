// Faults that a call's result does not reveal.
#include "model.h"

#include <stdlib.h>
#include <string.h>

enum { FEWEST_RIGHT_ROWS = 4, FIRST_WRONG_ROW = 64, FIRST_WRONG_COLUMN = 2048 };

static bool has(flaw which) {
    return the_scenario.flaws >> which & 1;
}

bool misread(context *self, unsigned char *bytes[N_OPERANDS]) {
    const region *b = find_region(self->bound[B].memory);
    if (has(REBIND) && b->whole) {
        if (self->first_b_offset == 0)
            self->first_b_offset = b->public.offset + 1;
        if (self->first_b_offset - 1 + self->attributes[B].size <= b->whole->public.size)
            bytes[B] = b->whole->for_npu + self->first_b_offset - 1;
    }
    for (int i = A; i <= B; i++) {
        if (!has(i == A ? STALE_A : STALE_B))
            continue;
        size_t size = self->attributes[i].size;
        if (!self->stale[i] && (self->stale[i] = malloc(size)))
            memcpy(self->stale[i], bytes[i], size);
        if (!(bytes[i] = self->stale[i]))
            return false;
    }
    return true;
}

void miswrite(const context *self, unsigned char *c) {
    size_t m = self->info.m, n = self->info.n, size = self->attributes[C].size / (m * n);
    size_t tile = self->info.ac_layout == RKNN_NATIVE ? (size_t)self->tiles.c : n;
    for (size_t i = 0; i < m * n && the_scenario.flaws; i++) {
        size_t row = i / tile % m, column = i / tile / m * tile + i % tile;
        if ((has(SHORT) && m < FEWEST_RIGHT_ROWS && row == m - 1) ||
            (has(TALL) && row >= FIRST_WRONG_ROW) || (has(WIDE) && column >= FIRST_WRONG_COLUMN))
            memset(c + i * size, 0, size);
    }
}
