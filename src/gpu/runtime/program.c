#include "gpu/runtime/program.h"

#include "gpu/runtime/self_test.h"
#include "os/system.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

rig_status rig_gpu_prepare(void *device, const rig_region *region, void **out_program,
                           rig_why *why) {
    rig_gpu_program *program = *out_program = calloc(1, sizeof *program);
    if (!program)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to prepare a GPU's work");
    program->gpu = device;
    program->region = region;
    program->pace = 1;
    return RIG_OK;
}

void rig_gpu_release(void *device, void *released) {
    (void)device;
    rig_gpu_program *program = released;
    rig_forget_recordings(program);
    rig_release_metadata(program);
    free(program->launches);
    free(program);
}

// RIG_UNSUPPORTED, with the node in *out_node, if some kernel is bad.
static rig_status ready_kernels(const rig_gpu_program *program, const rig_node **out_node,
                                rig_why *why) {
    for (int i = 0; i < program->n_launches; i++) {
        const rig_launch *launch = &program->launches[i];
        rig_gpu_kernel *kernel = launch->kernel;
        const rig_operand_form *weight = &kernel->recipe.operands[RIG_SRC];
        *out_node = program->region->nodes[launch->node];
        if (weight->is_fetched)
            RIG_TRY(program->gpu->api->make_fetchable(program->gpu,
                                                      launch->windows[weight->binding].block, why));
        if (kernel->is_trusted)
            continue;
        RIG_TRY(rig_compile_kernel(program->gpu, kernel, why));
        RIG_TRY(rig_rehearse(program, launch, why));
        if (program->gpu->runs_self_tests)
            RIG_TRY(rig_self_test(program->gpu, &kernel->recipe, *out_node, why));
        kernel->is_trusted = true;
    }
    return RIG_OK;
}

rig_status rig_gpu_bind(void *device, const rig_region *region, void *program, rig_why *why) {
    rig_gpu *gpu = device;
    rig_autotune(gpu, region);
    for (;;) {
        const rig_node *node = NULL;
        rig_why fault;
        RIG_TRY(rig_lay_out(program, NULL, why));
        rig_status status = ready_kernels(program, &node, &fault);
        if (status == RIG_OK)
            break;
        if (status != RIG_UNSUPPORTED)
            return rig_fail(why, status, "%s", fault.text);
        RIG_TRY(rig_block_kernel(gpu, node, &fault, why));
    }
    if (gpu->has_new_kernels && gpu->api->save_pipelines)
        gpu->api->save_pipelines(gpu);
    gpu->has_new_kernels = false;
    return RIG_OK;
}

static rig_status check_indices(const rig_gpu_program *program, rig_why *why) {
    rig_gpu *gpu = program->gpu;
    rig_address address = {gpu->status, 0};
    uint32_t slots[RIG_STATUS_SLOTS][RIG_STATUS_SPACING / 4], number = 0;
    RIG_TRY(gpu->api->download(gpu, slots, address, sizeof slots, why));
    for (int i = 0; i < RIG_STATUS_SLOTS; i++)
        if (slots[i][0] && (!number || slots[i][0] < number))
            number = slots[i][0];
    if (!number)
        return RIG_OK;
    RIG_TRY(gpu->api->upload(gpu, address, memset(slots, 0, sizeof slots), sizeof slots, why));
    bool is_known = number <= (uint32_t)program->region->n_nodes;
    return rig_fail(why, RIG_INVALID, "%s was given an index that is out of range",
                    is_known ? program->region->nodes[number - 1]->name : "a node");
}

static rig_status submit(const rig_gpu_program *program, const rig_progress *progress, int first,
                         int count, rig_context *context, rig_why *why) {
    rig_gpu *gpu = program->gpu;
    if (context && context->should_stop(context))
        return rig_fail(why, RIG_STOPPED, "the application asked to stop");
    double most_seconds = RIG_GPU_PATIENCE + 10 * fmax(program->pace, 1) * progress->planned;
    RIG_TRY(gpu->api->replay(gpu, program->submissions + first, count, most_seconds, why));
    gpu->services->count("submissions", count);
    for (int i = first; i < first + count; i++)
        gpu->services->count("dispatches", program->submissions[i].n_dispatches);
    return RIG_OK;
}

static rig_status submit_node_by_node(const rig_gpu_program *program, rig_progress *progress,
                                      rig_context *context, rig_why *why) {
    for (int i = 0; i < program->n_submissions; i++) {
        RIG_TRY(submit(program, progress, i, 1, context, why));
        int n_now = program->submissions[i].n_nodes_done;
        bool ends_kernel =
            n_now == program->region->n_nodes || !program->region->nodes[n_now]->joined;
        if (n_now > progress->n_nodes_told && ends_kernel)
            context->kernel_done(context, progress->n_nodes_told = n_now);
    }
    return RIG_OK;
}

// A slow run may only have met another program, or a compiler, so the pace rises by steps.
static rig_status submit_together(rig_gpu_program *program, const rig_progress *progress,
                                  rig_context *context, rig_why *why) {
    if (program->n_submissions == 0)
        return RIG_OK;
    double start = rig_seconds_now();
    RIG_TRY(submit(program, progress, 0, program->n_submissions, context, why));
    double measured = (rig_seconds_now() - start) / progress->planned;
    program->pace = fmin(fmax(measured, 1e-6), 2 * program->pace);
    return RIG_OK;
}

static rig_status run_stretches(rig_gpu_program *program, rig_context *context, rig_why *why) {
    bool is_node_by_node = context && context->kernel_done;
    for (rig_progress progress = {0}; progress.n_launches < program->n_launches;) {
        RIG_TRY(rig_record_stretch(program, is_node_by_node, &progress, why));
        RIG_TRY(is_node_by_node ? submit_node_by_node(program, &progress, context, why)
                                : submit_together(program, &progress, context, why));
    }
    return RIG_OK;
}

// A self-test has no context.
rig_status rig_gpu_run(void *device, const rig_region *region, void *prepared, rig_context *context,
                       rig_why *why) {
    (void)device, (void)region;
    rig_gpu_program *program = prepared;
    RIG_TRY(rig_upload_metadata(program, why));
    rig_status status = run_stretches(program, context, why);
    // Indices are checked even after a stop, or the next run would report this one's.
    if (program->checks_indices && (status == RIG_OK || status == RIG_STOPPED))
        RIG_TRY(check_indices(program, why));
    return status;
}
