// OpenCL 1.2 has no command buffers. A recording is a kernel object for each dispatch, with its
// arguments already set, so that replaying only enqueues. The queue keeps them in order.
#include "drivers/opencl/opencl.h"

#include <stdlib.h>
#include <string.h>

typedef struct command {
    const rig_cl_program *program;
    cl_kernel kernel;
    size_t n_threads;
    rig_gemm gemm; // for the library, in place of those
    rig_binding operands[3];
} command;

typedef struct recording {
    int count;
    uint32_t n_events;
    cl_event *events; // room for one of each, after the commands
    command commands[];
} recording;

typedef struct arguments {
    const cl_functions *cl;
    cl_kernel kernel;
    uint32_t count;
    cl_int result; // the first failure
} arguments;

static void pass(arguments *a, const void *value, size_t size) {
    if (a->result == CL_SUCCESS)
        a->result = a->cl->SetKernelArg(a->kernel, a->count++, size, value);
}

static void pass_binding(arguments *a, const rig_binding *binding, bool is_texture) {
    pass(a, &((const rig_cl_block *)binding->block)->memory, sizeof(cl_mem));
    if (!is_texture)
        pass(a, &(uint32_t){(uint32_t)(binding->offset / 16)}, sizeof(uint32_t));
}

static rig_status refuse(const rig_cl_program *program, cl_int result, rig_why *why) {
    return rig_fail(why, RIG_UNSUPPORTED, "the %s kernel was refused (OpenCL error %d)",
                    program->name, result);
}

static rig_status check_kernel(rig_opencl *c, const rig_cl_program *program, cl_int result,
                               const char *doing, rig_why *why) {
    rig_status status = rig_cl_check_extra(c, result, doing, why);
    return status == RIG_UNSUPPORTED ? refuse(program, result, why) : status;
}

static rig_status record_command(rig_opencl *c, const rig_dispatch *dispatch, command *out,
                                 rig_why *why) {
    const rig_cl_program *program = dispatch->pipeline;
    if (!program) {
        out->gemm = dispatch->gemm;
        memcpy(out->operands, dispatch->bindings, sizeof out->operands);
        return RIG_OK;
    }
    arguments a = {.cl = &c->cl};
    a.kernel = out->kernel = c->cl.CreateKernel(program->handle, "run", &a.result);
    out->program = program;
    out->n_threads = program->n_threads * dispatch->n_groups;
    pass(&a, &dispatch->first_group, sizeof dispatch->first_group);
    pass_binding(&a, &dispatch->metadata, false);
    for (uint32_t i = 0; i < dispatch->n_bindings; i++) {
        rig_cl_block *block = (rig_cl_block *)dispatch->bindings[i].block;
        pass_binding(&a, &dispatch->bindings[i], program->texture_bindings >> i & 1);
        if (program->fetched_bindings >> i & 1) {
            RIG_TRY(rig_cl_make_fetchable(&c->gpu, &block->common, why));
            pass(&a, &block->image, sizeof(cl_mem));
        }
    }
    return check_kernel(c, program, a.result, "record commands", why);
}

rig_status rig_cl_record(rig_gpu *gpu, const rig_dispatch *dispatches, int count,
                         void **out_recording, rig_why *why) {
    rig_opencl *c = (rig_opencl *)gpu;
    recording *r = calloc(1, sizeof *r + count * (sizeof(command) + sizeof(cl_event)));
    if (!r)
        return rig_cl_check(c, CL_OUT_OF_HOST_MEMORY, "record commands", why);
    r->events = (cl_event *)(r->commands + count);
    rig_status status = RIG_OK;
    for (; r->count < count && status == RIG_OK; r->count++)
        status = record_command(c, &dispatches[r->count], &r->commands[r->count], why);
    if (status == RIG_OK)
        *out_recording = r;
    else
        rig_cl_free_recording(gpu, r);
    return status;
}

static cl_int start_kernel(const rig_opencl *c, const command *each, cl_event *out_event) {
    return c->cl.EnqueueNDRangeKernel(c->queue, each->kernel, 1, NULL, &each->n_threads,
                                      &each->program->n_threads, 0, NULL, out_event);
}

// CL_OUT_OF_RESOURCES may mean a full queue, which passes, or a kernel that needs too much, such as
// too many registers.
static rig_status enqueue(rig_opencl *c, const command *each, cl_event *out_event, rig_why *why) {
    *out_event = NULL;
    if (!each->program)
        return rig_clblast_enqueue(c, &each->gemm, each->operands, out_event, why);
    cl_int result = start_kernel(c, each, out_event);
    if (result == CL_OUT_OF_RESOURCES) {
        c->cl.Finish(c->queue);
        result = start_kernel(c, each, out_event);
    }
    return result == CL_OUT_OF_RESOURCES ? refuse(each->program, result, why)
                                         : check_kernel(c, each->program, result, "run", why);
}

// Only its own event is sure to tell of a command that was killed, as by a watchdog.
static cl_int wait_for(rig_opencl *c, const cl_event *events, uint32_t count) {
    cl_int result = count > 0 ? c->cl.WaitForEvents(count, events) : CL_SUCCESS;
    for (uint32_t i = 0; i < count; i++)
        c->cl.ReleaseEvent(events[i]);
    c->is_lost |= result != CL_SUCCESS;
    return result;
}

static rig_status enqueue_all(rig_opencl *c, recording *r, rig_why *why) {
    r->n_events = 0;
    for (int i = 0; i < r->count; i++) {
        RIG_TRY(enqueue(c, &r->commands[i], &r->events[r->n_events], why));
        r->n_events += r->events[r->n_events] != NULL;
    }
    return rig_cl_check(c, c->cl.Flush(c->queue), "run", why);
}

// OpenCL has no wait with a timeout.
rig_status rig_cl_replay(rig_gpu *gpu, const rig_submission *submissions, int count,
                         double most_seconds, rig_why *why) {
    (void)most_seconds;
    rig_opencl *c = (rig_opencl *)gpu;
    if (c->is_lost)
        return rig_cl_check(c, CL_DEVICE_NOT_AVAILABLE, "run", why);
    rig_status status = RIG_OK;
    int n_queued = 0;
    while (n_queued < count && status == RIG_OK)
        status = enqueue_all(c, submissions[n_queued++].recording, why);
    gpu->services->count("waits", 1);
    cl_int result = CL_SUCCESS;
    while (n_queued > 0) { // the last first, so that the thread sleeps only once
        const recording *r = submissions[--n_queued].recording;
        cl_int own = wait_for(c, r->events, r->n_events);
        result = own == CL_SUCCESS ? result : own;
    }
    if (status != RIG_OK) // the library may have left part of its work running
        c->cl.Finish(c->queue);
    return status == RIG_OK ? rig_cl_check(c, result, "run", why) : status;
}

void rig_cl_free_recording(rig_gpu *gpu, void *freed) {
    recording *r = freed;
    for (int i = 0; i < r->count; i++)
        if (r->commands[i].kernel)
            ((const rig_opencl *)gpu)->cl.ReleaseKernel(r->commands[i].kernel);
    free(r);
}
