#include "runtime/session.h"

#include "base/pages.h"
#include "base/system.h"
#include "base/util.h"
#include "runtime/bind.h"
#include "runtime/folded.h"
#include "runtime/textures.h"

#include <stdlib.h>

static void parallel(rig_context *context, int64_t n_tasks, rig_task_fn *task, void *data) {
    rig_session *session = (rig_session *)context;
    if (!session->workers)
        session->workers = rig_workers_new(RIG_ONE_FOR_EACH_CORE);
    rig_workers_run(session->workers, context->n_threads, session->team, n_tasks, task, data);
}

static void *workspace(rig_context *context, size_t size) {
    rig_scratch *scratch = &((rig_session *)context)->workspace;
    return rig_scratch_reserve(scratch, size) ? scratch->bytes : NULL;
}

static bool should_stop(rig_context *context) {
    const rig_session *session = (rig_session *)context;
    return session->should_stop && session->should_stop(session->should_stop_data);
}

static rig_status run_on_cpu(rig_context *context, const rig_region *nodes, rig_why *why) {
    rig_session *session = (rig_session *)context;
    rig_device *device = session->target.devices[RIG_ON_DEVICE], *cpu = device->cpu;
    if (device->info.own_memory || device == cpu)
        return rig_fail(why, RIG_INVALID, "%s does not share its memory with a CPU", device->name);
    for (int i = 0; i < nodes->n_nodes; i++) {
        rig_offer offer;
        if (nodes->nodes[i]->notes->device_accepts &&
            !rig_device_accepts(device, nodes->nodes[i], &offer, NULL))
            device->epoch++;
    }
    rig_work work = rig_work_in(nodes);
    session->given_back.n_origins += work.n_origins;
    session->given_back.weight_operations += work.weight_operations;
    session->has_given_back = true;

    void (*kernel_done)(rig_context *, int) = context->kernel_done;
    context->kernel_done = NULL; // it counts from the start of the driver's region
    rig_status status = cpu->driver->run(cpu->state, nodes, NULL, context, why);
    context->kernel_done = kernel_done;
    return status;
}

rig_status rig_session_new(rig_device *device, rig_device *host, const rig_options *options,
                           rig_session **out_session, rig_why *why) {
    *out_session = NULL;
    rig_session *session = malloc(sizeof *session);
    if (!session)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to start using %s", device->name);
    *session = (rig_session){
        .context = {.parallel = parallel,
                    .workspace = workspace,
                    .should_stop = should_stop,
                    .run_on_cpu = run_on_cpu},
        .target = rig_target_of(device, host, options),
        .graphs = rig_counter_named(RIG_COUNT_TOTALS, "graphs"),
        .launches = rig_counter_named(RIG_COUNT_OTHER, "launches"),
        .kernels = rig_counter_named(RIG_COUNT_OTHER, "kernels"),
        .weight_operations = rig_counter_named(RIG_COUNT_OTHER, "weight_operations"),
        .weight_operations_on_device =
            rig_counter_named(RIG_COUNT_OTHER, "weight_operations_on_device"),
    };
    session->keeps_to_big_cores =
        device->info.wants_big_cores && rig_find_big_cores(&session->big_cores);
    rig_session_set_threads(session, 0);
    *out_session = session;
    return RIG_OK;
}

static void free_plan(rig_session *session, rig_plan *plan) {
    if (!plan)
        return;
    for (int i = 0; i < plan->n_steps; i++) {
        const rig_step *step = &plan->steps[i];
        rig_device *device = session->target.devices[step->place];
        if (!step->is_prepared || !device->driver->release || rig_device_is_inherited(device))
            continue;
        rig_device_enter(device);
        device->driver->release(device->state, step->program);
        rig_device_leave(device);
    }
    rig_plan_forget_folded(plan);
    rig_free_textures(plan, &session->target);
    rig_graph_free(plan->graph);
}

void rig_session_unbind(rig_session *session) {
    for (int i = 0; i < RIG_MAX_PLANS && session->plans[i]; i++)
        session->plans[i]->uid = 0;
}

void rig_session_rest(rig_session *session) {
    rig_session_unbind(session);
    rig_device_free(session->target.devices[RIG_ON_DEVICE], session->device_arena);
    rig_scratch_free(&session->host_arena);
    rig_scratch_free(&session->workspace);
    rig_workers_free(session->workers);
    session->device_arena = session->workers = NULL;
    for (int i = 0; i < RIG_MAX_PLANS && session->plans[i]; i++) {
        rig_plan_forget_folded(session->plans[i]);
        rig_free_textures(session->plans[i], &session->target);
    }
}

void rig_session_free(rig_session *session) {
    if (!session)
        return;
    rig_session_rest(session);
    for (int i = 0; i < RIG_MAX_PLANS; i++)
        free_plan(session, session->plans[i]);
    free(session);
}

void rig_session_set_threads(rig_session *session, int n_threads) {
    int most = session->keeps_to_big_cores ? CPU_COUNT(&session->big_cores) : RIG_MAX_THREADS;
    session->context.n_threads = (int)rig_min(n_threads > 0 ? n_threads : rig_processor_count(),
                                              rig_min(most, RIG_MAX_THREADS));
}

void rig_session_enter(rig_session *session) {
    if (session->keeps_to_big_cores && rig_confinement_begin(&session->caller, 0))
        rig_confine(&session->caller, &session->big_cores);
}

void rig_session_leave(rig_session *session) {
    if (session->keeps_to_big_cores)
        rig_confinement_end(&session->caller);
}

rig_plan *rig_session_bound_plan(rig_session *session, uint64_t uid) {
    uint64_t epoch = session->target.devices[RIG_ON_DEVICE]->epoch;
    for (int i = 0; i < RIG_MAX_PLANS && session->plans[i] && uid != 0; i++)
        if (session->plans[i]->uid == uid && session->plans[i]->epoch == epoch)
            return session->plans[i];
    return NULL;
}

rig_plan *rig_session_matching_plan(rig_session *session, const rig_graph *graph,
                                    uint64_t signature) {
    for (int i = 0; i < RIG_MAX_PLANS && session->plans[i]; i++) {
        rig_plan *plan = session->plans[i];
        if (plan->signature == signature && rig_plan_resize(plan, &session->target, graph))
            return plan;
    }
    return NULL;
}

void rig_session_adopt(rig_session *session, rig_plan *plan) {
    rig_plan **place = &session->plans[0];
    for (int i = 1; i < RIG_MAX_PLANS && *place; i++)
        if (!session->plans[i] || session->plans[i]->last_used < (*place)->last_used)
            place = &session->plans[i];
    free_plan(session, *place);
    *place = plan;
}
