// Weights times a single row, on the vector unit. A task is one panel of one matrix.
//
// A layer has far fewer panels than the chip has harts, so a team of harts in one shire may share
// a panel. Each sums a stretch of it, and the first adds up what the others leave in L2.
//
// With ids, each row of the result has a matrix of its own, which is that of the expert it names.
#include "drivers/et/kernels/weights.h"

enum { PART = PANEL_SUMS + 2 };

INLINE place product_numbered(const et_command *command, bool has_ids, uint64_t number) {
    return has_ids ? row_numbered(command, number) : matrix_numbered(command, number);
}

// Gives 0 if the row names no expert.
static uint64_t expert_for(hart *self, const place *at) {
    const et_operand *w = &self->command->src[0], *ids = &self->command->src[2];
    int64_t id = load_index(ids, address_of(ids, &(place){at->i, at->j, 0, 0}));
    if (id >= 0 && id < w->shape[2])
        return row_address(w, 0, id, 0);
    if (id != -1)
        note_failure(self, ET_BAD_INDEX);
    return 0;
}

INLINE uint64_t matrix_for(hart *self, bool has_ids, const place *at) {
    return has_ids ? expert_for(self, at) : weights_for(self->command, at);
}

INLINE void sum_stretch(hart *self, bool has_ids, const place *at, uint64_t member, uint64_t team) {
    const et_operand *x = &self->command->src[1];
    uint64_t matrix = matrix_for(self, has_ids, at);
    if (has_ids && !matrix) {
        v_zero(PANEL_SUMS);
        v_zero(PANEL_SUMS + 1);
        return;
    }
    panel p = panel_in(self->command, matrix, at->column);
    uint64_t length = et_block_length(&self->command->src[0]);
    range blocks = share_of(divide_up(x->shape[0], length), member, team);
    range elements = {blocks.first * length, smaller(blocks.end * length, x->shape[0])};
    const float *row =
        (const float *)row_address(x, has_ids ? at->i % x->shape[1] : 0, at->j, at->k);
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

INLINE void evict_weights(hart *self, bool has_ids, range products) {
    const et_command *command = self->command;
    shire_barrier(self);
    for (uint64_t number = products.first; number < products.end; number++) {
        place at = product_numbered(command, has_ids, number);
        uint64_t matrix = matrix_for(self, has_ids, &at);
        if (!has_ids || matrix)
            evict_rows(self, &command->src[0], matrix, command->shape[0]);
    }
}

INLINE void run_products(hart *self, bool has_ids, range tasks) {
    const et_command *command = self->command;
    uint64_t team = command->params.matvec.team, member = self->local % team;
    uint64_t n_panels = divide_up(command->shape[0], ET_PANEL);
    float *sums = self->own->rows[0];
    for (uint64_t first = tasks.first; first < tasks.end; first += ET_SHIRE_HARTS / team) {
        uint64_t task = first + self->local / team;
        bool has_task = task < tasks.end;
        place at = product_numbered(command, has_ids, task / n_panels);
        at.column = task % n_panels * ET_PANEL;
        if (has_task)
            sum_stretch(self, has_ids, &at, member, team);
        if (team > 1)
            gather_team(self, has_task, member, team);
        if (!has_task || member > 0)
            continue;
        v_store(PANEL_SUMS, sums);
        v_store(PANEL_SUMS + 1, sums + LANES);
        finish_tile(self, &at, sums, smaller(ET_PANEL, command->shape[0] - at.column));
    }
    if (command->src[0].caching == ET_EVICTED)
        evict_weights(self, has_ids,
                      (range){tasks.first / n_panels, divide_up(tasks.end, n_panels)});
}

void run_matvec(hart *self, range tasks) {
    run_products(self, false, tasks);
}

void run_matvec_id(hart *self, range tasks) {
    run_products(self, true, tasks);
}
