// The limits of this machine, with all of a context's threads at work. Each is a median, as a
// kernel's time is, since other machines on the same host may take a share of either.
#include "cli/bench.h"
#include "os/host_memory.h"
#include "os/pages.h"
#include "os/system.h"
#include "util/util.h"

#include <math.h>
#include <string.h>

enum { TRIALS = 5, TASKS_FOR_EACH_THREAD = 32, CALLS_IN_A_TASK = 128 };
static const size_t bytes_in_a_trial = (size_t)512 << 20;

typedef struct reading {
    const rig_roofline_loops *loops;
    const char *bytes;
    size_t part;
    int n_streams;
} reading;

static void read_part(void *data, int64_t task, int thread) {
    (void)thread;
    const reading *job = data;
    job->loops->read(job->bytes + task * job->part, job->part, job->n_streams);
}

size_t rig_size_beyond_caches(void) {
    size_t available, total;
    rig_host_memory(&available, &total);
    return available / 4 < bytes_in_a_trial ? available / 4 : bytes_in_a_trial;
}

rig_status rig_measure_reading(const rig_cpu_isa *isa, rig_context *context, size_t size,
                               double *out_rate, rig_why *why) {
    int64_t n_tasks = (int64_t)TASKS_FOR_EACH_THREAD * context->n_threads;
    size_t part = (size / n_tasks / RIG_READ_UNIT + 1) * RIG_READ_UNIT;
    size = part * n_tasks;
    rig_scratch memory = {0};
    if (!rig_scratch_reserve(&memory, size))
        return rig_fail(why, RIG_NO_MEMORY, "cannot allocate %.0f MiB to time reading",
                        rig_mebibytes(size));
    memset(memory.bytes, 1, size); // pages that were never written are all one page

    size_t n_passes = bytes_in_a_trial / size ? bytes_in_a_trial / size : 1;
    *out_rate = 0;
    for (int n_streams = 1; n_streams <= RIG_MOST_STREAMS; n_streams *= 2) {
        reading job = {isa->roofline, memory.bytes, part, n_streams};
        double rates[TRIALS];
        for (int trial = 0; trial < TRIALS; trial++) {
            double start = rig_seconds_now();
            for (size_t pass = 0; pass < n_passes; pass++)
                context->parallel(context, n_tasks, read_part, &job);
            rates[trial] = (double)(n_passes * size) / (rig_seconds_now() - start);
        }
        *out_rate = fmax(*out_rate, rig_median(rates, TRIALS));
    }
    rig_scratch_free(&memory);
    return RIG_OK;
}

typedef struct multiplying {
    int64_t (*loop)(void);
    _Atomic int64_t n_products;
} multiplying;

static void multiply_some(void *data, int64_t task, int thread) {
    (void)task, (void)thread;
    multiplying *job = data;
    int64_t n_products = 0;
    for (int i = 0; i < CALLS_IN_A_TASK; i++)
        n_products += job->loop();
    job->n_products += n_products;
}

double rig_measure_arithmetic(const rig_cpu_isa *isa, rig_context *context, rig_arithmetic kind) {
    double rates[TRIALS];
    for (int trial = 0; trial < TRIALS; trial++) {
        multiplying job = {.loop = isa->roofline->multiply[kind]};
        double start = rig_seconds_now();
        context->parallel(context, (int64_t)TASKS_FOR_EACH_THREAD * context->n_threads,
                          multiply_some, &job);
        rates[trial] = 2.0 * (double)job.n_products / (rig_seconds_now() - start);
    }
    return rig_median(rates, TRIALS);
}
