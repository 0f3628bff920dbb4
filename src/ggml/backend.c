// A ggml backend: one stream of graphs.
#include "api/evaluate.h"
#include "base/log.h"
#include "explain/profiler.h"
#include "explain/report.h"
#include "explain/verifier.h"
#include "ggml/handback.h"
#include "ggml/hidden.h"
#include "ggml/import.h"
#include "ggml/relay.h"
#include "runtime/execute.h"

#include <stdlib.h>

typedef struct rig_backend {
    ggml_word words[1 + GGML_MOST_SLOTS + 2]; // first, so that a pointer to it is one to the whole
    rig_ggml_device *owner;
    rig_handback handback;
    rig_device *host;
    rig_session *session;
    rig_import import;
    rig_hidden hidden;
    bool has_thread_count;
    rig_profiler *profiler; // NULL unless `outrigger explain` is watching
    rig_verifier *verifier; // NULL without --verify
} backend;

// llama.cpp tells its decoder's backends how many threads to use, but not its image encoder's.
static atomic_int latest_thread_count;

static const char *get_name(backend *self) {
    return self->owner->name;
}

static void destroy(backend *self) {
    if (!self)
        return;
    rig_session_free(self->session);
    rig_device_close(self->host);
    rig_graph_free(self->import.graph);
    rig_profiler_free(self->profiler);
    rig_verifier_free(self->verifier);
    free(self);
}

// Hosts often free a context only to make another just like it.
static void free_backend(backend *self) {
    rig_backend_set_abort_callback(self->words, NULL, NULL);
    self->has_thread_count = false;
    rig_hidden_clear(&self->hidden);
    rig_session_rest(self->session);
    rig_engines_free(&self->handback.engines);
    destroy(atomic_exchange(&self->owner->resting, self));
}

static rig_status compute(backend *self, const ggml_graph *graph, rig_why *why) {
    rig_session *session = self->session;
    uint64_t uid = rig_host.has_uid && !session->poison ? graph->uid : 0;
    self->handback.graph = graph;
    if (!self->has_thread_count)
        rig_session_set_threads(session, latest_thread_count);
    if (self->profiler)
        rig_profiler_start(self->profiler);
    rig_plan *plan = rig_session_bound_plan(session, uid);
    if (!plan) {
        rig_count("imports", 1);
        RIG_TRY(rig_import_graph(&self->import, self->owner, graph, why));
        if (!rig_hidden_set(&self->hidden, self->import.hidden, self->import.n_hidden))
            return rig_fail(why, RIG_NO_MEMORY, "no memory to keep track of a graph's results");
        if (self->import.graph->n_nodes == 0)
            return RIG_OK;
        RIG_TRY(rig_plan_for(session, self->import.graph, uid, &plan, why));
    }
    if (plan->uses_host)
        RIG_TRY(rig_engines_start(&self->handback.engines, session->context.n_threads, why));
    if (self->profiler)
        rig_profiler_prepared(self->profiler, plan);
    RIG_TRY(rig_relay_suits(plan, session) ? rig_relay_execute(&self->handback, plan, session, why)
                                           : rig_plan_execute(plan, session, why));
    return session->poison ? rig_import_poison(&self->import, self->owner, why) : RIG_OK;
}

static int graph_compute(backend *self, const ggml_graph *graph) {
    rig_report_note_graph();
    rig_why why;
    rig_status status = compute(self, graph, &why);
    if (status == RIG_OK)
        return GGML_SUCCESS;
    if (status == RIG_STOPPED)
        return GGML_ABORTED;
    rig_log("%s", why.text);
    return status == RIG_NO_MEMORY ? GGML_ALLOC_FAILED : GGML_FAILED;
}

static rig_status start(backend *self, rig_why *why) {
    const rig_settings *settings = self->owner->settings;
    self->import.graph = rig_graph_new();
    if (!self->import.graph)
        return RIG_NO_MEMORY;
    RIG_TRY(rig_handback_open(&self->handback, &self->host, why));
    RIG_TRY(
        rig_session_new(self->owner->device, self->host, &settings->options, &self->session, why));
    self->session->poison = settings->poison;
    self->session->host_team = (rig_team){rig_engines_lend_threads, &self->handback.engines};
    return settings->options.verify ? rig_verifier_new(self->session, &self->verifier, why)
                                    : RIG_OK;
}

ggml_backend *rig_backend_new(rig_ggml_device *owner) {
    static char guid[16] = "outrigger-ggml-1";
    rig_why why = {"no memory to start a backend"};
    backend *self = atomic_exchange(&owner->resting, NULL);
    if (self)
        return self->words;
    self = calloc(1, sizeof *self);
    if (self)
        self->owner = owner;
    if (!self || start(self, &why) != RIG_OK) {
        rig_log("%s", why.text);
        destroy(self);
        return NULL;
    }
    int n_slots = rig_host.layout.backend_slots;
    self->words[0].pointer = guid;
    self->words[1].slot = (ggml_slot)get_name;
    self->words[2].slot = (ggml_slot)free_backend;
    self->words[rig_graph_compute_word()].slot = (ggml_slot)graph_compute;
    self->words[n_slots + 1].pointer = owner;
    return self->words;
}

void rig_backend_set_threads(ggml_backend *words, int n_threads) {
    backend *self = (backend *)words;
    self->has_thread_count = true;
    latest_thread_count = n_threads;
    rig_session_set_threads(self->session, n_threads);
}

void rig_backend_set_abort_callback(ggml_backend *words, ggml_abort_fn *should_stop, void *data) {
    backend *self = (backend *)words;
    self->session->should_stop = self->handback.engines.should_stop = should_stop;
    self->session->should_stop_data = self->handback.engines.should_stop_data = data;
}

const rig_profile *rig_backend_profile(ggml_backend *words) {
    backend *self = (backend *)words;
    if (!self->profiler)
        self->profiler = rig_profiler_new(self->session);
    return self->profiler ? &self->profiler->profile : NULL;
}
