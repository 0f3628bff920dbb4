// The cores that the host chose for its own threads, as with llama.cpp's --cpu-mask.
// llama.cpp gives its thread pool only to its own CPU backend: before each graph, the one for
// batches or the other. It gets the functions for that from the CPU's registry, so we answer there.
#include "frontends/ggml/plugin.h"

#include <stdatomic.h>
#include <string.h>

enum { MASK_SIZE = 512, MOST_POOLS = 64 };

typedef struct pool_params {
    bool mask[MASK_SIZE];
    int n_threads, priority;
    uint32_t poll;
    bool is_strict;
} pool_params;

static void *(*real_new)(pool_params *params);
static void (*real_free)(void *pool);
static void (*real_set)(ggml_backend *backend, void *pool);

// Those that have a mask. There is no lock, which a forked child might find held.
static struct {
    void *_Atomic pool;
    rig_affinity affinity;
} pools[MOST_POOLS];

static atomic_bool stops_polling;
static _Thread_local rig_affinity chosen;
static _Thread_local cpu_set_t unpinned; // this thread's cores before we first pinned it

static void *new_pool(pool_params *params) {
    rig_affinity affinity = {.is_strict = params->is_strict};
    for (int core = 0; core < MASK_SIZE; core++)
        if (params->mask[core])
            CPU_SET(core, &affinity.cores);
    bool has_mask = CPU_COUNT(&affinity.cores) > 0 && rig_keep_usable_cores(&affinity.cores);
    uint32_t poll = params->poll;
    params->poll = stops_polling ? 0 : poll;
    void *pool = real_new(params);
    params->poll = poll;
    for (int i = 0; pool && has_mask && i < MOST_POOLS; i++) {
        void *vacant = NULL;
        if (atomic_compare_exchange_strong(&pools[i].pool, &vacant, pool)) {
            pools[i].affinity = affinity;
            break;
        }
    }
    return pool;
}

static void free_pool(void *pool) {
    for (int i = 0; pool && i < MOST_POOLS; i++)
        if (pools[i].pool == pool)
            pools[i].pool = NULL;
    real_free(pool);
}

// A context with no pool, such as a draft model's, stays on the cores of the last that had one.
static void set_pool(ggml_backend *backend, void *pool) {
    if (pool)
        chosen = (rig_affinity){.cores = unpinned};
    for (int i = 0; pool && i < MOST_POOLS; i++)
        if (pools[i].pool == pool)
            chosen = pools[i].affinity;
    real_set(backend, pool);
}

static const char new_name[] = "ggml_threadpool_new", free_name[] = "ggml_threadpool_free",
                  set_name[] = "ggml_backend_cpu_set_threadpool";

static ggml_slot get_proc_address(ggml_registry *registry, const char *name) {
    if (strcmp(name, new_name) == 0)
        return (ggml_slot)new_pool;
    if (strcmp(name, free_name) == 0)
        return (ggml_slot)free_pool;
    if (strcmp(name, set_name) == 0)
        return (ggml_slot)set_pool;
    return rig_host.cpu_proc_address(registry, name);
}

// The size of the mask is a setting of ggml's build.
static bool has_known_params(void) {
    enum { RULER = 0x1234 };
    union {
        pool_params known;
        char room[RIG_POOL_PARAMS_ROOM];
    } params = {0};
    rig_host.threadpool_params_init(&params, RULER);
    return params.known.n_threads == RULER;
}

void rig_watch_host_pools(void) {
    real_new = (void *(*)(pool_params *))rig_host_extension(rig_host.cpu, new_name);
    real_free = (void (*)(void *))rig_host_extension(rig_host.cpu, free_name);
    real_set = (void (*)(ggml_backend *, void *))rig_host_extension(rig_host.cpu, set_name);
    if (real_new && real_free && real_set && has_known_params())
        rig_host.cpu->registry->get_proc_address = get_proc_address;
}

void rig_stop_host_polling(void) {
    stops_polling = true;
}

rig_affinity rig_adopt_host_affinity(void) {
    if (CPU_COUNT(&chosen.cores) == 0)
        return chosen;
    if (CPU_COUNT(&unpinned) == 0)
        sched_getaffinity(0, sizeof unpinned, &unpinned);
    rig_pin_caller(&chosen);
    return chosen;
}
