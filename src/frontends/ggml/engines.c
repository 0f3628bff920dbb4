#include "frontends/ggml/engines.h"

#include "os/system.h"

#include <stdlib.h>

typedef ggml_buffer_type **list_types_fn(ggml_device *device);
typedef void set_threads_fn(ggml_backend *backend, int n_threads);
typedef void set_abort_fn(ggml_backend *backend, ggml_abort_fn *should_stop, void *data);
typedef void *new_pool_fn(void *params);
typedef void free_pool_fn(void *pool);
typedef void set_pool_fn(ggml_backend *backend, void *pool);

#define EXTENSION(type, device, name) ((type *)rig_host_extension(device, name))

static void list_repackers(rig_engines *engines) {
    engines->has_listed_repackers = true;
    list_types_fn *list =
        EXTENSION(list_types_fn, rig_host.cpu, "ggml_backend_dev_get_extra_bufts");
    for (ggml_buffer_type **type = list ? list(rig_host.cpu) : NULL;
         type && *type && engines->n_repackers < RIG_MAX_REPACKERS; type++) {
        engines->repackers[engines->n_repackers].type = *type;
        engines->repackers[engines->n_repackers++].empty =
            rig_host.backend_buft_alloc_buffer(*type, 0);
    }
}

int rig_engines_find_repacker(rig_engines *engines, const ggml_tensor *node) {
    if (!engines->has_listed_repackers)
        list_repackers(engines);
    rig_stand_in probe;
    rig_copy_tensor(&probe.node, node);
    for (int i = 0; i < GGML_MAX_SOURCES; i++) {
        if (!node->src[i])
            continue;
        rig_copy_tensor(&probe.sources[i], node->src[i]);
        probe.sources[i].buffer = NULL;
        probe.node.src[i] = &probe.sources[i];
    }
    for (int i = 0; i < engines->n_repackers; i++) {
        probe.sources[0].buffer = engines->repackers[i].empty;
        if (probe.sources[0].buffer && rig_host.cpu->supports_op(rig_host.cpu, &probe.node))
            return i;
    }
    return -1;
}

// One that works on plain host memory, as BLAS does.
static ggml_device *find_accelerator(void) {
    for (size_t i = 0; i < rig_host.backend_reg_count(); i++) {
        ggml_registry *registry = rig_host.backend_reg_get(i);
        ggml_device *device =
            registry->get_device_count(registry) ? registry->get_device(registry, 0) : NULL;
        if (device && device->get_type(device) == GGML_DEVICE_ACCEL &&
            device->get_buffer_type(device) == rig_host.cpu->get_buffer_type(rig_host.cpu))
            return device;
    }
    return NULL;
}

static void make_call(ggml_tensor *dst, const ggml_tensor *source, int thread, int n_threads,
                      void *data) {
    (void)source, (void)n_threads;
    rig_engines *engines = data;
    int stand_in = (int)((rig_stand_in *)dst - engines->stand_ins);
    if (!engines->call(engines->call_data, stand_in, thread) && thread == 0)
        engines->has_failed = true;
}

static bool create(rig_engines *engines) {
    enum { EVERY_THREAD = -1, F32 = 0 };
    if (!engines->stand_ins)
        engines->stand_ins = malloc(RIG_STAND_INS * sizeof(rig_stand_in));
    engines->cpu = engines->stand_ins ? rig_host.cpu->init_backend(rig_host.cpu, NULL) : NULL;
    if (!engines->cpu)
        return false;
    size_t size =
        rig_host.graph_overhead_custom(RIG_STAND_INS, false) + 2 * rig_host.tensor_overhead();
    engines->context = rig_host.init((ggml_context_params){size, NULL, true});
    engines->graph = rig_host.new_graph_custom(engines->context, RIG_STAND_INS, false);
    engines->call_node =
        rig_host.map_custom1(engines->context, rig_host.new_tensor_1d(engines->context, F32, 1),
                             make_call, EVERY_THREAD, engines);
    engines->call_node->flags |= rig_host.has_compute_flag ? GGML_COMPUTE : 0;

    ggml_device *device = engines->accelerator_device = find_accelerator();
    engines->accelerator = device ? device->init_backend(device, NULL) : NULL;
    return true;
}

static void free_pool(void *pool) {
    if (pool)
        EXTENSION(free_pool_fn, rig_host.cpu, "ggml_threadpool_free")(pool);
}

// Without a pool, a backend that lacks OpenMP starts and joins its threads on every call.
static void grow_pool(rig_engines *engines, int n_threads) {
    new_pool_fn *new_pool = EXTENSION(new_pool_fn, rig_host.cpu, "ggml_threadpool_new");
    set_pool_fn *set_pool = EXTENSION(set_pool_fn, rig_host.cpu, "ggml_backend_cpu_set_threadpool");
    if (!new_pool || !set_pool)
        return;
    int64_t params[RIG_POOL_PARAMS_ROOM / sizeof(int64_t)] = {0};
    rig_host.threadpool_params_init(params, n_threads);
    void *old = engines->threadpool;
    engines->threadpool = new_pool(params);
    engines->pool_size = n_threads;
    set_pool(engines->cpu, engines->threadpool);
    free_pool(old);
}

static void set_threads(ggml_device *device, ggml_backend *backend, int n_threads) {
    set_threads_fn *set =
        backend ? EXTENSION(set_threads_fn, device, "ggml_backend_set_n_threads") : NULL;
    if (set)
        set(backend, n_threads);
}

static bool ask_owner(void *data) {
    const rig_engines *engines = data;
    return engines->has_failed || (!engines->is_lending && engines->should_stop &&
                                   engines->should_stop(engines->should_stop_data));
}

static void stop(rig_engines *engines) {
    rig_host.backend_free(engines->accelerator);
    rig_host.backend_free(engines->cpu);
    free_pool(engines->threadpool);
    rig_proxy_stop(&engines->proxy);
    if (engines->context)
        rig_host.free(engines->context);
    engines->cpu = engines->accelerator = engines->threadpool = engines->context = NULL;
    engines->n_threads = engines->pool_size = 0;
    engines->budget = (rig_core_budget){0};
}

// A forked child cannot use its parent's pool, or even free it, without waiting for threads that it
// does not have.
static void forget_parents_threads(rig_engines *engines) {
    if (engines->generation == rig_generation())
        return;
    engines->generation = rig_generation();
    engines->threadpool = NULL;
    engines->proxy = (rig_proxy){0};
    stop(engines);
}

static void pin_member(void *affinity, int thread) {
    rig_pin_member(affinity, thread, pthread_self());
}

rig_status rig_engines_start(rig_engines *engines, int n_threads, rig_why *why) {
    forget_parents_threads(engines);
    bool has_moved = !rig_affinity_equals(&engines->affinity, &engines->budget.chosen);
    if (has_moved)
        engines->budget = (rig_core_budget){.chosen = engines->affinity};
    n_threads = rig_usable_threads(&engines->budget, n_threads);
    // GNU's OpenMP keeps a team for each thread, and in a forked child would wait for the parent's.
    // A new thread has none yet.
    if (n_threads > 1 && rig_generation() > 0 && !rig_proxy_start(&engines->proxy))
        n_threads = 1;
    if (engines->n_threads == n_threads && !has_moved)
        return RIG_OK;
    if (!engines->cpu && !create(engines))
        return rig_fail(why, RIG_NO_MEMORY, "no memory to start the host's CPU backend");
    if (n_threads > engines->pool_size)
        grow_pool(engines, n_threads);
    set_threads(rig_host.cpu, engines->cpu, n_threads);
    set_threads(engines->accelerator_device, engines->accelerator, n_threads);
    set_abort_fn *set_abort =
        EXTENSION(set_abort_fn, rig_host.cpu, "ggml_backend_set_abort_callback");
    if (set_abort)
        set_abort(engines->cpu, ask_owner, engines);
    engines->n_threads = n_threads;
    if (CPU_COUNT(&engines->affinity.cores) > 0)
        rig_engines_lend_threads(engines, pin_member, &engines->affinity);
    return RIG_OK;
}

static ggml_backend *engine_for(const rig_engines *engines, const rig_stand_in *stand_in) {
    ggml_device *device = engines->accelerator_device;
    bool is_plain = stand_in->node.src[0] == &stand_in->sources[0]; // not repacked, nor a call
    return engines->accelerator && is_plain && device->supports_op(device, &stand_in->node)
               ? engines->accelerator
               : engines->cpu;
}

typedef struct launch {
    ggml_backend *engine;
    ggml_graph *graph;
    int status;
} launch;

static void compute(void *data) {
    launch *self = data;
    self->status = rig_host.backend_graph_compute(self->engine, self->graph);
}

rig_status rig_engines_run(rig_engines *engines, int count, rig_call_fn *call, void *data,
                           rig_why *why) {
    engines->call = call;
    engines->call_data = data;
    engines->has_failed = false;
    for (int first = 0, end; first < count; first = end) {
        ggml_backend *engine = engine_for(engines, &engines->stand_ins[first]);
        rig_host.graph_clear(engines->graph);
        for (end = first; end < count && engine_for(engines, &engines->stand_ins[end]) == engine;
             end++)
            rig_host.graph_add_node(engines->graph, &engines->stand_ins[end].node);
        launch run = {engine, engines->graph, GGML_FAILED};
        rig_proxy_begin(&engines->proxy, compute, &run);
        rig_proxy_finish(&engines->proxy);
        if (run.status == GGML_ABORTED || engines->has_failed)
            return rig_fail(why, RIG_STOPPED, "the application asked to stop");
        if (run.status != GGML_SUCCESS)
            return rig_fail(why, run.status == GGML_ALLOC_FAILED ? RIG_NO_MEMORY : RIG_DEVICE_ERROR,
                            "the host's own backend failed on '%s' with status %d",
                            engines->stand_ins[first].node.name, run.status);
    }
    return RIG_OK;
}

typedef struct loan {
    void (*member)(void *data, int thread);
    void *data;
} loan;

static bool call_member(void *data, int stand_in, int thread) {
    (void)stand_in;
    const loan *lent = data;
    lent->member(lent->data, thread);
    return true;
}

void rig_engines_lend_threads(void *engines, void (*member)(void *data, int thread), void *data) {
    rig_engines *self = engines;
    rig_copy_tensor(&self->stand_ins[0].node, self->call_node);
    self->is_lending = true;
    rig_engines_run(self, 1, call_member, &(loan){member, data}, NULL);
    self->is_lending = false;
}

void rig_engines_free(rig_engines *engines) {
    for (int i = 0; i < engines->n_repackers; i++)
        rig_host.backend_buffer_free(engines->repackers[i].empty);
    forget_parents_threads(engines);
    stop(engines);
    free(engines->stand_ins);
    *engines = (rig_engines){0};
}
