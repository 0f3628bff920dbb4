// Weights times a single row, on the vector unit. A task is one panel of one matrix.
//
// A layer has far fewer panels than the chip has harts, so a team of harts in one shire may share
// a panel. Each sums a stretch of it, and the first adds up what the others leave in L2.
#include "drivers/et/kernels/weights.h"

enum { PART = PANEL_SUMS + 2 };

static void sum_stretch(hart *self, const place *at, uint64_t member, uint64_t team) {
    const et_operand *x = &self->command->src[1];
    panel p = panel_for(self->command, at);
    uint64_t length = et_block_length(p.w->type);
    range blocks = share_of(divide_up(x->shape[0], length), member, team);
    range elements = {blocks.first * length, smaller(blocks.end * length, x->shape[0])};
    const float *row = (const float *)row_address(x, 0, at->j, at->k);
    sum_panel(&p, elements, row);
    if (x->caching == ET_EVICTED)
        evict((uint64_t)(row + elements.first), (elements.end - elements.first) * sizeof(float));
}

// Every hart of the shire takes part, with or without a task.
INLINE void gather_team(hart *self, bool has_task, uint64_t member, uint64_t team) {
    uint64_t line = self->shire_memory + self->local * ET_LINE;
    shire_barrier(self); // until now an earlier command may be using the shire's memory
    if (has_task && member > 0) {
        v_store_via(VIA_L2, PANEL_SUMS, line);
        v_store_via(VIA_L2, PANEL_SUMS + 1, line + ET_VECTOR);
    }
    shire_barrier(self);
    for (uint64_t other = 1; other < team && has_task && member == 0; other++) {
        v_load_via(VIA_L2, PART, line + other * ET_LINE);
        v_load_via(VIA_L2, PART + 1, line + other * ET_LINE + ET_VECTOR);
        v_add(PANEL_SUMS, PANEL_SUMS, PART);
        v_add(PANEL_SUMS + 1, PANEL_SUMS + 1, PART + 1);
    }
}

static void evict_weights(hart *self, range matrices) {
    const et_command *command = self->command;
    shire_barrier(self);
    for (uint64_t matrix = matrices.first; matrix < matrices.end; matrix++) {
        place at = matrix_numbered(command, matrix);
        evict_rows(self, &command->src[0], weights_for(command, &at), command->shape[0]);
    }
}

void run_matvec(hart *self, range tasks) {
    const et_command *command = self->command;
    uint64_t team = command->params.matvec.team, member = self->local % team;
    uint64_t n_panels = divide_up(command->shape[0], ET_PANEL);
    float *sums = self->own->rows[0];
    for (uint64_t first = tasks.first; first < tasks.end; first += ET_SHIRE_HARTS / team) {
        uint64_t task = first + self->local / team;
        bool has_task = task < tasks.end;
        place at = matrix_numbered(command, task / n_panels);
        at.column = task % n_panels * ET_PANEL;
        if (has_task)
            sum_stretch(self, &at, member, team);
        if (team > 1)
            gather_team(self, has_task, member, team);
        if (!has_task || member > 0)
            continue;
        v_store(PANEL_SUMS, sums);
        v_store(PANEL_SUMS + 1, sums + LANES);
        finish_tile(self, &at, sums, smaller(ET_PANEL, command->shape[0] - at.column));
    }
    if (command->src[0].caching == ET_EVICTED)
        evict_weights(self, (range){tasks.first / n_panels, divide_up(tasks.end, n_panels)});
}
