#include "runtime/execute.h"

#include "ir/ops.h"
#include "runtime/bind.h"
#include "runtime/memory.h"

#include <string.h>

static rig_status fetch(const rig_plan *plan, rig_session *session, const rig_value *value,
                        rig_space to, rig_why *why) {
    rig_device *device = session->target.devices[RIG_ON_DEVICE];
    char *bytes = session->host_arena.bytes + rig_slot_offset(plan, RIG_HOST_SPACE, value);
    rig_address address = {session->device_arena, rig_slot_offset(plan, RIG_DEVICE_SPACE, value)};
    return rig_device_copy(device, to == RIG_DEVICE_SPACE, address, bytes, value->size, why);
}

static rig_status gather_operands(const rig_plan *plan, rig_session *session, const rig_step *step,
                                  rig_why *why) {
    rig_space space = rig_space_of(&session->target, step->place);
    for (int i = 0; i < step->n_fetches; i++)
        RIG_TRY(fetch(plan, session, step->fetches[i], space, why));
    for (int i = 0; i < step->n_accesses; i++) {
        const rig_access *access = &step->accesses[i];
        rig_memory *memory = access->tensor->value->memory;
        // A strided store must keep the bytes in its gaps, and new sizes may give it some.
        bool needs_contents = access->reads || !rig_is_packed(access->tensor);
        if (memory)
            RIG_TRY(rig_memory_claim(memory, rig_tensor_range(access->tensor),
                                     space == RIG_DEVICE_SPACE, needs_contents, access->writes,
                                     why));
    }
    return RIG_OK;
}

static void tell_watchers(const rig_session *session, rig_moment moment, int n_done) {
    for (rig_watcher *each = session->watchers; each; each = each->next)
        each->see(each, moment, session->step, n_done);
}

static void kernel_done(rig_context *context, int n_done) {
    tell_watchers((rig_session *)context, RIG_AFTER_KERNEL, n_done);
}

static uint64_t weight_operations(const rig_node *node) {
    rig_sum sum = rig_sum_of(node);
    bool has_weights = sum.kind == RIG_SUM_OF_PRODUCTS && node->src[0]->constant;
    return has_weights ? 2 * rig_elements(node->result) * sum.n_terms : 0;
}

rig_work rig_work_in(const rig_region *region) {
    rig_work work = {0};
    for (int i = 0; i < region->n_nodes; i++) {
        const rig_node *node = region->nodes[i];
        if (rig_elements(node->result) == 0)
            continue;
        work.n_kernels += !node->joined;
        work.weight_operations += weight_operations(node);
        for (const rig_origin *origin = node->notes->origins; origin; origin = origin->next)
            work.n_origins++;
    }
    return work;
}

void rig_step_count(rig_session *session, const rig_step *step, rig_work given_back) {
    const rig_work *all = &step->work;
    rig_counter_add(step->node_counter, all->n_origins - given_back.n_origins);
    if (given_back.n_origins)
        rig_counter_add(rig_counter_named(RIG_COUNT_NODES, "cpu"), given_back.n_origins);
    rig_counter_add(session->kernels, all->n_kernels);
    rig_counter_add(session->weight_operations, all->weight_operations);
    if (step->place != RIG_ON_DEVICE)
        return;
    rig_counter_add(session->launches, 1);
    rig_counter_add(session->weight_operations_on_device,
                    all->weight_operations - given_back.weight_operations);
}

rig_status rig_step_run(const rig_plan *plan, rig_session *session, const rig_step *step,
                        rig_why *why) {
    if (session->context.should_stop(&session->context))
        return rig_fail(why, RIG_STOPPED, "the application asked to stop");
    RIG_TRY(rig_device_check_process(session->target.devices[RIG_ON_DEVICE], why));
    session->step = step;
    session->given_back = (rig_work){0};
    session->context.kernel_done = session->watchers ? kernel_done : NULL;
    tell_watchers(session, RIG_BEFORE_COPIES, 0);
    if (session->target.devices[RIG_ON_DEVICE]->info.own_memory)
        RIG_TRY(gather_operands(plan, session, step, why));
    tell_watchers(session, RIG_BEFORE_RUN, 0);

    rig_device *device = session->target.devices[step->place];
    rig_device_enter(device);
    rig_status status =
        device->driver->run(device->state, &step->region, step->program, &session->context, why);
    rig_device_leave(device);
    RIG_TRY(status);
    const rig_device *beside = session->target.devices[RIG_ON_DEVICE];
    if (step->place != RIG_ON_DEVICE && beside->shared_cpu.note_cpu_work)
        beside->shared_cpu.note_cpu_work(beside->state, &step->region);
    tell_watchers(session, RIG_AFTER_RUN, step->region.n_nodes);

    rig_step_count(session, step, session->given_back);
    return RIG_OK;
}

void rig_plan_begin(rig_plan *plan, rig_session *session, const rig_team *team) {
    plan->last_used = ++session->clock;
    session->target.devices[RIG_ON_DEVICE]->n_runs++;
    session->team = team;
    if (session->poison)
        memset(session->host_arena.bytes, 0xff, rig_arena_size(plan, RIG_HOST_SPACE));
    rig_counter_add(session->graphs, 1);
    rig_session_enter(session);
}

void rig_plan_end(rig_session *session) {
    rig_session_leave(session);
    session->team = NULL;
}

rig_status rig_plan_execute(rig_plan *plan, rig_session *session, rig_why *why) {
    bool borrows_threads = plan->uses_host && session->host_team.run;
    rig_plan_begin(plan, session, borrows_threads ? &session->host_team : NULL);
    rig_status status = RIG_OK;
    for (int i = 0; i < plan->n_steps && status == RIG_OK; i++)
        if (plan->steps[i].place != RIG_AT_BIND)
            status = rig_step_run(plan, session, &plan->steps[i], why);
    rig_plan_end(session);
    rig_status returned = rig_plan_return_lent(plan, status == RIG_OK ? why : NULL);
    return status == RIG_OK ? returned : status;
}
