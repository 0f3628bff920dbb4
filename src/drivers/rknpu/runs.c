#include "drivers/rknpu/runs.h"

#include "util/util.h"

#include <math.h>

// Binding from two threads at once has given wrong answers.
static pthread_mutex_t binding = PTHREAD_MUTEX_INITIALIZER;

static rig_status bind(const rig_npu_run *run, int operand, rig_why *why) {
    rig_npu_context *context = run->context;
    const rig_npu_memory *memory = run->operands[operand];
    if (context->bound[operand] == memory->serial)
        return RIG_OK;
    pthread_mutex_lock(&binding);
    int code = run->npu->failure.has_come
                   ? -1
                   : run->npu->vendor.calls.matmul_set_io_mem(context->handle, memory->vendor,
                                                              &context->operands[operand]);
    pthread_mutex_unlock(&binding);
    context->bound[operand] = code == 0 ? memory->serial : 0;
    return rig_rknn_check(code, "rknn_matmul_set_io_mem", why);
}

// An element whose answer is about zero would not show a run that wrote only zeros.
static rig_status check_one_element(const rig_npu_run *run, rig_why *why) {
    enum { MOST_TRIES = 4 };
    rig_npu_spot_check check = {0};
    uint64_t at = run->number;
    for (int i = 0; i < MOST_TRIES && fabs(check.expected) <= check.slack; i++) {
        at = rig_mix(at, i + 1);
        check.row = (int)(at % run->n_rows);
        check.column = (int)((at >> 32) % run->n_columns);
        rig_npu_predict(run->npu, run, &check);
    }
    return rig_npu_compare(run->npu, run, &check, why);
}

// A fault may lie in one shape, or in its far rows or columns. So when a context first reaches
// them, an element is checked in each row and in each tile of columns.
static rig_status prove(const rig_npu_run *run, rig_why *why) {
    enum { COLUMN_STEP = 4 };
    rig_npu_context *context = run->context;
    int first_row = run->n_columns > context->n_proven_columns ? 0 : context->n_proven_rows;
    int n_rows = run->n_rows - first_row, n_steps = (int)rig_divide_up(run->n_columns, COLUMN_STEP);
    for (int i = 0; n_rows > 0 && i < (first_row ? n_rows : rig_max(n_rows, n_steps)); i++) {
        rig_npu_spot_check check = {
            .row = first_row + i % n_rows,
            .column = (int)rig_max(0, run->n_columns - 1 - i % n_steps * COLUMN_STEP)};
        rig_npu_predict(run->npu, run, &check);
        RIG_TRY(rig_npu_compare(run->npu, run, &check, why));
    }
    context->n_proven_rows = (int)rig_max(context->n_proven_rows, run->n_rows);
    context->n_proven_columns = (int)rig_max(context->n_proven_columns, run->n_columns);
    return RIG_OK;
}

static rig_status go_through(const rig_npu_run *run, bool *out_has_stalled, rig_why *why) {
    const rknn_library *calls = &run->npu->vendor.calls;
    for (int operand = RKNN_A; operand < RKNN_OPERANDS; operand++)
        RIG_TRY(bind(run, operand, why));
    int code = calls->matmul_run(run->context->handle);
    *out_has_stalled = code != 0;
    RIG_TRY(rig_rknn_check(code, "rknn_matmul_run", why));
    if (run->npu->failure.has_come)
        return RIG_OK;
    RIG_TRY(rig_rknn_check(
        calls->mem_sync(run->context->handle, run->operands[RKNN_C]->vendor, RKNN_SYNC_FROM_DEVICE),
        "rknn_mem_sync", why));
    RIG_TRY(check_one_element(run, why));
    return prove(run, why);
}

// A hung NPU takes seconds over each call, so nothing more is asked of one that has failed.
static void perform(rig_npu_task *task) {
    const rig_npu_run *run = (const rig_npu_run *)task;
    rig_npu_failure *failure = &run->npu->failure;
    bool has_stalled = false;
    rig_why why;
    if (failure->has_come || go_through(run, &has_stalled, &why) == RIG_OK ||
        atomic_exchange(&failure->has_come, true))
        return;
    failure->has_stalled = has_stalled;
    failure->why = why;
}

static rig_status report_failure(rig_npu *npu, rig_why *why) {
    if (!npu->failure.has_come)
        return RIG_OK;
    rig_npu_drain(&npu->vendor.lanes);
    npu->cache.is_out_of_room = false;
    return rig_fail(why, RIG_DEVICE_ERROR, "%s", npu->failure.why.text);
}

rig_status rig_npu_submit(rig_npu *npu, rig_npu_run *run, rig_why *why) {
    RIG_TRY(report_failure(npu, why));
    if (!run->context)
        RIG_TRY(rig_npu_context_for(&npu->cache, run->shape, rig_npu_core_at(npu, run->place),
                                    rig_npu_lane_at(npu, run->place), run->place, &run->context,
                                    why));
    run->task.perform = perform;
    run->npu = npu;
    run->number = ++npu->n_runs;
    rig_npu_turn_to_domain(&npu->vendor, run->shape.domain);
    rig_npu_give(&npu->vendor.lanes, run->context->lane, &run->task);
    return RIG_OK;
}

rig_status rig_npu_submit_all(rig_npu *npu, rig_npu_run *runs, int n_runs, rig_why *why) {
    rig_status status = RIG_OK;
    for (int i = 0; i < n_runs && status == RIG_OK; i++) {
        runs[i].context = NULL;
        status = rig_npu_submit(npu, &runs[i], why);
    }
    if (status != RIG_OK)
        rig_npu_drain(&npu->vendor.lanes);
    return status;
}

rig_status rig_npu_await(rig_npu *npu, const rig_npu_run *runs, int n_runs, rig_why *why) {
    for (int i = 0; i < n_runs; i++)
        rig_npu_await_task(&npu->vendor.lanes, &runs[i].task);
    RIG_TRY(report_failure(npu, why));
    npu->vendor.services->count("npu_runs", n_runs);
    return RIG_OK;
}
