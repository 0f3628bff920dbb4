// The library's run blocks, so each core but the first has a thread: a lane. Everything else is
// done by the caller, since binding from two threads at once has given wrong answers.
#include "drivers/rknpu/runs.h"

#include "drivers/rknpu/spot_check.h"
#include "os/cores.h"
#include "os/system.h"
#include "util/util.h"

#include <math.h>
#include <semaphore.h>
#include <stdlib.h>

typedef struct lane {
    const rig_npu *npu;
    const rig_npu_run *run; // NULL ends the thread
    rknn_context context;
    uint64_t number;
    rig_npu_spot_check spot_check;
    int code;
    bool has_thread;
    pthread_t thread;
    sem_t start, done;
} lane;

struct rig_npu_lanes {
    lane each[RIG_NPU_MOST_CORES];
    uint64_t n_runs;
};

static void await(sem_t *semaphore) {
    while (sem_wait(semaphore) != 0)
        continue;
}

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

static void drive(lane *self) {
    choose_spot_check(self);
    self->code = self->npu->vendor.calls.matmul_run(self->context);
}

static void *serve(void *argument) {
    lane *self = argument;
    cpu_set_t big;
    if (rig_find_big_cores(&big))
        sched_setaffinity(0, sizeof big, &big);
    for (await(&self->start); self->run; await(&self->start)) {
        drive(self);
        sem_post(&self->done);
    }
    return NULL;
}

static void start_thread(lane *self) {
    sem_init(&self->start, 0, 0);
    sem_init(&self->done, 0, 0);
    self->has_thread = rig_start_thread(&self->thread, serve, self);
}

rig_status rig_npu_make_lanes(rig_npu *npu, rig_why *why) {
    npu->lanes = calloc(1, sizeof *npu->lanes);
    return npu->lanes ? RIG_OK : rig_fail(why, RIG_NO_MEMORY, "no memory to drive the NPU's cores");
}

void rig_npu_stop_lanes(rig_npu *npu) {
    for (int i = 0; npu->lanes && i < RIG_NPU_MOST_CORES; i++) {
        lane *self = &npu->lanes->each[i];
        if (!self->has_thread)
            continue;
        self->run = NULL;
        sem_post(&self->start);
        pthread_join(self->thread, NULL);
        sem_destroy(&self->start);
        sem_destroy(&self->done);
    }
    free(npu->lanes);
}

bool rig_npu_last_run_failed(const rig_npu *npu) {
    return npu->lanes->each[0].code != 0;
}

static rig_status load(rig_npu *npu, lane *self, const rig_npu_run *run, rig_why *why) {
    rig_npu_context *context;
    RIG_TRY(rig_npu_context_for(&npu->cache, run->shape, run->core, &context, why));
    for (int operand = RKNN_A; operand < RKNN_OPERANDS; operand++)
        RIG_TRY(rig_npu_bind(&npu->vendor, context, operand, run->operands[operand], why));
    self->number = ++npu->lanes->n_runs;
    self->npu = npu;
    self->run = run;
    self->context = context->handle;
    return RIG_OK;
}

// A lane whose thread the system refused takes its turn on this one.
static void drive_all(lane *lanes, int count) {
    for (int i = 1; i < count; i++) {
        if (!lanes[i].has_thread)
            start_thread(&lanes[i]);
        if (lanes[i].has_thread)
            sem_post(&lanes[i].start);
    }
    for (int i = 0; i < count; i++) {
        if (lanes[i].has_thread)
            await(&lanes[i].done);
        else
            drive(&lanes[i]);
    }
}

rig_status rig_npu_run_all(rig_npu *npu, const rig_npu_run *runs, int n_runs, rig_why *why) {
    lane *lanes = npu->lanes->each;
    lanes[0].code = 0;
    for (int i = 0; i < n_runs; i++)
        RIG_TRY(load(npu, &lanes[i], &runs[i], why));
    drive_all(lanes, n_runs);
    for (int i = 0; i < n_runs; i++)
        RIG_TRY(rig_rknn_check(lanes[i].code, "rknn_matmul_run", why));
    for (int i = 0; i < n_runs; i++) {
        RIG_TRY(rig_npu_sync(&npu->vendor, runs[i].operands[RKNN_C], RKNN_SYNC_FROM_DEVICE, why));
        RIG_TRY(rig_npu_compare(npu, &runs[i], &lanes[i].spot_check, why));
    }
    npu->vendor.services->count("npu_runs", n_runs);
    return RIG_OK;
}
