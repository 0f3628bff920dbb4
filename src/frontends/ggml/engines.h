// Private instances of the host's backends. A zeroed rig_engines is ready, and costs nothing until
// it is used.
#ifndef RIG_FRONTENDS_GGML_ENGINES_H
#define RIG_FRONTENDS_GGML_ENGINES_H

#include "frontends/ggml/host.h"
#include "os/cores.h"
#include "os/proxy.h"

enum { RIG_STAND_INS = 32, RIG_MAX_REPACKERS = 8 };

typedef struct rig_stand_in {
    ggml_tensor node, sources[GGML_MAX_SOURCES];
} rig_stand_in;

// What a stand-in that copies `call_node` does on each of the host's threads, numbered from 0.
// If thread 0 returns false, no later stand-in runs.
typedef bool rig_call_fn(void *data, int stand_in, int thread);

typedef struct rig_engines {
    // The owner may set these at any time.
    ggml_abort_fn *should_stop;
    void *should_stop_data;
    rig_affinity affinity;

    // The CPU backend's extra buffer types, each with an empty buffer for asking about it.
    struct {
        ggml_buffer_type *type;
        ggml_buffer *empty;
    } repackers[RIG_MAX_REPACKERS];
    int n_repackers;
    bool has_listed_repackers;

    ggml_backend *cpu, *accelerator; // the latter, such as BLAS, may be NULL
    ggml_device *accelerator_device;
    void *threadpool, *context;
    int n_threads, pool_size;
    rig_core_budget budget;
    unsigned generation; // of the process that has the threads
    rig_proxy proxy;
    ggml_graph *graph;
    rig_stand_in *stand_ins;

    ggml_tensor *call_node;
    rig_call_fn *call;
    void *call_data;
    bool has_failed, is_lending;
} rig_engines;

void rig_engines_free(rig_engines *engines);

// The index of the repacker that would take the weight of `node`, or -1.
int rig_engines_find_repacker(rig_engines *engines, const ggml_tensor *node);

// Must come before those below, and again whenever the thread count or affinity may have changed,
// or the process may have forked. As with our own workers, the cores and the quota limit the count.
rig_status rig_engines_start(rig_engines *engines, int n_threads, rig_why *why);
// Runs the first `count` stand-ins. `call` may be NULL if none is a call.
rig_status rig_engines_run(rig_engines *engines, int count, rig_call_fn *call, void *data,
                           rig_why *why);
// As rig_team.run, on the CPU backend's threads.
void rig_engines_lend_threads(void *engines, void (*member)(void *data, int thread), void *data);

#endif
