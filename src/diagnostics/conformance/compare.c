#include "diagnostics/conformance/compare.h"

#include "diagnostics/conformance/agreement.h"
#include "diagnostics/conformance/samples.h"
#include "runtime/memory.h"
#include "util/util.h"

#include <math.h>
#include <stdlib.h>

// A stated error is an average, which a few dozen elements can miss by far. Small results, and
// those that come of rounding few inputs, are gathered over several inputs and judged together.
enum { ENOUGH_ELEMENTS = 256, MOST_ROUNDS = 8 };

typedef struct comparison {
    rig_program *programs[2];
    const rig_graph *graph;
    double stated;
    int n_rounds;
    char *results[2]; // each visible value's rounds, one after another
} comparison;

static bool is_visible(const rig_value *value) {
    return value->role != RIG_ROLE_PRIVATE && value->role != RIG_ROLE_CONSTANT;
}

static size_t share_of(const comparison *c, const rig_value *value) {
    return is_visible(value) ? rig_align(c->n_rounds * value->size) : 0;
}

static rig_status write_samples(const comparison *c, int round, float magnitude, uint64_t *seed,
                                rig_why *why) {
    for (int i = 0; i < c->graph->n_values; i++) {
        const rig_value *value = c->graph->values[i];
        bool is_constant = value->role == RIG_ROLE_CONSTANT;
        if (value->role == RIG_ROLE_PRIVATE || value->role == RIG_ROLE_OUTPUT ||
            (is_constant && round > 0))
            continue;
        char *sample = value->memory->bytes; // the first program's own
        RIG_TRY(rig_memory_before_write(value->memory, rig_value_range(value), why));
        rig_fill_sample(c->graph, value, is_constant ? magnitude : 1, seed, sample);
        RIG_TRY(rig_program_write(c->programs[1], value->whole->name, sample, value->size, why));
    }
    return RIG_OK;
}

static rig_status run_side(const comparison *c, int side, int round, rig_why *why) {
    RIG_TRY(rig_program_run(c->programs[side], why));
    char *out = c->results[side];
    for (int i = 0; i < c->graph->n_values; out += share_of(c, c->graph->values[i++])) {
        const rig_value *value = c->graph->values[i];
        if (is_visible(value))
            RIG_TRY(rig_program_read(c->programs[side], value->whole->name,
                                     out + round * value->size, value->size, why));
    }
    return RIG_OK;
}

// The rounds count as more of the last axis.
static rig_status judge(const comparison *c, double tolerance, rig_why *why) {
    size_t at = 0;
    for (int i = 0; i < c->graph->n_values; at += share_of(c, c->graph->values[i++])) {
        rig_value all = *c->graph->values[i];
        rig_tensor whole = *all.whole;
        whole.shape[RIG_RANK - 1] *= c->n_rounds;
        all.size *= c->n_rounds;
        all.whole = &whole;
        rig_results results = {.found = c->results[0] + at,
                               .expected = c->results[1] + at,
                               .coarser = sqrt(c->stated / RIG_AS_INT8)};
        if (is_visible(&all) &&
            !rig_agree(c->graph, &all, results,
                       fmax(tolerance, rig_tolerance_for(c->stated, &whole)), why))
            return RIG_DEVICE_ERROR;
    }
    return RIG_OK;
}

static int count_rounds(const comparison *c) {
    int64_t n_rounds = 1;
    for (int i = 0; i < c->graph->n_values && c->stated > 0; i++) {
        const rig_value *value = c->graph->values[i];
        if (value->role == RIG_ROLE_OUTPUT ||
            (value->role == RIG_ROLE_INPUT && rig_is_float(value->whole->type)))
            n_rounds = rig_max(
                n_rounds, rig_divide_up(ENOUGH_ELEMENTS, rig_max(1, rig_elements(value->whole))));
    }
    return (int)rig_min(n_rounds, MOST_ROUNDS);
}

static rig_status compare(const comparison *c, double tolerance, float magnitude, uint64_t *seed,
                          rig_why *why) {
    for (int round = 0; round < c->n_rounds; round++) {
        RIG_TRY(write_samples(c, round, magnitude, seed, why));
        for (int side = 0; side < 2; side++)
            RIG_TRY(run_side(c, side, round, why));
    }
    return judge(c, tolerance, why);
}

rig_status rig_compare_programs(rig_program *tested, rig_program *trusted, double tolerance,
                                float magnitude, uint64_t *seed, rig_why *why) {
    comparison c = {.programs = {tested, trusted},
                    .graph = tested->graph,
                    .stated = rig_stated_error(tested->session->target.devices[RIG_ON_DEVICE],
                                               tested->plan->graph, NULL)};
    c.n_rounds = count_rounds(&c);
    size_t total = 1;
    for (int i = 0; i < c.graph->n_values; i++)
        total += share_of(&c, c.graph->values[i]);
    c.results[0] = malloc(total);
    c.results[1] = malloc(total);
    rig_status status = c.results[0] && c.results[1]
                            ? compare(&c, tolerance, magnitude, seed, why)
                            : rig_fail(why, RIG_NO_MEMORY, "no memory for samples");
    free(c.results[0]);
    free(c.results[1]);
    return status;
}
