// A plugin is never handed the scheduler, so its functions are wrapped. Its calls to backends may
// not leave the library, so those are caught by replacing graph_compute in each backend's table.
// Only the first ggml with a known layout is observed. Calls for any other are just passed on.
#include "frontends/ggml/observer/observer.h"
#include "frontends/ggml/symbols.h"
#include "os/system.h"
#include "util/log.h"
#include "util/util.h"

#include <stdlib.h>

typedef int compute_fn(void *backend_or_scheduler, ggml_graph *graph);

// The functions that we stand in front of, in one ggml.
typedef struct originals {
    bool (*alloc_graph)(void *scheduler, ggml_graph *graph);
    compute_fn *compute, *compute_async;
    void (*free)(void *scheduler);
} originals;

// Every scheduler that we see made has one, since a later call's return address may not say which
// ggml it is from.
typedef struct watch {
    struct watch *next;
    originals real;
    bool is_observed;
    rig_setup setup;
    rig_snapshot snapshot;
    const rig_profile *profiles[RIG_MAX_BACKENDS]; // for Outrigger's own
    rig_arena arena;                               // lasts for one run
    rig_event *events;
    int n_events;
    double own_seconds;
} watch;

// A backend may outlive its scheduler or serve several, so these are never removed.
typedef struct patch {
    struct patch *next;
    const ggml_backend *backend;
    compute_fn *original;
} patch;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static watch *watches;
static patch *patches;
static void (*synchronize)(ggml_backend *backend);
static _Thread_local watch *running;

static originals originals_for(const void *caller) {
    return (originals){
        RIG_NEXT_FOR(caller, bool, ggml_backend_sched_alloc_graph, (void *, ggml_graph *)),
        RIG_NEXT_FOR(caller, int, ggml_backend_sched_graph_compute, (void *, ggml_graph *)),
        RIG_NEXT_FOR(caller, int, ggml_backend_sched_graph_compute_async, (void *, ggml_graph *)),
        RIG_NEXT_FOR(caller, void, ggml_backend_sched_free, (void *))};
}

// A function that we do not interpose tells one ggml's scheduler from another's.
static const char scheduler_function[] = "ggml_backend_sched_get_n_splits";

static rig_status start(const void *caller, rig_why *why) {
    ggml_word registry = {.slot = rig_next_symbol(caller, "ggml_backend_reg_by_name")};
    RIG_TRY(rig_host_measure(registry.pointer, why));
    synchronize = (void (*)(ggml_backend *))rig_host_symbol("ggml_backend_synchronize");
    if (!synchronize || !rig_snapshots_start() ||
        rig_host_symbol(scheduler_function) != rig_next_symbol(caller, scheduler_function))
        return rig_fail(why, RIG_UNSUPPORTED,
                        "this program's ggml lacks a function that Outrigger needs");
    return RIG_OK;
}

static bool can_observe(const void *caller) {
    static pthread_mutex_t starting = PTHREAD_MUTEX_INITIALIZER;
    static rig_ggml_set met;
    static const void *observed;
    const void *ggml = (ggml_word){.slot = rig_next_symbol(caller, scheduler_function)}.pointer;
    rig_why why = {"this is not the first copy of ggml in the process"};
    pthread_mutex_lock(&starting);
    if (ggml && rig_ggml_set_add(&met, ggml)) {
        if (!observed && start(caller, &why) == RIG_OK)
            observed = ggml;
        else
            rig_log("%s, so its scheduler cannot be observed", why.text);
    }
    bool is_observed = ggml && ggml == observed;
    pthread_mutex_unlock(&starting);
    return is_observed;
}

// Call these two with the lock held.
static watch **link_to(const void *scheduler) {
    watch **link = &watches;
    while (*link && (*link)->setup.scheduler != scheduler)
        link = &(*link)->next;
    return link;
}

static patch *patch_of(const ggml_backend *backend) {
    patch *each = patches;
    while (each && each->backend != backend)
        each = each->next;
    return each;
}

static watch *watch_of(const void *scheduler) {
    pthread_mutex_lock(&lock);
    watch *w = *link_to(scheduler);
    pthread_mutex_unlock(&lock);
    return w;
}

static originals originals_of(const watch *w, const void *caller) {
    return w ? w->real : originals_for(caller);
}

static void record_kernels(watch *w, const rig_profile *profile, const ggml_graph *graph,
                           int node) {
    const rig_snapshot *s = &w->snapshot;
    size_t kernels_size = profile->n_kernels * sizeof(rig_seen_kernel);
    rig_seen_kernel *kernels =
        rig_arena_alloc(&w->arena, kernels_size + graph->n_nodes * sizeof(rig_seen_cover));
    const rig_seen_tensor **computing = RIG_NEW(&w->arena, const rig_seen_tensor *, graph->n_nodes);
    if (!kernels || !computing)
        return;
    double start = rig_seconds_now();
    int n_computing = 0;
    for (int i = 0; i < graph->n_nodes; i++) {
        int index = rig_snapshot_find(s, graph->nodes[i]);
        if (index != RIG_NONE && !s->tensors[index].is_view && !s->tensors[index].is_skipped)
            computing[n_computing++] = &s->tensors[index];
    }
    rig_seen_cover *covers = (void *)(kernels + profile->n_kernels);
    rig_seen_plan plan = {.node = node, .n_kernels = profile->n_kernels};
    profile->describe(profile, computing, n_computing, &plan, kernels, covers);
    for (int i = 0; i < n_computing; i++) {
        covers[i].node = (int32_t)(computing[i] - s->tensors);
        if (covers[i].kernel != RIG_NONE)
            covers[plan.n_covers++] = covers[i];
    }
    rig_record(RIG_CHUNK_KERNELS, s->key, &plan, sizeof plan, kernels,
               kernels_size + plan.n_covers * sizeof *covers);
    w->own_seconds += rig_seconds_now() - start;
}

static void note_split(watch *w, const ggml_backend *backend, const ggml_graph *graph,
                       double start) {
    const rig_snapshot *s = &w->snapshot;
    rig_event event = {RIG_EVENT_SPLIT, RIG_NONE, .start = start,
                       .seconds = rig_seconds_now() - start};
    for (int i = 0; i < graph->n_nodes && event.node == RIG_NONE; i++) {
        int index = rig_snapshot_find(s, graph->nodes[i]);
        event.node = index != RIG_NONE && !s->tensors[index].is_view ? index : RIG_NONE;
    }
    if (event.node == RIG_NONE)
        return;
    RIG_APPEND(&w->arena, w->events, w->n_events, event);
    for (int b = 0; b < w->setup.n_backends; b++) {
        const rig_profile *profile = w->setup.backends[b] == backend ? w->profiles[b] : NULL;
        if (profile && profile->n_kernels > 0 && rig_is_news(rig_mix(s->key, event.node)))
            record_kernels(w, profile, graph, event.node);
        for (int i = 0; profile && i < profile->n_events; i++) {
            profile->events[i].node = event.node;
            RIG_APPEND(&w->arena, w->events, w->n_events, profile->events[i]);
        }
    }
}

static int compute_split(void *backend, ggml_graph *graph) {
    pthread_mutex_lock(&lock);
    compute_fn *original = patch_of(backend)->original;
    pthread_mutex_unlock(&lock);
    double start = rig_seconds_now();
    int status = original(backend, graph);
    if (running && running->snapshot.key && status == GGML_SUCCESS) {
        synchronize(backend); // or an asynchronous backend's time would be charged to the next
        note_split(running, backend, graph, start);
    }
    return status;
}

static void patch_backend(ggml_backend *backend) {
    ggml_slot *slot = &backend[rig_graph_compute_word()].slot;
    patch *each = patch_of(backend);
    if (!each && (each = malloc(sizeof *each)) != NULL) {
        *each = (patch){patches, backend, NULL};
        patches = each;
    }
    if (each && *slot != (ggml_slot)compute_split) {
        each->original = (compute_fn *)*slot;
        *slot = (ggml_slot)compute_split;
    }
}

RIG_EXPORTED void *ggml_backend_sched_new(ggml_backend **backends, ggml_buffer_type **types,
                                          int count, size_t size, bool is_parallel, bool offloads) {
    void *(*real)(ggml_backend **, ggml_buffer_type **, int, size_t, bool, bool) =
        RIG_NEXT(void *, ggml_backend_sched_new,
                 (ggml_backend **, ggml_buffer_type **, int, size_t, bool, bool));
    void *scheduler = real ? real(backends, types, count, size, is_parallel, offloads) : NULL;
    watch *w = scheduler ? calloc(1, sizeof *w) : NULL;
    if (!w)
        return scheduler;
    w->real = originals_for(RIG_CALLER);
    w->is_observed = count <= RIG_MAX_BACKENDS && can_observe(RIG_CALLER);
    w->setup = (rig_setup){scheduler, count, .offloads = offloads};
    pthread_mutex_lock(&lock);
    for (int i = 0; w->is_observed && i < count; i++) {
        w->setup.backends[i] = backends[i];
        w->setup.buffer_types[i] = types ? types[i] : NULL;
        patch_backend(backends[i]);
        ggml_device *device = backends[i][rig_host.layout.backend_slots + 1].pointer;
        ggml_slot profile =
            device && device->registry ? rig_host_extension(device, RIG_PROFILE_EXTENSION) : NULL;
        w->profiles[i] =
            profile ? ((const rig_profile *(*)(ggml_backend *))profile)(backends[i]) : NULL;
    }
    w->next = watches;
    watches = w;
    pthread_mutex_unlock(&lock);
    return scheduler;
}

RIG_EXPORTED void ggml_backend_sched_free(void *scheduler) {
    pthread_mutex_lock(&lock);
    watch **link = link_to(scheduler), *w = *link;
    if (w)
        *link = w->next;
    pthread_mutex_unlock(&lock);
    originals real = originals_of(w, RIG_CALLER);
    if (w) {
        rig_arena_free(&w->snapshot.arena);
        rig_arena_free(&w->arena);
        free(w);
    }
    if (real.free)
        real.free(scheduler);
}

RIG_EXPORTED bool ggml_backend_sched_alloc_graph(void *scheduler, ggml_graph *graph) {
    watch *w = watch_of(scheduler);
    bool is_taken = w && w->is_observed && rig_snapshot_take(&w->snapshot, &w->setup, graph);
    bool is_placed = originals_of(w, RIG_CALLER).alloc_graph(scheduler, graph);
    if (is_taken && is_placed)
        rig_snapshot_finish(&w->snapshot, &w->setup);
    return is_placed;
}

static int compute_graph(watch *w, compute_fn *real, void *scheduler, ggml_graph *graph) {
    watch *outer = running;
    if (!w || !w->is_observed || w == outer) // the synchronous call makes the asynchronous one
        return real(scheduler, graph);
    rig_arena_reset(&w->arena);
    w->events = NULL;
    w->n_events = 0;
    w->own_seconds = 0;
    running = w;
    rig_event run = {RIG_EVENT_RUN, .start = rig_seconds_now()};
    int status = real(scheduler, graph);
    run.seconds = rig_seconds_now() - run.start;
    run.own_seconds = w->own_seconds;
    running = outer;
    if (w->snapshot.key && status == GGML_SUCCESS)
        rig_record(RIG_CHUNK_RUN, w->snapshot.key, &run, sizeof run, w->events,
                   rig_record_is_long() ? 0 : w->n_events * sizeof run);
    return status;
}

RIG_EXPORTED int ggml_backend_sched_graph_compute(void *scheduler, ggml_graph *graph) {
    watch *w = watch_of(scheduler);
    return compute_graph(w, originals_of(w, RIG_CALLER).compute, scheduler, graph);
}

RIG_EXPORTED int ggml_backend_sched_graph_compute_async(void *scheduler, ggml_graph *graph) {
    watch *w = watch_of(scheduler);
    return compute_graph(w, originals_of(w, RIG_CALLER).compute_async, scheduler, graph);
}
