#include "cli/bench.h"
#include "diagnostics/conformance/samples.h"
#include "engine/program.h"
#include "os/system.h"
#include "runtime/memory.h"
#include "util/util.h"

#include <string.h>

static const double seconds_for_each = 0.3;

// Random numbers are slow to make, and a few rows of them time the same as many.
static void fill_repeating(const rig_graph *graph, rig_value value, uint64_t *seed, char *bytes) {
    rig_tensor first_rows = *value.whole;
    first_rows.shape[1] = rig_min(first_rows.shape[1], 32);
    first_rows.shape[2] = first_rows.shape[3] = 1;
    value.whole = &first_rows;
    rig_fill_sample(graph, &value, 1, seed, bytes);
    for (size_t size = rig_extent(&first_rows), done = size; done < value.size; done += size)
        memcpy(bytes + done, bytes, size < value.size - done ? size : value.size - done);
}

static rig_status fill(rig_program *program, rig_why *why) {
    uint64_t seed = 0;
    for (int i = 0; i < program->graph->n_values; i++) {
        const rig_value *value = program->graph->values[i];
        if (value->role == RIG_ROLE_OUTPUT)
            continue;
        RIG_TRY(rig_memory_before_write(value->memory, rig_value_range(value), why));
        if (value->memory->repacking == RIG_REPACK_NOT_MAPPED) { // a model's weights would be
            value->memory->repacking = RIG_REPACK;
            rig_session_unbind(program->session);
        }
        fill_repeating(program->graph, *value, &seed, value->memory->bytes);
    }
    return RIG_OK;
}

static size_t bytes_in(const rig_graph *graph) {
    size_t bytes = 0;
    for (int i = 0; i < graph->n_values; i++)
        bytes += graph->values[i]->size;
    return bytes;
}

static rig_status time_program(rig_program *program, rig_device *device, rig_timing *out,
                               rig_why *why) {
    const rig_node *node = program->plan->graph->nodes[0];
    rig_offer offer;
    if (node->notes->place != RIG_ON_DEVICE || !rig_device_accepts(device, node, &offer, NULL))
        return rig_fail(why, RIG_UNSUPPORTED, "%s", node->notes->why_placed);
    RIG_TRY(fill(program, why));
    RIG_TRY(rig_program_run(program, why)); // packs, uploads and warms up

    double times[RIG_MOST_RUNS], total = 0;
    int count = 0;
    for (; count < RIG_MOST_RUNS && total < seconds_for_each; total += times[count++]) {
        double start = rig_seconds_now();
        RIG_TRY(rig_program_run(program, why));
        times[count] = rig_seconds_now() - start;
    }
    if (program->session->has_given_back)
        return rig_fail(why, RIG_DEVICE_ERROR, "the device gave the work back to the CPU");
    *out = (rig_timing){rig_median(times, count), offer.seconds, bytes_in(program->graph)};
    return RIG_OK;
}

rig_status rig_time_graph(rig_device *device, int n_threads, const char *text, rig_timing *out,
                          rig_why *why) {
    rig_graph *graph;
    rig_program *program;
    RIG_TRY(rig_graph_parse(text, &graph, why));
    rig_status status =
        rig_program_compile_with(device, graph, &(rig_options){.place_all = true}, &program, why);
    if (status == RIG_OK) {
        rig_program_set_threads(program, n_threads);
        status = time_program(program, device, out, why);
        rig_program_free(program);
    }
    rig_graph_free(graph);
    return status;
}
