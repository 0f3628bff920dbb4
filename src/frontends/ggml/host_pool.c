// Runs a plan that hands nodes back as a few long graphs of the host's, in which each of our steps
// is a node. Starting the host's threads for every step instead would cost more than stock spends
// on all that lies between its matmuls.
#include "frontends/ggml/host_fallback.h"
#include "runtime/execute.h"

#include <sched.h>
#include <stdatomic.h>

typedef void member_fn(void *data, int thread);

typedef struct host_pool {
    rig_engines *engines;
    const rig_plan *plan;
    rig_session *session;
    const rig_step *steps[RIG_STAND_INS]; // for the stand-ins that are ours
    int n_queued;
    rig_status status;
    rig_why why;

    // How the thread that runs a step shares out its tasks.
    member_fn *_Atomic member;
    void *_Atomic member_data;
    atomic_uint round;
    const rig_step *_Atomic finished;
} host_pool;

bool rig_host_pool_suits(const rig_plan *plan, const rig_session *session) {
    const rig_device *device = session->target.devices[RIG_ON_DEVICE];
    return plan->uses_host && device == device->cpu && !session->watchers;
}

static void call_for_help(void *owner, member_fn *member, void *data) {
    host_pool *self = owner;
    self->member_data = data;
    self->member = member;
    self->round++;
}

static void help_with(host_pool *self, const rig_step *step, int thread) {
    for (unsigned seen = 0, spins = 0; self->finished != step;) {
        if (self->round != seen) {
            seen = self->round;
            self->member(self->member_data, thread);
        } else if (rig_spin(&spins)) {
            sched_yield(); // the host may have more threads than cores
        }
    }
}

static bool run_step(void *owner, int stand_in, int thread) {
    host_pool *self = owner;
    const rig_step *step = self->steps[stand_in];
    if (thread != 0) {
        help_with(self, step, thread);
        return true;
    }
    if (self->status == RIG_OK)
        self->status = rig_step_run(self->plan, self->session, step, &self->why);
    self->finished = step;
    return self->status == RIG_OK;
}

static rig_status flush(host_pool *self, rig_why *why) {
    rig_status status = rig_engines_run(self->engines, self->n_queued, run_step, self, why);
    self->n_queued = 0;
    return self->status == RIG_OK ? status : rig_fail(why, self->status, "%s", self->why.text);
}

static rig_status queue_step(host_pool *self, const rig_host_fallback *fallback,
                             const rig_step *step, rig_why *why) {
    bool is_ours = step->place != RIG_ON_HOST;
    for (int i = 0; i < (is_ours ? 1 : step->region.n_nodes); i++) {
        if (self->n_queued == RIG_STAND_INS)
            RIG_TRY(flush(self, why));
        self->steps[self->n_queued] = step;
        rig_stand_in *stand_in = &self->engines->stand_ins[self->n_queued++];
        if (is_ours)
            rig_copy_tensor(&stand_in->node, self->engines->call_node);
        else
            rig_host_fallback_stand_in(fallback, step->region.nodes[i], stand_in);
    }
    if (!is_ours)
        rig_step_count(self->session, step, (rig_work){0});
    return RIG_OK;
}

rig_status rig_host_pool_execute(rig_host_fallback *fallback, rig_plan *plan, rig_session *session,
                                 rig_why *why) {
    host_pool self = {.engines = &fallback->engines, .plan = plan, .session = session};
    rig_team team = {call_for_help, &self};
    rig_plan_begin(plan, session, &team);
    rig_status status = RIG_OK;
    for (int i = 0; i < plan->n_steps && status == RIG_OK; i++)
        if (plan->steps[i].place != RIG_AT_BIND)
            status = queue_step(&self, fallback, &plan->steps[i], why);
    if (status == RIG_OK)
        status = flush(&self, why);
    rig_plan_end(session);
    return status;
}
