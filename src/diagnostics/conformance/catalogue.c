#include "diagnostics/conformance/catalogue.h"

#include "diagnostics/conformance/random_graph.h"
#include "ir/ops.h"
#include "util/util.h"

#include <stdlib.h>
#include <string.h>

enum { N_RANDOM_GRAPHS = 100, ALIGNMENT = 64 };

void rig_add_case(rig_catalogue *catalogue, rig_test_case fresh) {
    rig_arena *arena = &catalogue->arena;
    arena->failed |= !fresh.text;
    if (arena->failed)
        return;
    fresh.name = rig_arena_text(arena, fresh.name);
    fresh.text = rig_arena_text(arena, fresh.text);
    fresh.earlier = fresh.earlier ? rig_arena_text(arena, fresh.earlier) : NULL;
    RIG_APPEND(arena, catalogue->cases, catalogue->count, fresh);
}

static bool is_accepted(rig_catalogue *catalogue, const rig_sketch *sketch) {
    char *text = rig_sketch_text(sketch);
    rig_graph *graph = NULL;
    bool is_taken = text && rig_graph_parse(text, &graph, NULL) == RIG_OK &&
                    catalogue->accepts(catalogue->data, text);
    rig_graph_free(graph);
    free(text);
    return is_taken;
}

// Tries each type for the first operand, with the other floats as they are, all F32 and all F16.
static bool find_types(rig_catalogue *catalogue, rig_sketch *sketch) {
    static const rig_type others[] = {RIG_TYPE_OPAQUE, RIG_TYPE_F32, RIG_TYPE_F16};
    for (size_t o = 0; o < RIG_COUNT_OF(others); o++) {
        rig_sketch trial = *sketch;
        for (int i = 1; i < trial.n_operands && o > 0; i++)
            if (rig_is_float(trial.operands[i].type))
                trial.operands[i].type = others[o];
        for (int step = 0; step < (sketch->n_operands ? RIG_TYPE_COUNT : 1); step++) {
            trial.operands[0].type = (sketch->operands[0].type + step) % RIG_TYPE_COUNT;
            if (is_accepted(catalogue, &trial)) {
                *sketch = trial;
                return true;
            }
        }
    }
    return false;
}

// A form that the device declines would hide every property that is crossed with it. So it moves to
// the nearest that the device takes: of other types, or in whole tiles.
static bool adapt(rig_catalogue *catalogue, rig_sketch *sketch) {
    rig_sketch aligned = *sketch;
    for (int i = 0; i < aligned.n_operands; i++)
        for (int64_t *length = aligned.operands[i].shape; length < aligned.operands[i].shape + 2;
             length++)
            *length = *length > 1 ? rig_divide_up(*length, ALIGNMENT) * ALIGNMENT : 1;
    if (find_types(catalogue, sketch))
        return true;
    if (!find_types(catalogue, &aligned))
        return false;
    *sketch = aligned;
    return true;
}

typedef struct collector {
    rig_suite suite; // first, so that collect() can find the whole
    rig_catalogue *catalogue;
    rig_op op;
    int count;
    bool has_form; // that the device takes
} collector;

static void collect(rig_suite *suite, const char *text) {
    collector *self = (collector *)suite;
    char name[128];
    snprintf(name, sizeof name, "%s/fixed/%s %d", rig_ops[self->op]->name, suite->family,
             ++self->count);
    rig_add_case(self->catalogue, (rig_test_case){name, text, .tolerance = suite->tolerance,
                                                  .magnitude = suite->magnitude});
}

// The device may take only a function or an attribute that no form has.
static void borrow_form(rig_suite *suite, const char *text) {
    collector *self = (collector *)suite;
    rig_sketch sketch;
    if (self->has_form || !rig_sketch_parse(text, &sketch) || sketch.op != self->op ||
        !is_accepted(self->catalogue, &sketch))
        return;
    self->has_form = true;
    rig_cross(self->catalogue, &sketch, "accepted", false);
}

static void add_op(rig_catalogue *catalogue, rig_op op) {
    const rig_op_info *info = rig_ops[op];
    collector self = {.suite.run = borrow_form, .catalogue = catalogue, .op = op};
    for (const rig_op_form *form = info->forms; form && form->name; form++) {
        rig_sketch sketch;
        if (!rig_sketch_parse(form->text, &sketch)) {
            catalogue->arena.failed = true;
            return;
        }
        self.has_form |= adapt(catalogue, &sketch);
        rig_cross(catalogue, &sketch, form->name, form == info->forms);
    }
    if (!info->cases)
        return;
    if (info->forms && !self.has_form)
        info->cases(&self.suite);
    self.suite.run = collect;
    info->cases(&self.suite);
}

void rig_fill_catalogue(rig_catalogue *catalogue) {
    for (rig_op op = 0; op < RIG_OP_COUNT; op++)
        add_op(catalogue, op);
    for (int seed = 1; seed <= N_RANDOM_GRAPHS; seed++) {
        char name[32], *text = rig_random_graph(seed, seed % 2 ? 3 : 23);
        snprintf(name, sizeof name, "random/graph %d", seed);
        rig_add_case(catalogue, (rig_test_case){name, text, .tolerance = RIG_AS_INT8,
                                                .magnitude = 0.5F, .is_shared = true});
        free(text);
    }
}
