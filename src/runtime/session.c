#include "runtime/session.h"

#include "os/pages.h"
#include "os/system.h"
#include "runtime/bind.h"
#include "util/util.h"

#include <stdlib.h>

static void parallel(rig_context *context, int64_t n_tasks, rig_task_fn *task, void *data) {
    rig_session *session = (rig_session *)context;
    if (!session->workers)
        session->workers = rig_workers_new((rig_core_budget){.chosen = session->affinity});
    rig_workers_run(session->workers, context->n_threads, session->team, n_tasks, task, data);
}

static void free_plan(rig_session *session, rig_plan *plan) {
    rig_plan_release(plan, &session->target);
    rig_plan_forget_folded(plan, session);
    rig_free_textures(plan, &session->target);
    free(plan->snapshot);
    rig_graph_free(plan->graph);
}

// Frees all but the `count` that were used last.
static void keep_plans(rig_session *session, int count) {
    while (session->n_plans > count) {
        rig_plan **oldest = &session->plans[0];
        for (int i = 1; i < session->n_plans; i++)
            if (session->plans[i]->last_used < (*oldest)->last_used)
                oldest = &session->plans[i];
        free_plan(session, *oldest);
        *oldest = session->plans[--session->n_plans];
    }
}

static void *workspace(rig_context *context, size_t size) {
    rig_session *session = (rig_session *)context;
    rig_scratch *scratch = &session->workspace;
    if (rig_scratch_reserve(scratch, size))
        return scratch->bytes;
    // Memory is short, so free old plans; but only on cpu, since any other driver is in the middle
    // of this call and cannot be asked to release one.
    if (session->target.devices[RIG_ON_DEVICE] == session->target.devices[RIG_ON_CPU])
        keep_plans(session, 1);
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
                    .epilogue = rig_session_epilogue,
                    .shared_cpu = &session->shared_cpu},
        .shared_cpu = {.run_on_cpu = run_on_cpu},
        .target = rig_target_of(device, host, options),
        .graphs = rig_counter_named(RIG_COUNT_TOTALS, "graphs"),
        .launches = rig_counter_named(RIG_COUNT_OTHER, "launches"),
        .kernels = rig_counter_named(RIG_COUNT_OTHER, "kernels"),
        .weight_operations = rig_counter_named(RIG_COUNT_OTHER, "weight_operations"),
        .weight_operations_on_device =
            rig_counter_named(RIG_COUNT_OTHER, "weight_operations_on_device"),
    };
    session->keeps_to_big_cores =
        device->shared_cpu.wants_big_cores && rig_find_big_cores(&session->big_cores);
    rig_session_set_threads(session, 0);
    *out_session = session;
    return RIG_OK;
}

void rig_session_unbind(rig_session *session) {
    for (int i = 0; i < session->n_plans; i++)
        session->plans[i]->uid = 0;
}

static void free_memory(rig_session *session) {
    rig_session_unbind(session);
    rig_device_free(session->target.devices[RIG_ON_DEVICE], session->device_arena);
    session->device_arena = NULL;
    rig_scratch_free(&session->host_arena);
    rig_scratch_free(&session->workspace);
    rig_scratch_free(&session->registers);
    for (int i = 0; i < session->n_plans; i++) {
        rig_plan_forget_folded(session->plans[i], session);
        rig_free_textures(session->plans[i], &session->target);
    }
}

void rig_session_rest(rig_session *session) {
    free_memory(session);
    rig_workers_free(session->workers);
    session->workers = NULL;
    session->is_short_of_memory = false;
    session->refused_arena_size = 0;
}

void rig_session_trim(rig_session *session) {
    keep_plans(session, 1);
    free_memory(session);
    session->is_short_of_memory = true;
}

void rig_session_free(rig_session *session) {
    if (!session)
        return;
    rig_session_rest(session);
    keep_plans(session, 0);
    free(session);
}

void rig_session_set_threads(rig_session *session, int n_threads) {
    int most = session->keeps_to_big_cores ? CPU_COUNT(&session->big_cores) : RIG_MAX_THREADS;
    session->context.n_threads = (int)rig_min(n_threads > 0 ? n_threads : rig_processor_count(),
                                              rig_min(most, RIG_MAX_THREADS));
}

void rig_session_set_affinity(rig_session *session, const rig_affinity *affinity) {
    if (rig_affinity_equals(affinity, &session->affinity))
        return;
    session->affinity = *affinity;
    rig_workers_free(session->workers);
    session->workers = NULL;
}

void rig_session_enter(rig_session *session) {
    if (session->keeps_to_big_cores && rig_affinity_save(&session->caller, 0))
        rig_affinity_set(&session->caller, &session->big_cores);
}

void rig_session_leave(rig_session *session) {
    if (session->keeps_to_big_cores)
        rig_affinity_restore(&session->caller);
}

rig_plan *rig_session_bound_plan(rig_session *session, uint64_t uid) {
    const rig_device *device = session->target.devices[RIG_ON_DEVICE];
    for (int i = 0; i < session->n_plans && uid != 0; i++) {
        rig_plan *plan = session->plans[i];
        if (plan->uid != uid || plan->epoch != device->epoch)
            continue;
        if (plan->uses_lent_memory)
            rig_plan_check_lent(plan);
        return plan->epoch == device->epoch ? plan : NULL;
    }
    return NULL;
}

rig_plan *rig_session_matching_plan(rig_session *session, const rig_graph *graph,
                                    uint64_t signature) {
    for (int i = 0; i < session->n_plans; i++) {
        rig_plan *plan = session->plans[i];
        if (plan->signature == signature && rig_plan_resize(plan, &session->target, graph))
            return plan;
    }
    return NULL;
}

// Textures are a plan's own, and may be large however few its nodes.
static int64_t cost_in_nodes(const rig_plan *plan) {
    bool has_textures = plan->slots[RIG_TEXTURE_SPACE].count > 0;
    return rig_max(plan->graph->n_nodes,
                   RIG_PLAN_NODE_BUDGET / (has_textures ? RIG_LEAST_PLANS : RIG_MAX_PLANS));
}

static bool has_room_for(const rig_session *session, const rig_plan *plan) {
    int64_t total = cost_in_nodes(plan);
    for (int i = 0; i < session->n_plans; i++)
        total += cost_in_nodes(session->plans[i]);
    return session->n_plans < RIG_LEAST_PLANS || total <= RIG_PLAN_NODE_BUDGET;
}

void rig_session_adopt(rig_session *session, rig_plan *plan) {
    while (!has_room_for(session, plan))
        keep_plans(session, session->n_plans - 1);
    plan->last_used = ++session->clock;
    session->plans[session->n_plans++] = plan;
}
