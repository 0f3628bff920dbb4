// Cuts a program's launches into dispatches and submissions, and decides where barriers go.
//
// Submissions are sized at first for the slowest device of the class, and then by the pace that was
// measured. They are cut again before growing sizes or a slower pace have doubled their time.
#include "gpu/runtime/program.h"
#include "util/util.h"

#include <math.h>
#include <stdlib.h>

// A longer run without a barrier would gain nothing, and is slow to check.
enum { LONGEST_WAVE = 16 };

// A recording can take megabytes, as on Mali, so no more work than this is recorded at a time.
// Between stretches the pace is measured, and the application may ask to stop.
static const double stretch_seconds = 2;

typedef struct cutter {
    rig_gpu_program *program;
    rig_progress *progress;
    rig_bytes dispatches;
    const rig_launch *wave[LONGEST_WAVE]; // the launches since the last barrier
    int n_dispatches, wave_length;
    double seconds;
} cutter;

static bool conflict(const rig_gpu_window *a, const rig_gpu_window *b) {
    return (a->is_written || b->is_written) && a->home == b->home && a->serial == b->serial &&
           a->offset < b->offset + b->size && b->offset < a->offset + a->size;
}

static bool must_wait(const cutter *c, const rig_launch *launch) {
    for (int i = 0; i < c->wave_length; i++)
        for (int a = 0; a < c->wave[i]->kernel->recipe.n_bindings; a++)
            for (int b = 0; b < launch->kernel->recipe.n_bindings; b++)
                if (conflict(&c->wave[i]->windows[a], &launch->windows[b]))
                    return true;
    return c->wave_length == LONGEST_WAVE;
}

static rig_binding binding_of(const rig_gpu_program *program, const rig_gpu_window *window) {
    rig_gpu_block *const blocks[RIG_HOME_COUNT] = {[RIG_IN_BLOCK] = window->block,
                                                   [RIG_IN_SCRATCH] = program->gpu->scratch,
                                                   [RIG_IN_TABLES] = program->plan->block,
                                                   [RIG_IN_STATUS] = program->gpu->status};
    size_t base = window->home == RIG_IN_TABLES ? program->share_offset : 0;
    return (rig_binding){blocks[window->home], base + window->offset, window->size};
}

static rig_status check_binding(const rig_gpu_limits *limits, const rig_binding *binding,
                                size_t most, size_t alignment, rig_why *why) {
    RIG_TRY(rig_check_limit(limits, "bytes in a binding", binding->size, most, why));
    RIG_TRY(rig_check_limit(limits, "bytes of misalignment", binding->offset % alignment, 0, why));
    if (!binding->block || binding->offset + binding->size > binding->block->size)
        return rig_fail(why, RIG_DEVICE_ERROR, "%zu bytes at offset %zu are outside their block",
                        binding->size, binding->offset);
    return RIG_OK;
}

static rig_status check_dispatch(const rig_gpu_limits *limits, const rig_dispatch *dispatch,
                                 rig_why *why) {
    for (uint32_t i = 0; i < dispatch->n_bindings; i++)
        RIG_TRY(check_binding(limits, &dispatch->bindings[i], limits->binding_size,
                              limits->binding_alignment, why));
    RIG_TRY(check_binding(limits, &dispatch->metadata, limits->metadata_size,
                          limits->metadata_alignment, why));
    return rig_check_limit(limits, "groups", dispatch->n_groups, limits->dispatch_groups, why);
}

static rig_status no_memory(rig_why *why) {
    return rig_fail(why, RIG_NO_MEMORY, "no memory to record a GPU's work");
}

static rig_gemm part_of(rig_gemm gemm, uint32_t first_group, uint32_t n_groups) {
    uint32_t first = first_group * RIG_GEMM_TOKENS;
    gemm.n_tokens = (uint32_t)rig_min(gemm.n_tokens - first, (int64_t)n_groups * RIG_GEMM_TOKENS);
    for (int i = 1; i < 3; i++)
        gemm.start[i] += first * gemm.stride[i];
    return gemm;
}

static void fill_dispatch(const rig_gpu_program *program, const rig_launch *launch, uint32_t first,
                          uint32_t count, rig_dispatch *dispatch) {
    const rig_recipe *recipe = &launch->kernel->recipe;
    *dispatch =
        (rig_dispatch){.pipeline = launch->kernel->pipeline,
                       .first_group = first,
                       .n_groups = count,
                       .n_bindings = recipe->n_bindings,
                       .metadata = {program->plan->block, program->share_offset + launch->metadata,
                                    sizeof(uint32_t) * rig_metadata_words(recipe)}};
    if (!recipe->schedule->write)
        dispatch->gemm = part_of(launch->gemm, first, count);
    for (uint32_t i = 0; i < recipe->n_bindings; i++)
        dispatch->bindings[i] = binding_of(program, &launch->windows[i]);
}

// The dispatch starts at group UINT32_MAX, which no launch has, so the kernel ends at once whatever
// the metadata holds.
rig_status rig_rehearse(const rig_gpu_program *program, const rig_launch *launch, rig_why *why) {
    if (!program->gpu->api->may_refuse_kernels || !launch->kernel->pipeline)
        return RIG_OK;
    rig_dispatch dispatch;
    fill_dispatch(program, launch, UINT32_MAX, 1, &dispatch);
    return rig_remember_fault(launch->kernel, rig_gpu_dispatch(program->gpu, &dispatch, why), why);
}

static rig_status add_dispatch(cutter *c, const rig_launch *launch, uint32_t first, uint32_t count,
                               rig_why *why) {
    rig_dispatch *dispatch = rig_append_bytes(&c->dispatches, sizeof *dispatch, 1, &(size_t){0});
    if (!dispatch)
        return no_memory(why);
    c->n_dispatches++;
    fill_dispatch(c->program, launch, first, count, dispatch);
    dispatch->waits = must_wait(c, launch);
    c->wave_length = dispatch->waits ? 0 : c->wave_length;
    c->wave[c->wave_length++] = launch;
    return check_dispatch(&c->program->gpu->limits, dispatch, why);
}

static rig_status end_submission(cutter *c, int n_nodes_done, rig_why *why) {
    rig_gpu_program *program = c->program;
    rig_gpu *gpu = program->gpu;
    if (c->n_dispatches == 0)
        return RIG_OK;
    rig_submission *all = realloc(program->submissions, (program->n_submissions + 1) * sizeof *all);
    if (!all)
        return no_memory(why);
    program->submissions = all;
    rig_submission *added = &all[program->n_submissions];
    *added = (rig_submission){.n_dispatches = c->n_dispatches, .n_nodes_done = n_nodes_done};
    RIG_TRY(gpu->api->record(gpu, (void *)c->dispatches.bytes, c->n_dispatches, &added->recording,
                             why));
    program->n_submissions++;
    gpu->services->count("recordings", 1);
    c->dispatches.size = c->n_dispatches = c->wave_length = 0;
    c->seconds = 0;
    return RIG_OK;
}

static rig_status add_launch(cutter *c, rig_launch *launch, rig_why *why) {
    const rig_gpu_limits *limits = &c->program->gpu->limits;
    double per_group = c->program->pace * launch->seconds / launch->n_busy_groups;
    // A smaller dispatch would take as long, with part of the device idle.
    int64_t fewest = launch->kernel->recipe.schedule->write
                         ? rig_tuning_of(limits)->busy_threads / launch->kernel->recipe.n_threads
                         : 1;
    double most = fmax(RIG_SUBMISSION_SECONDS / per_group, (double)rig_max(fewest, 1));
    uint32_t step = (uint32_t)fmin(limits->dispatch_groups, most);
    launch->recorded_seconds = launch->seconds;
    rig_progress *progress = c->progress;
    while (progress->n_groups < launch->n_groups) {
        uint32_t first = progress->n_groups,
                 count = (uint32_t)rig_min(step, launch->n_groups - first);
        int64_t n_busy = rig_min(count, rig_max((int64_t)launch->n_busy_groups - first, 0));
        double seconds = (double)n_busy * per_group;
        if (c->seconds + seconds > RIG_SUBMISSION_SECONDS)
            RIG_TRY(end_submission(c, launch->node, why));
        if (c->n_dispatches == 0 && progress->planned * c->program->pace >= stretch_seconds)
            return RIG_OK;
        RIG_TRY(add_dispatch(c, launch, first, count, why));
        c->seconds += seconds;
        progress->planned += seconds / c->program->pace;
        progress->n_groups += count;
    }
    progress->n_launches++;
    progress->n_groups = 0;
    return RIG_OK;
}

static rig_status cut(cutter *c, rig_why *why) {
    rig_gpu_program *program = c->program;
    for (int i = c->progress->n_launches; i < program->n_launches; i++) {
        rig_launch *launch = &program->launches[i];
        bool starts_kernel = i > 0 && launch->node != launch[-1].node &&
                             !program->region->nodes[launch->node]->joined;
        if (program->is_node_by_node && starts_kernel)
            RIG_TRY(end_submission(c, launch->node, why));
        RIG_TRY(add_launch(c, launch, why));
        if (c->progress->n_launches == i)
            return RIG_OK;
    }
    return end_submission(c, program->region->n_nodes, why);
}

// Each submission could take at most this much longer than was planned.
static double growth_of(const rig_gpu_program *program) {
    double most = 0, growth = 0;
    for (int i = 0, submission = 0; i < program->n_launches; i++) {
        const rig_launch *launch = &program->launches[i];
        for (; program->submissions[submission].n_nodes_done < launch->node; submission++)
            growth = 0;
        growth += fmax(launch->seconds - launch->recorded_seconds, 0);
        most = fmax(most, growth);
    }
    return most;
}

static double planned_seconds(const rig_gpu_program *program) {
    double seconds = 0;
    for (int i = 0; i < program->n_launches; i++)
        seconds += program->launches[i].seconds;
    return seconds;
}

static bool is_cut_to_suit(const rig_gpu_program *program) {
    double pace = program->pace, change = pace / program->recorded_pace;
    if (program->n_submissions <= 1)
        return pace * planned_seconds(program) <= 2 * RIG_SUBMISSION_SECONDS ||
               (change <= 2 && pace * growth_of(program) <= RIG_SUBMISSION_SECONDS);
    return change >= 0.25 && change <= 2 && pace * growth_of(program) <= RIG_SUBMISSION_SECONDS;
}

rig_status rig_record_stretch(rig_gpu_program *program, bool is_node_by_node,
                              rig_progress *progress, rig_why *why) {
    uint64_t scratch = program->gpu->scratch->serial, metadata = program->plan->block->serial;
    if (program->is_recorded && program->is_node_by_node == is_node_by_node &&
        program->recorded_scratch == scratch && program->recorded_metadata == metadata &&
        is_cut_to_suit(program)) {
        *progress =
            (rig_progress){.n_launches = program->n_launches, .planned = planned_seconds(program)};
        return RIG_OK;
    }
    bool is_first = progress->n_launches == 0 && progress->n_groups == 0;
    progress->planned = 0;
    rig_forget_recordings(program);
    program->is_node_by_node = is_node_by_node;
    program->recorded_pace = program->pace;
    program->recorded_scratch = scratch;
    program->recorded_metadata = metadata;
    cutter c = {.program = program, .progress = progress};
    rig_status status = cut(&c, why);
    free(c.dispatches.bytes);
    program->is_recorded =
        status == RIG_OK && is_first && progress->n_launches == program->n_launches;
    return status;
}

void rig_forget_recordings(rig_gpu_program *program) {
    for (int i = 0; i < program->n_submissions; i++)
        program->gpu->api->free_recording(program->gpu, program->submissions[i].recording);
    free(program->submissions);
    program->submissions = NULL;
    program->n_submissions = 0;
    program->is_recorded = false;
}
