#include "conformance/compare.h"

#include "conformance/agreement.h"
#include "conformance/samples.h"

#include <math.h>
#include <stdlib.h>

typedef struct comparison {
    rig_program *programs[2];
    char *bytes[2]; // each large enough for any value
} comparison;

static rig_status write_samples(const comparison *c, float magnitude, uint64_t *seed,
                                rig_why *why) {
    const rig_graph *graph = c->programs[0]->graph;
    for (int i = 0; i < graph->n_values; i++) {
        const rig_value *value = graph->values[i];
        if (value->role == RIG_ROLE_PRIVATE || value->role == RIG_ROLE_OUTPUT)
            continue;
        rig_fill_sample(graph, value, value->role == RIG_ROLE_CONSTANT ? magnitude : 1, seed,
                        c->bytes[0]);
        for (int side = 0; side < 2; side++)
            RIG_TRY(rig_program_write(c->programs[side], value->whole->name, c->bytes[0],
                                      value->size, why));
    }
    return RIG_OK;
}

static rig_status run_and_compare(const comparison *c, double tolerance, rig_why *why) {
    const rig_graph *graph = c->programs[0]->graph;
    double stated = rig_stated_error(c->programs[0]->session->target.devices[RIG_ON_DEVICE],
                                     c->programs[0]->plan->graph);
    for (int side = 0; side < 2; side++)
        RIG_TRY(rig_program_run(c->programs[side], why));
    for (int i = 0; i < graph->n_values; i++) {
        const rig_value *value = graph->values[i];
        if (value->role == RIG_ROLE_PRIVATE || value->role == RIG_ROLE_CONSTANT)
            continue;
        for (int side = 0; side < 2; side++)
            RIG_TRY(rig_program_read(c->programs[side], value->whole->name, c->bytes[side],
                                     value->size, why));
        rig_results results = {.found = c->bytes[0], .expected = c->bytes[1]};
        if (!rig_agree(graph, value, results,
                       fmax(tolerance, rig_tolerance_for(stated, value->whole)), why))
            return RIG_DEVICE_ERROR;
    }
    return RIG_OK;
}

rig_status rig_compare_programs(rig_program *tested, rig_program *trusted, double tolerance,
                                float magnitude, uint64_t *seed, rig_why *why) {
    size_t largest = 1;
    for (int i = 0; i < tested->graph->n_values; i++)
        if (tested->graph->values[i]->size > largest)
            largest = tested->graph->values[i]->size;
    comparison c = {{tested, trusted}, {malloc(largest), malloc(largest)}};
    rig_status status = c.bytes[0] && c.bytes[1]
                            ? write_samples(&c, magnitude, seed, why)
                            : rig_fail(why, RIG_NO_MEMORY, "no memory for samples");
    if (status == RIG_OK)
        status = run_and_compare(&c, tolerance, why);
    free(c.bytes[0]);
    free(c.bytes[1]);
    return status;
}
