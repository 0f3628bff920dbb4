// Measures a board's own constants for the cost model. Each is the quickest of a few tries.
#include "drivers/rknpu/runs.h"
#include "drivers/rknpu/timeline.h"
#include "drivers/rknpu/weights.h"

#include <math.h>
#include <stdlib.h>

enum { N_TRIES = 5, M = RIG_NPU_TALLEST_TILE, K = 2048, N = 1024 };

static double now(const rig_npu *npu) {
    return rig_npu_seconds_now(&npu->vendor.calls);
}

// One shape on every core, with its operands bound already.
static rig_status time_round(rig_npu *npu, rig_npu_shape shape, double *out_seconds, rig_why *why) {
    rig_npu_run runs[RIG_NPU_MOST_CORES];
    rig_npu_return_all_buffers(&npu->cache);
    for (int i = 0; i < npu->n_cores; i++)
        RIG_TRY(rig_npu_make_trial(npu, shape, i, &runs[i], why));
    *out_seconds = INFINITY;
    for (int i = 0; i < N_TRIES; i++) {
        double start = now(npu);
        RIG_TRY(rig_npu_submit_all(npu, runs, npu->n_cores, why));
        RIG_TRY(rig_npu_await(npu, runs, npu->n_cores, why));
        *out_seconds = fmin(*out_seconds, now(npu) - start);
    }
    return RIG_OK;
}

// The part of a measured time that other costs do not explain. It is at least a tenth, so that
// noise cannot make it zero.
static double rest_of(double seconds, double explained) {
    return fmax(seconds - explained, seconds / 10);
}

static rig_status time_runs(rig_npu *npu, rig_npu_type usual, rig_npu_costs *costs, rig_why *why) {
    double seconds;
    int64_t n_weights = (int64_t)npu->n_cores * K * N;
    RIG_TRY(time_round(npu, (rig_npu_shape){usual, 1, 32, 64, 0}, &costs->run_seconds, why));
    RIG_TRY(time_round(npu, (rig_npu_shape){usual, 1, K, N, 0}, &seconds, why));
    costs->bytes_per_second =
        (double)rig_npu_size_in_b(usual, n_weights) / rest_of(seconds, costs->run_seconds);
    for (rig_npu_type type = 0; type < RIG_NPU_TYPES; type++) {
        if (!npu->has_type[type])
            continue;
        RIG_TRY(time_round(npu, (rig_npu_shape){type, M, K, N, 0}, &seconds, why));
        double streaming = (double)rig_npu_size_in_b(type, n_weights) / costs->bytes_per_second;
        costs->operations_per_second[type] =
            2.0 * M * (double)n_weights / rest_of(seconds, costs->run_seconds + streaming);
    }
    return RIG_OK;
}

typedef struct call_times {
    double context, bind, sync;
} call_times;

// Making a context, and syncing and binding its B.
static rig_status time_calls(rig_npu *npu, rig_npu_shape shape, call_times *out, rig_why *why) {
    rig_npu_run run;
    rig_npu_return_all_buffers(&npu->cache);
    RIG_TRY(rig_npu_make_trial(npu, shape, 0, &run, why));
    *out = (call_times){INFINITY, INFINITY, INFINITY};
    for (int i = 0; i < N_TRIES; i++) {
        rig_npu_context context;
        double start = now(npu);
        RIG_TRY(rig_npu_send(&npu->vendor, run.operands[RKNN_B], why));
        double synced = now(npu);
        RIG_TRY(rig_npu_create_context(&npu->vendor, run.shape, npu->cores[0], 0, &context, why));
        double made = now(npu);
        int code = npu->vendor.calls.matmul_set_io_mem(context.handle, run.operands[RKNN_B]->vendor,
                                                       &context.operands[RKNN_B]);
        *out = (call_times){fmin(out->context, made - synced), fmin(out->bind, now(npu) - made),
                            fmin(out->sync, synced - start)};
        rig_npu_destroy_context(&npu->vendor, context.handle);
        RIG_TRY(rig_rknn_check(code, "rknn_matmul_set_io_mem", why));
    }
    return RIG_OK;
}

static rig_status time_setting_up(rig_npu *npu, rig_npu_type usual, rig_npu_costs *costs,
                                  rig_why *why) {
    call_times small, large;
    RIG_TRY(time_calls(npu, (rig_npu_shape){usual, 1, 32, 64, 0}, &small, why));
    RIG_TRY(time_calls(npu, (rig_npu_shape){usual, M, K, N, 0}, &large, why));
    double size = (double)rig_npu_size_in_b(usual, (int64_t)K * N);
    costs->bind_seconds = small.bind;
    costs->sync_seconds = small.sync;
    costs->bound_bytes_per_second = size / rest_of(large.bind, small.bind);
    costs->synced_bytes_per_second = size / rest_of(large.sync, small.sync);
    costs->context_seconds = large.context;
    if (!npu->has_type[RIG_NPU_INT4])
        return RIG_OK;
    RIG_TRY(time_calls(npu, (rig_npu_shape){RIG_NPU_INT4, M, K, N, 0}, &large, why));
    costs->int4_context_seconds = large.context;
    return RIG_OK;
}

typedef struct rounding_trial {
    const rig_npu *npu;
    rig_job job;
    rig_npu_operand a;
} rounding_trial;

enum { TRIAL_ROWS = 512, TRIAL_LENGTH = 1536 };

static void make_up_row(const void *source, int64_t row, float *out, int thread) {
    (void)source, (void)thread;
    for (int i = 0; i < TRIAL_LENGTH; i++)
        out[i] = (float)(i ^ (int)row);
}

static void round_some_rows(void *data, int64_t task, int thread) {
    const rounding_trial *trial = data;
    rig_npu_write_rows(trial->npu, &trial->job, &trial->a, task * RIG_NPU_ROW_STEP,
                       (task + 1) * RIG_NPU_ROW_STEP, thread);
}

static rig_status time_rounding(const rig_npu *npu, rig_context *context,
                                const rig_npu_pipeline *pipeline, rig_npu_costs *costs,
                                rig_why *why) {
    rig_npu_split split = rig_npu_split_for(npu, pipeline, TRIAL_LENGTH, 1, false);
    rig_npu_rotation *rotation = rig_npu_rotation_new(TRIAL_LENGTH, 0);
    float scales[TRIAL_ROWS];
    rounding_trial trial = {
        npu,
        {.isa = npu->isa, .context = context},
        {&split, rotation, TRIAL_ROWS, {NULL}, scales, TRIAL_ROWS, make_up_row, NULL, NULL, NULL}};
    bool has_memory =
        rotation && rig_job_reserve(&trial.job, sizeof(uint16_t) * TRIAL_ROWS * TRIAL_LENGTH,
                                    rig_npu_writing_scratch(&split));
    trial.a.segments[0] = trial.job.shared;
    double seconds = INFINITY;
    for (int i = 0; has_memory && i < N_TRIES; i++) {
        double start = now(npu);
        context->parallel(context, TRIAL_ROWS / RIG_NPU_ROW_STEP, round_some_rows, &trial);
        rig_npu_note_rows(&npu->vendor.calls, TRIAL_ROWS, TRIAL_LENGTH, 1);
        seconds = fmin(seconds, now(npu) - start);
    }
    costs->elements_per_second = TRIAL_ROWS * TRIAL_LENGTH / seconds;
    free(rotation);
    return has_memory ? RIG_OK : rig_fail(why, RIG_NO_MEMORY, "no memory to time the processor");
}

rig_status rig_npu_calibrate(rig_npu *npu, rig_context *context, const rig_calibration *request,
                             FILE *page, rig_why *why) {
    const rig_npu_pipeline *usual =
        &rig_npu_pipelines[npu->has_type[RIG_NPU_INT8] ? RIG_W8A8_ROTATED : RIG_W16A16];
    rig_npu_costs measured = npu->costs;
    measured.cpu_operations_per_second = request->cpu_operations_per_second;
    measured.cpu_bytes_per_second = request->cpu_bytes_per_second;
    RIG_TRY(time_rounding(npu, context, usual, &measured, why));
    rig_why cause;
    rig_status status = time_runs(npu, usual->type, &measured, &cause);
    if (status == RIG_OK)
        status = time_setting_up(npu, usual->type, &measured, &cause);
    if (npu->failure.has_come)
        rig_npu_lose(npu, &cause);
    rig_npu_empty_cache(&npu->cache);
    if (status != RIG_OK)
        return rig_fail(why, status, "%s", cause.text);
    if (page)
        rig_npu_print_costs(measured, npu->costs, page);
    if (!request->saves)
        return RIG_OK;
    npu->costs = measured;
    return rig_npu_save_costs(npu, page, why);
}
