// Weights times many rows, on the tensor unit. A task is 16 tokens by a strip of panels.
//
// The unit multiplies in F32, since its F16 mode would flush subnormal weights and overflow on
// large activations. So a shire works in rounds: all its harts unpack some strips into its L2, and
// then its minions share the tasks that use them. Unpacked weights never leave the shire.
//
// Tasks are numbered by band of tokens, then by strip, then by the tokens within the band. A shire
// takes consecutive ones, so the activations of a band stay in its L2 while the weights pass by.
#include "drivers/et/kernels/strips.h"

typedef struct layout {
    uint64_t depth;
    uint64_t strip_panels, strip_tasks;
    uint64_t band_strips, matrix_bands;
} layout;

INLINE place band_numbered(const et_command *command, const layout *l, uint64_t band) {
    place at = matrix_numbered(command, band / l->matrix_bands);
    at.i = band % l->matrix_bands * l->strip_tasks * ET_PANEL;
    return at;
}

INLINE place strip_numbered(const et_command *command, const layout *l, uint64_t strip) {
    place at = band_numbered(command, l, strip / l->band_strips);
    at.column = strip % l->band_strips * l->strip_panels * ET_PANEL;
    return at;
}

static void unpack_round(hart *self, const layout *l, range strips) {
    const et_command *command = self->command;
    uint64_t length = piece_length(&command->src[0]);
    uint64_t panel_pieces = divide_up(l->depth, length);
    uint64_t n_pieces = (strips.end - strips.first) * l->strip_panels * panel_pieces;
    shire_barrier(self); // the last round, or command, may still be in use
    for (uint64_t piece = self->local; piece < n_pieces; piece += ET_SHIRE_HARTS) {
        uint64_t slot = piece / panel_pieces, first = piece % panel_pieces * length;
        place at = strip_numbered(command, l, strips.first + slot / l->strip_panels);
        at.column += slot % l->strip_panels * ET_PANEL;
        if (at.column >= command->shape[0])
            continue;
        panel p = panel_for(command, &at);
        unpack_panel(&p, (range){first, smaller(first + length, l->depth)},
                     self->shire_memory + slot * l->depth * ET_LINE);
    }
    shire_barrier(self);
}

// `weights` is where the strip's panels lie as F32.
static void run_task(hart *self, const layout *l, place at, uint64_t weights) {
    const et_command *command = self->command;
    const et_operand *x = &command->src[1];
    uint64_t n_tokens = smaller(ET_PANEL, command->shape[1] - at.i);
    uint64_t width = smaller(l->strip_panels * ET_PANEL, command->shape[0] - at.column);
    float *results =
        multiply_strip(self, row_address(x, at.i, at.j, at.k), n_tokens, weights, l->depth, width);
    for (uint64_t row = 0; row < n_tokens; row++, at.i++, results += STRIP_WIDTH) {
        if (residue_of_results(results, width) != 0)
            spread_nan(row_address(x, at.i, at.j, at.k), l->depth, results, width);
        finish_tile(self, &at, results, width);
    }
}

static void multiply_round(hart *self, const layout *l, range strips, range tasks) {
    const et_command *command = self->command;
    uint64_t first = strips.first * l->strip_tasks;
    uint64_t end = smaller(tasks.end, strips.end * l->strip_tasks);
    for (uint64_t task = (first > tasks.first ? first : tasks.first) + self->local / 2; task < end;
         task += ET_SHIRE_MINIONS) {
        uint64_t strip = task / l->strip_tasks;
        place at = strip_numbered(command, l, strip);
        uint64_t weights = command->src[0].type == ET_PANELS_F32
                               ? panel_for(command, &at).address
                               : self->shire_memory +
                                     (strip - strips.first) * l->strip_panels * l->depth * ET_LINE;
        at.i += task % l->strip_tasks * ET_PANEL;
        if (at.i < command->shape[1])
            run_task(self, l, at, weights);
    }
}

static void evict_operands(hart *self, const layout *l, range bands) {
    const et_command *command = self->command;
    const et_operand *w = &command->src[0], *x = &command->src[1];
    shire_barrier(self);
    for (uint64_t band = bands.first; band < bands.end; band++) {
        place at = band_numbered(command, l, band);
        evict_rows(self, x, address_of(x, &at),
                   smaller(l->strip_tasks * ET_PANEL, x->shape[1] - at.i));
        if (band == bands.first || at.i == 0)
            evict_rows(self, w, weights_for(command, &at), w->shape[1]);
    }
}

void run_matmul(hart *self, range tasks) {
    const et_command *command = self->command;
    layout l = {.depth = command->src[0].shape[0],
                .strip_panels = command->params.matmul.strip_panels,
                .strip_tasks = command->params.matmul.band_tiles};
    l.matrix_bands = divide_up(command->shape[1], l.strip_tasks * ET_PANEL);
    l.band_strips = divide_up(command->shape[0], l.strip_panels * ET_PANEL);
    range all = {tasks.first / l.strip_tasks, divide_up(tasks.end, l.strip_tasks)};
    for (range strips = {all.first, 0}; strips.first < all.end; strips.first = strips.end) {
        strips.end = smaller(strips.first + command->params.matmul.round_strips, all.end);
        if (command->src[0].type != ET_PANELS_F32)
            unpack_round(self, &l, strips);
        if (self->local % 2 == 0)
            multiply_round(self, &l, strips, tasks);
    }
    if (command->src[0].caching == ET_EVICTED || command->src[1].caching == ET_EVICTED)
        evict_operands(self, &l,
                       (range){all.first / l.band_strips, divide_up(all.end, l.band_strips)});
}
