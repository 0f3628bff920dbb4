#include "engine/calibration.h"

#include "engine/program.h"
#include "os/system.h"
#include "runtime/memory.h"
#include "util/log.h"

#include <math.h>
#include <string.h>

// One row meets more weights than a board's caches hold.
enum { LENGTH = 2048, STREAMED_WIDTH = 16384, PROMPT_WIDTH = 2048, PROMPT_ROWS = 128 };

// Long enough for a governor to raise the clock.
static const double seconds_for_each = 0.25;

static rig_status time_runs(rig_program *program, double *out_seconds, rig_why *why) {
    for (int i = 0; i < program->graph->n_values; i++) {
        const rig_value *value = program->graph->values[i];
        RIG_TRY(rig_memory_before_write(value->memory, rig_value_range(value), why));
        memset(value->memory->bytes, 0x31, value->size); // an ordinary number in any type
    }
    *out_seconds = INFINITY;
    double first = rig_seconds_now(), start = first;
    for (int i = 0; i < 2 || start - first < seconds_for_each; i++) {
        RIG_TRY(rig_program_run(program, why));
        double end = rig_seconds_now();
        *out_seconds = fmin(*out_seconds, end - start);
        start = end;
    }
    return RIG_OK;
}

static rig_status time_matmul(rig_device *cpu, int n_threads, int width, int n_rows,
                              double *out_seconds, rig_why *why) {
    char text[160];
    snprintf(text, sizeof text,
             "w = const q8_0 [%d,%d]\nx = input f32 [%d,%d]\ny = matmul w x\noutput y\n", LENGTH,
             width, LENGTH, n_rows);
    rig_graph *graph;
    rig_program *program;
    RIG_TRY(rig_graph_parse(text, &graph, why));
    rig_status status =
        rig_program_compile_with(cpu, graph, &(rig_options){.place_all = true}, &program, why);
    rig_graph_free(graph);
    RIG_TRY(status);
    rig_program_set_threads(program, n_threads);
    status = time_runs(program, out_seconds, why);
    rig_program_free(program);
    return status;
}

static rig_status calibrate_in(rig_context *context, rig_device *device, bool saves, FILE *page,
                               rig_why *why) {
    double prompt, token;
    RIG_TRY(time_matmul(device->cpu, context->n_threads, PROMPT_WIDTH, PROMPT_ROWS, &prompt, why));
    RIG_TRY(time_matmul(device->cpu, context->n_threads, STREAMED_WIDTH, 1, &token, why));
    rig_calibration request = {2.0 * LENGTH * PROMPT_WIDTH * PROMPT_ROWS / prompt,
                               (double)rig_row_size(RIG_TYPE_Q8_0, LENGTH) * STREAMED_WIDTH / token,
                               saves};
    if (saves) {
        device->shared_cpu.cpu_operations_per_second = request.cpu_operations_per_second;
        device->shared_cpu.cpu_bytes_per_second = request.cpu_bytes_per_second;
    }
    return device->calibration.calibrate(device->state, context, &request, page, why);
}

rig_status rig_calibrate(rig_device *device, bool saves, FILE *page, rig_why *why) {
    rig_session *session;
    RIG_TRY(rig_session_new(device, NULL, &(rig_options){0}, &session, why));
    rig_session_enter(session);
    rig_status status = calibrate_in(&session->context, device, saves, page, why);
    rig_session_leave(session);
    rig_session_free(session);
    return status;
}

void rig_calibrate_if_due(rig_device *device, const rig_options *options) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    if (options->place_all || !device->calibration.calibrate || rig_device_is_inherited(device))
        return;
    rig_why why;
    pthread_mutex_lock(&lock);
    if (device->calibration.is_due && rig_calibrate(device, true, NULL, &why) != RIG_OK)
        rig_log("%s will measure its speed again next time: %s", device->name, why.text);
    device->calibration.is_due = false;
    pthread_mutex_unlock(&lock);
}
