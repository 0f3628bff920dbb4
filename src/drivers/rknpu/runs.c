// The library's run blocks, so each core but the first has a thread: a lane. Everything else is
// done by the caller, since binding from two threads at once has given wrong answers.
#include "drivers/rknpu/runs.h"

#include "os/cores.h"
#include "util/util.h"

#include <math.h>

typedef struct lane {
    const rig_npu *npu;
    const rig_npu_run *run;
    rig_npu_context *context;
    uint64_t number;
    rig_npu_spot_check spot_check;
    int code;
} lane;

// An element whose answer is about zero would not show a run that wrote only zeros.
static void choose_spot_check(lane *self) {
    enum { MOST_TRIES = 4 };
    uint64_t place = self->number;
    for (int i = 0; i < MOST_TRIES; i++) {
        place = rig_mix(place, i + 1);
        self->spot_check =
            (rig_npu_spot_check){.row = (int)(place % self->run->n_rows),
                                 .column = (int)((place >> 32) % self->run->n_columns)};
        rig_npu_predict(self->npu, self->run, &self->spot_check);
        if (fabs(self->spot_check.expected) > self->spot_check.slack)
            return;
    }
}

static void drive(void *data) {
    lane *self = data;
    choose_spot_check(self);
    self->code = self->npu->vendor.calls.matmul_run(self->context->handle);
}

static void keep_to_big_cores(void *unused) {
    (void)unused;
    cpu_set_t big;
    if (rig_find_big_cores(&big))
        sched_setaffinity(0, sizeof big, &big);
}

static rig_status load(rig_npu *npu, lane *self, const rig_npu_run *run, rig_why *why) {
    rig_npu_context *context;
    RIG_TRY(rig_npu_context_for(&npu->cache, run->shape, run->core, &context, why));
    for (int operand = RKNN_A; operand < RKNN_OPERANDS; operand++)
        RIG_TRY(rig_npu_bind(&npu->vendor, context, operand, run->operands[operand], why));
    *self = (lane){npu, run, context, .number = ++npu->n_runs};
    return RIG_OK;
}

// A lane whose thread the system refused takes its turn on this one.
static void drive_all(rig_proxy *threads, lane *lanes, int count) {
    for (int i = 0; i < count; i++) {
        if (i > 0 && !threads[i].is_running && rig_proxy_start(&threads[i])) {
            rig_proxy_begin(&threads[i], keep_to_big_cores, NULL);
            rig_proxy_finish(&threads[i]);
        }
        rig_proxy_begin(&threads[i], drive, &lanes[i]);
    }
    for (int i = 0; i < count; i++)
        rig_proxy_finish(&threads[i]);
}

// A fault may lie in one shape, or in its far rows or columns. So when a context first reaches
// them, an element is checked in each row and in each tile of columns.
static rig_status prove(const lane *self, rig_why *why) {
    enum { COLUMN_STEP = 4 };
    rig_npu_context *context = self->context;
    const rig_npu_run *run = self->run;
    int first_row = run->n_columns > context->n_proven_columns ? 0 : context->n_proven_rows;
    int n_rows = run->n_rows - first_row, n_steps = (int)rig_divide_up(run->n_columns, COLUMN_STEP);
    for (int i = 0; n_rows > 0 && i < (first_row ? n_rows : rig_max(n_rows, n_steps)); i++) {
        rig_npu_spot_check check = {
            .row = first_row + i % n_rows,
            .column = (int)rig_max(0, run->n_columns - 1 - i % n_steps * COLUMN_STEP)};
        rig_npu_predict(self->npu, run, &check);
        RIG_TRY(rig_npu_compare(self->npu, run, &check, why));
    }
    context->n_proven_rows = (int)rig_max(context->n_proven_rows, run->n_rows);
    context->n_proven_columns = (int)rig_max(context->n_proven_columns, run->n_columns);
    return RIG_OK;
}

rig_status rig_npu_run_all(rig_npu *npu, const rig_npu_run *runs, int n_runs, rig_why *why) {
    lane lanes[RIG_NPU_MOST_CORES] = {0};
    npu->has_stalled = false;
    for (int i = 0; i < n_runs; i++)
        RIG_TRY(load(npu, &lanes[i], &runs[i], why));
    drive_all(npu->threads, lanes, n_runs);
    npu->has_stalled = lanes[0].code != 0;
    for (int i = 0; i < n_runs; i++)
        RIG_TRY(rig_rknn_check(lanes[i].code, "rknn_matmul_run", why));
    for (int i = 0; i < n_runs; i++) {
        RIG_TRY(rig_npu_sync(&npu->vendor, runs[i].operands[RKNN_C], RKNN_SYNC_FROM_DEVICE, why));
        RIG_TRY(rig_npu_compare(npu, &runs[i], &lanes[i].spot_check, why));
        RIG_TRY(prove(&lanes[i], why));
    }
    npu->vendor.services->count("npu_runs", n_runs);
    return RIG_OK;
}
