#include "gpu/runtime/contest.h"

#include "formats/formats.h"
#include "gpu/runtime/trial.h"
#include "ir/shapes.h"
#include "os/system.h"
#include "util/counters.h"
#include "util/util.h"

#include <stdlib.h>

enum { N_ROUNDS = 3 };

// Nothing is started after this, which leaves a slow compiler time to finish within 10 seconds.
static const double most_seconds = 7;
// What a tile must win by, to take the place of the best guess.
static const double margin = 1.03;

typedef struct heat {
    rig_contest *contest;
    rig_gpu_program *program;
    double deadline;
    double seconds[RIG_MOST_TILES]; // the least so far; 0 for a tile that is out
} heat;

// Zeros would draw less power, and flatter a tile that is held back by that.
static rig_status send_input(rig_gpu *gpu, rig_tensor *input, rig_why *why) {
    int64_t length = input->shape[0], row_size = input->stride[1];
    RIG_TRY(rig_gpu_alloc(gpu, rig_extent(input), &input->device.block, why));
    float *values = calloc(1, length * sizeof(float) + rig_extent(input));
    if (!values)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to time a kernel");
    char *bytes = (char *)(values + length);
    for (int64_t row = 0; row < rig_row_count(input) && rig_can_quantize(input->type); row++) {
        for (int64_t i = 0; i < length; i++)
            values[i] = (float)(int32_t)rig_mix(row + 1, i) * 0x1p-31F;
        rig_quantize(input->type, values, bytes + row * row_size, length);
    }
    rig_status status = gpu->api->upload(gpu, input->device, bytes, rig_extent(input), why);
    free(values);
    return status;
}

static rig_status set_up(rig_gpu *gpu, heat *h, rig_why *why) {
    rig_contest *c = h->contest;
    RIG_TRY(rig_gpu_alloc(gpu, rig_extent(&c->result), &c->result.device.block, why));
    for (size_t i = 0; i < RIG_COUNT_OF(c->inputs) && rig_elements(&c->inputs[i]) > 0; i++)
        RIG_TRY(send_input(gpu, &c->inputs[i], why));
    void *program;
    RIG_TRY(rig_gpu_prepare(gpu, &c->region, &program, why));
    h->program = program;
    return RIG_OK;
}

static rig_status compile(const heat *h, int n, rig_why *why) {
    const rig_gpu_limits *limits = &h->program->gpu->limits;
    rig_recipe recipe = {.features = limits->features,
                         .is_compact = rig_tuning_of(limits)->is_compact,
                         .is_frugal = limits->class == RIG_GPU_SMALLEST,
                         .tile = h->contest->tiles[n],
                         .operands[RIG_SRC].is_fetched = true};
    return rig_compile_trial(h->program, &recipe, why);
}

static bool spills(const rig_gpu_program *program) {
    rig_gpu *gpu = program->gpu;
    for (int i = 0; i < program->n_launches && gpu->api->spills; i++) {
        const rig_gpu_kernel *kernel = program->launches[i].kernel;
        if (kernel->recipe.tile.lanes)
            return gpu->api->spills(gpu, kernel->pipeline);
    }
    return false;
}

// The first run records the commands.
static rig_status time_tile(heat *h, int n, rig_why *why) {
    rig_gpu *gpu = h->program->gpu;
    RIG_TRY(compile(h, n, why));
    RIG_TRY(rig_gpu_run(gpu, &h->contest->region, h->program, NULL, why));
    double start = rig_seconds_now();
    RIG_TRY(rig_gpu_run(gpu, &h->contest->region, h->program, NULL, why));
    h->seconds[n] = fmin(h->seconds[n], rig_seconds_now() - start);
    return RIG_OK;
}

// All are compiled first, in up to two thirds of the time that is left. Then they take turns, since
// an idle GPU slows its clock.
static int race(heat *h) {
    int count = h->contest->n_tiles, best = 0;
    double end_of_compiling = (rig_seconds_now() + 2 * h->deadline) / 3;
    rig_why ignored;
    for (int n = 0; n < count && rig_seconds_now() < end_of_compiling; n++)
        h->seconds[n] = compile(h, n, &ignored) == RIG_OK && !spills(h->program) ? INFINITY : 0;
    for (int round = 0; round < N_ROUNDS; round++)
        for (int n = 0; n < count && rig_seconds_now() < h->deadline; n++)
            if (h->seconds[n] > 0 && time_tile(h, n, &ignored) != RIG_OK)
                h->seconds[n] = 0;
    for (int n = 1; n < count; n++)
        if (h->seconds[n] > 0 &&
            (h->seconds[best] == 0 || h->seconds[n] * (best ? 1 : margin) < h->seconds[best]))
            best = n;
    return best;
}

int rig_hold_contest(rig_gpu *gpu, rig_contest *contest) {
    double start = rig_seconds_now();
    heat h = {.contest = contest, .deadline = start + most_seconds - gpu->tuning_seconds};
    if (start >= h.deadline)
        return 0;
    if (gpu->tuning_seconds == 0)
        rig_log("%s: timing kernels for this GPU and model, once, for up to 10 seconds", gpu->name);
    rig_why ignored;
    rig_mute_counters(true);
    int best = set_up(gpu, &h, &ignored) == RIG_OK ? race(&h) : -1;
    if (h.program)
        rig_gpu_release(gpu, h.program);
    rig_gpu_free(gpu, contest->result.device.block);
    for (size_t i = 0; i < RIG_COUNT_OF(contest->inputs); i++)
        rig_gpu_free(gpu, contest->inputs[i].device.block);
    rig_mute_counters(false);
    gpu->services->count("autotunings", best >= 0);
    gpu->tuning_seconds += rig_seconds_now() - start;
    return best;
}
