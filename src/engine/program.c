#include "engine/program.h"

#include "engine/calibration.h"
#include "engine/evaluate.h"
#include "passes/dump.h"
#include "runtime/execute.h"
#include "runtime/memory.h"

#include <stdlib.h>
#include <string.h>

enum { ONLY_UID = 1 }; // a program's graph never changes

const rig_options rig_literal_options = {.place_all = true, .skipped = "all"};

static rig_status check_names(const rig_graph *graph, const rig_value *value, rig_why *why) {
    for (int i = 0; i < value->id; i++)
        if (graph->values[i]->memory &&
            strcmp(graph->values[i]->whole->name, value->whole->name) == 0)
            return rig_fail(why, RIG_INVALID, "two tensors are called %s", value->whole->name);
    return RIG_OK;
}

static rig_status set_up(rig_program *program, rig_device *device, const rig_options *options,
                         rig_why *why) {
    const rig_graph *graph = program->graph;
    for (int i = 0; i < graph->n_values; i++) {
        rig_value *value = graph->values[i];
        if (value->role == RIG_ROLE_PRIVATE)
            continue;
        RIG_TRY(check_names(graph, value, why));
        RIG_TRY(rig_memory_new(device, NULL, value->size, &value->memory, why));
    }
    rig_calibrate_if_due(device, options);
    RIG_TRY(rig_session_new(device, NULL, options, &program->session, why));
    return rig_plan_for(program->session, graph, ONLY_UID, &program->plan, why);
}

rig_status rig_program_compile_with(rig_device *device, const rig_graph *graph,
                                    const rig_options *options, rig_program **out_program,
                                    rig_why *why) {
    *out_program = NULL;
    if (graph && graph->status != RIG_OK)
        return rig_fail(why, graph->status, "%s", graph->why.text);
    rig_program *program = graph ? calloc(1, sizeof *program) : NULL;
    if (program)
        program->graph = rig_graph_clone(graph);
    rig_status status = program && program->graph
                            ? set_up(program, device, options, why)
                            : rig_fail(why, RIG_NO_MEMORY, "no memory for a graph");
    if (status == RIG_OK)
        *out_program = program;
    else
        rig_program_free(program);
    return status;
}

rig_status rig_program_compile(rig_device *device, const rig_graph *graph,
                               rig_program **out_program, rig_why *why) {
    rig_settings settings;
    *out_program = NULL;
    RIG_TRY(rig_settings_read(&settings, why));
    return rig_program_compile_with(device, graph, &settings.options, out_program, why);
}

void rig_program_free(rig_program *program) {
    if (!program)
        return;
    rig_session_free(program->session);
    for (int i = 0; program->graph && i < program->graph->n_values; i++)
        rig_memory_free(program->graph->values[i]->memory);
    rig_graph_free(program->graph);
    free(program);
}

void rig_program_set_threads(rig_program *program, int n_threads) {
    rig_session_set_threads(program->session, n_threads);
}

static rig_status find_memory(const rig_program *program, const char *name, size_t size,
                              rig_memory **out_memory, rig_why *why) {
    for (int i = 0; i < program->graph->n_values; i++) {
        const rig_value *value = program->graph->values[i];
        if (!value->memory || strcmp(value->whole->name, name) != 0)
            continue;
        if (size != value->size)
            return rig_fail(why, RIG_INVALID, "%s holds %zu bytes, not %zu", name, value->size,
                            size);
        *out_memory = value->memory;
        return RIG_OK;
    }
    return rig_fail(why, RIG_NOT_FOUND, "no input, constant, state or output is called %s", name);
}

rig_status rig_program_write(rig_program *program, const char *name, const void *data, size_t size,
                             rig_why *why) {
    rig_memory *memory;
    RIG_TRY(find_memory(program, name, size, &memory, why));
    RIG_TRY(rig_memory_before_write(memory, (rig_range){0, size}, why));
    if (size > 0)
        memcpy(memory->bytes, data, size);
    return RIG_OK;
}

rig_status rig_program_read(rig_program *program, const char *name, void *data, size_t size,
                            rig_why *why) {
    rig_memory *memory;
    RIG_TRY(find_memory(program, name, size, &memory, why));
    RIG_TRY(rig_memory_before_read(memory, (rig_range){0, size}, why));
    if (size > 0)
        memcpy(data, memory->bytes, size);
    return RIG_OK;
}

rig_status rig_program_bind(rig_program *program, rig_why *why) {
    return rig_session_bound_plan(program->session, ONLY_UID)
               ? RIG_OK
               : rig_plan_for(program->session, program->graph, ONLY_UID, &program->plan, why);
}

rig_status rig_program_run(rig_program *program, rig_why *why) {
    RIG_TRY(rig_program_bind(program, why));
    return rig_plan_execute(program->plan, program->session, why);
}

char *rig_program_print(const rig_program *program) {
    return rig_print_compiled(program->plan->graph, &program->session->target);
}
