// One stream of graphs on one device, with its plans, scratch memory and threads. One thread at a
// time may use a session; any number of sessions may share a device.
#ifndef RIG_RUNTIME_SESSION_H
#define RIG_RUNTIME_SESSION_H

#include "os/cores.h"
#include "os/pages.h"
#include "runtime/plan.h"
#include "runtime/workers.h"

// An evaluation callback cuts a graph into hundreds of pieces, each with a small plan. So beyond
// the first few, plans are limited by their nodes rather than their number.
enum { RIG_LEAST_PLANS = 32, RIG_MAX_PLANS = 1024, RIG_PLAN_NODE_BUDGET = 16384 };

typedef enum rig_moment {
    RIG_BEFORE_COPIES,
    RIG_BEFORE_RUN,
    RIG_AFTER_KERNEL,
    RIG_AFTER_RUN
} rig_moment;

// Told of each moment of each step. `n_done` counts the step's nodes.
typedef struct rig_watcher {
    void (*see)(struct rig_watcher *self, rig_moment moment, const rig_step *step, int n_done);
    struct rig_watcher *next;
} rig_watcher;

typedef struct rig_session {
    rig_context context; // first, so that its callbacks can find the session
    rig_shared_cpu_context shared_cpu;
    rig_target target;

    // The owner may set these between graphs.
    bool poison; // fill private memory with NaN before each run
    bool (*should_stop)(void *data);
    void *should_stop_data;
    rig_team host_team; // used in place of our threads by plans that hand nodes back
    rig_watcher *watchers;

    const rig_step *step; // that is running
    rig_work given_back;  // by its driver, through run_on_cpu()
    bool has_given_back;  // ever
    bool keeps_to_big_cores;
    cpu_set_t big_cores;
    rig_saved_affinity caller;
    rig_affinity affinity;
    rig_workers *workers;
    const rig_team *team;
    rig_scratch workspace, registers; // the second is for the context's epilogue()

    // Every plan's private values.
    rig_scratch host_arena;
    void *device_arena;
    size_t device_arena_size;
    // rig_session_rest() clears both. If the owner sets `refused_arena_size`, a plan that needs
    // that much of the device's arena fails to bind at once.
    bool is_short_of_memory; // it has been trimmed, and so takes no spare room
    size_t refused_arena_size;

    rig_plan *plans[RIG_MAX_PLANS];
    int n_plans;
    struct rig_folded *folded;
    uint64_t clock;
    rig_counter *graphs, *launches, *kernels, *weight_operations, *weight_operations_on_device;
} rig_session;

// `host` runs opaque nodes and may be NULL. Both devices must outlive the session.
rig_status rig_session_new(rig_device *device, rig_device *host, const rig_options *options,
                           rig_session **out_session, rig_why *why);
void rig_session_free(rig_session *session);

// Makes every plan need binding again.
void rig_session_unbind(rig_session *session);
// Gives back the session's threads and memory, and keeps its plans.
void rig_session_rest(rig_session *session);

// For when memory has run out: frees every plan but the latest, and that one's memory.
void rig_session_trim(rig_session *session);

// Fewer than 1 means one for each processor.
void rig_session_set_threads(rig_session *session, int n_threads);
// For the session's workers. The caller pins itself.
void rig_session_set_affinity(rig_session *session, const rig_affinity *affinity);

// Bracket the session's work, so that it and any thread that it starts keep to the device's cores.
void rig_session_enter(rig_session *session);
void rig_session_leave(rig_session *session);

// The plan that is still bound to the graph with this uid, or NULL.
rig_plan *rig_session_bound_plan(rig_session *session, uint64_t uid);

// A plan that is right for `graph` at its present sizes and addresses, which it has been given
// ready for rig_plan_bind(); or NULL.
rig_plan *rig_session_matching_plan(rig_session *session, const rig_graph *graph,
                                    uint64_t signature);

// Takes ownership of a new plan, freeing those that have gone unused longest if need be.
void rig_session_adopt(rig_session *session, rig_plan *plan);

// The epilogue() of a session's context.
rig_status rig_session_epilogue(rig_context *context, const rig_node *node, const float *values,
                                rig_why *why);

#endif
