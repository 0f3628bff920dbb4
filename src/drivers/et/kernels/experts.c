// Each expert's weights times the rows that routing.c has gathered for it, on the tensor unit.
//
// It works in rounds as matmul.c does, but only the card knows how many rows an expert has. So the
// tasks are counted here, and numbered by expert, then by strip, then by sixteens of rows. Every
// shire gets as many however uneven the routing is, and an expert with no rows is not read.
#include "drivers/et/kernels/strips.h"

typedef struct expert {
    uint64_t weights; // 0 for the rows that name none
    range rows;       // in sorted order
    uint64_t strip_tasks;
} expert;

INLINE expert expert_numbered(const et_command *command, uint64_t number) {
    const et_operand *w = &command->src[0];
    const uint32_t *starts = (const uint32_t *)command->src[1].address;
    range rows = {starts[number], starts[number + 1]};
    return (expert){number < w->shape[2] ? row_address(w, 0, number, 0) : 0, rows,
                    divide_up(rows.end - rows.first, ET_PANEL)};
}

INLINE uint64_t sorted_row(const et_command *command, uint64_t row) {
    return row_address(&command->src[1], command->params.experts.first_row + row, 0, 0);
}

INLINE uint64_t strip_width(const et_command *command) {
    return (uint64_t)command->params.experts.strip_panels * ET_PANEL;
}

static void unpack_round(hart *self, const expert *e, range strips) {
    const et_command *command = self->command;
    uint64_t depth = command->src[0].shape[0], length = piece_length(&command->src[0]);
    uint64_t panel_pieces = divide_up(depth, length);
    uint64_t top = strips.first * strip_width(command);
    uint64_t bottom = smaller(strips.end * strip_width(command), command->shape[0]);
    uint64_t n_pieces = divide_up(bottom - top, ET_PANEL) * panel_pieces;
    shire_barrier(self); // the last round, or command, may still be in use
    for (uint64_t piece = self->local; piece < n_pieces; piece += ET_SHIRE_HARTS) {
        uint64_t slot = piece / panel_pieces, first = piece % panel_pieces * length;
        panel p = panel_in(command, e->weights, top + slot * ET_PANEL);
        unpack_panel(&p, (range){first, smaller(first + length, depth)},
                     self->shire_memory + slot * depth * ET_LINE);
    }
    shire_barrier(self);
}

// `weights` is where the strip's panels lie as F32, or 0 if the results are zeros.
static void run_task(hart *self, range rows, uint64_t column, uint64_t weights) {
    const et_command *command = self->command;
    const et_operand *x = &command->src[1];
    uint64_t depth = command->src[0].shape[0], count = rows.end - rows.first;
    uint64_t width = smaller(strip_width(command), command->shape[0] - column);
    const uint32_t *origins = (const uint32_t *)x->address + ET_STARTS(command->src[0].shape[2]);
    float *results = (float *)self->own->rows;
    if (weights)
        results =
            multiply_strip(self, sorted_row(command, rows.first), count, weights, depth, width);
    for (uint64_t row = rows.first; row < rows.end; row++, results += STRIP_WIDTH) {
        if (!weights)
            fill(results, width, 0);
        else if (residue_of_results(results, width) != 0)
            spread_nan(sorted_row(command, row), depth, results, width);
        place at = row_numbered(command, origins[row]);
        at.column = column;
        finish_tile(self, &at, results, width);
    }
    if (x->caching == ET_EVICTED)
        evict((uint64_t)(origins + rows.first), count * sizeof *origins);
}

static void multiply_round(hart *self, const expert *e, uint64_t first_strip, range tasks) {
    const et_command *command = self->command;
    uint64_t strip_size = strip_width(command) * command->src[0].shape[0] * sizeof(float);
    for (uint64_t task = tasks.first + self->local / 2; task < tasks.end;
         task += ET_SHIRE_MINIONS) {
        uint64_t strip = task / e->strip_tasks, column = strip * strip_width(command);
        uint64_t first = e->rows.first + task % e->strip_tasks * ET_PANEL;
        uint64_t weights = command->src[0].type == ET_PANELS_F32
                               ? panel_in(command, e->weights, column).address
                               : self->shire_memory + (strip - first_strip) * strip_size;
        run_task(self, (range){first, smaller(first + ET_PANEL, e->rows.end)}, column,
                 e->weights ? weights : 0);
    }
}

// `tasks` are counted from this expert's first.
static void run_expert(hart *self, const expert *e, range tasks) {
    const et_command *command = self->command;
    const et_operand *w = &command->src[0], *x = &command->src[1];
    uint64_t round =
        smaller(command->params.experts.round_strips,
                e->strip_tasks < ET_SHIRE_MINIONS ? ET_SHIRE_MINIONS / e->strip_tasks : 1);
    for (range part = {tasks.first, 0}; part.first < tasks.end; part.first = part.end) {
        uint64_t first_strip = part.first / e->strip_tasks;
        part.end = smaller((first_strip + round) * e->strip_tasks, tasks.end);
        if (e->weights && w->type != ET_PANELS_F32)
            unpack_round(self, e, (range){first_strip, divide_up(part.end, e->strip_tasks)});
        if (self->local % 2 == 0)
            multiply_round(self, e, first_strip, part);
    }
    if (!e->weights || (w->caching != ET_EVICTED && x->caching != ET_EVICTED))
        return;
    shire_barrier(self);
    evict_rows(self, x, sorted_row(command, e->rows.first), e->rows.end - e->rows.first);
    evict_rows(self, w, e->weights, w->shape[1]);
}

void run_experts(hart *self) {
    const et_command *command = self->command;
    uint64_t n_experts = command->src[0].shape[2], n_tiles = 0;
    uint64_t n_strips = divide_up(command->shape[0], strip_width(command));
    for (uint64_t number = 0; number <= n_experts; number++)
        n_tiles += expert_numbered(command, number).strip_tasks;
    range tasks = share_of(n_tiles * n_strips, self->rank, self->launch->n_shires);
    for (uint64_t number = 0, first = 0, end; first < tasks.end; number++, first = end) {
        expert e = expert_numbered(command, number);
        end = first + e.strip_tasks * n_strips;
        range own = {first > tasks.first ? first : tasks.first, smaller(end, tasks.end)};
        if (own.first < own.end)
            run_expert(self, &e, (range){own.first - first, own.end - first});
    }
    if (command->src[1].caching == ET_EVICTED)
        evict(command->src[1].address, ET_STARTS(n_experts) * sizeof(uint32_t));
}
