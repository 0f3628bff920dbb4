// A ggml backend: one stream of graphs.
#include "diagnostics/explain/profiler.h"
#include "diagnostics/explain/report.h"
#include "diagnostics/verify/verifier.h"
#include "engine/calibration.h"
#include "engine/evaluate.h"
#include "frontends/ggml/host_fallback.h"
#include "frontends/ggml/import.h"
#include "frontends/ggml/withheld.h"
#include "runtime/bind.h"
#include "runtime/execute.h"
#include "util/log.h"

#include <stdlib.h>

typedef struct rig_backend {
    ggml_word words[1 + GGML_MOST_SLOTS + 2]; // first, so that a pointer to it is one to the whole
    rig_ggml_device *owner;
    struct rig_backend *next;
    pthread_mutex_t lock; // held while the session is in use, since another thread may trim it
    rig_host_fallback fallback;
    rig_device *host;
    rig_session *session;
    rig_import import;
    bool has_thread_count;
    rig_profiler profiler;  // has no session unless `outrigger explain` is watching
    rig_verifier *verifier; // NULL without --verify
} backend;

// llama.cpp tells its decoder's backends how many threads to use, but not its image encoder's.
static atomic_int latest_thread_count;

static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static backend *all_backends;

static void delist(backend *self) {
    pthread_mutex_lock(&list_lock);
    backend **link = &all_backends;
    while (*link && *link != self)
        link = &(*link)->next;
    if (*link)
        *link = self->next;
    pthread_mutex_unlock(&list_lock);
}

bool rig_trim_idle_backends(void) {
    bool has_trimmed = false;
    pthread_mutex_lock(&list_lock);
    for (backend *each = all_backends; each; each = each->next) {
        if (pthread_mutex_trylock(&each->lock) != 0)
            continue;
        if (!each->profiler.session) { // whose reader looks at the plan after it has run
            rig_session_trim(each->session);
            has_trimmed = true;
        }
        pthread_mutex_unlock(&each->lock);
    }
    pthread_mutex_unlock(&list_lock);
    return has_trimmed;
}

static const char *get_name(backend *self) {
    return self->owner->name;
}

static void destroy(backend *self) {
    if (!self)
        return;
    delist(self);
    rig_session_free(self->session);
    rig_device_close(self->host);
    rig_graph_free(self->import.graph);
    rig_exposures_free(&self->import.exposures);
    rig_arena_free(&self->profiler.arena);
    rig_verifier_free(self->verifier);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

// Hosts often free a context only to make another just like it.
static void free_backend(backend *self) {
    rig_backend_set_abort_callback(self->words, NULL, NULL);
    self->has_thread_count = false;
    pthread_mutex_lock(&self->lock);
    rig_session_rest(self->session);
    pthread_mutex_unlock(&self->lock);
    rig_foreign_free(&self->import.foreign);
    rig_engines_free(&self->fallback.engines);
    destroy(atomic_exchange(&self->owner->resting, self));
}

static rig_plan *find_bound_plan(backend *self, const ggml_graph *graph, uint64_t uid) {
    rig_plan *plan = rig_session_bound_plan(self->session, uid);
    if (!plan || rig_snapshot_matches(plan->snapshot, graph))
        return plan;
    plan->uid = 0;
    return NULL;
}

// *out_plan stays NULL if there is nothing to compute.
static rig_status import_and_bind(backend *self, const ggml_graph *graph, uint64_t uid,
                                  rig_privacy privacy, rig_plan **out_plan, rig_why *why) {
    *out_plan = NULL;
    rig_count("imports", 1);
    RIG_TRY(rig_import_graph(&self->import, self->owner, graph, privacy, why));
    if (self->import.graph->n_nodes == 0)
        return RIG_OK;
    RIG_TRY(rig_plan_for(self->session, self->import.graph, uid, out_plan, why));
    free((*out_plan)->snapshot);
    (*out_plan)->snapshot = uid ? rig_snapshot_take(&self->import.escapes, graph) : NULL;
    return RIG_OK;
}

// The host has counted its own buffers against the device's memory, and nothing of ours. So where
// our arena does not fit beside them, every result goes to the address that ggml gave it.
static rig_status bind_within_memory(backend *self, const ggml_graph *graph, uint64_t uid,
                                     rig_plan **out_plan, rig_why *why) {
    rig_session *session = self->session;
    rig_privacy privacy = self->owner->settings->privacy;
    rig_status status = import_and_bind(self, graph, uid, privacy, out_plan, why);
    if (status != RIG_NO_MEMORY)
        return status;
    bool is_known = *out_plan && rig_plan_needs_refused_arena(*out_plan, session);
    if (!is_known && rig_trim_idle_backends())
        status = import_and_bind(self, graph, uid, privacy, out_plan, why);
    if (status != RIG_NO_MEMORY || privacy == RIG_PRIVACY_NONE || !*out_plan)
        return status;

    size_t refused = rig_arena_size(*out_plan, RIG_DEVICE_SPACE);
    if (!is_known)
        rig_session_trim(session);
    RIG_TRY(import_and_bind(self, graph, uid, RIG_PRIVACY_NONE, out_plan, why));
    if (!is_known)
        session->refused_arena_size = refused;
    rig_count("graphs_without_arena", 1);
    return RIG_OK;
}

static rig_status compute(backend *self, const ggml_graph *graph, rig_why *why) {
    rig_session *session = self->session;
    uint64_t uid = rig_host.has_uid && !session->poison ? graph->uid : 0;
    self->fallback.graph = graph;
    if (!self->has_thread_count)
        rig_session_set_threads(session, latest_thread_count);
    self->fallback.engines.affinity = rig_adopt_host_affinity();
    rig_session_set_affinity(session, &self->fallback.engines.affinity);
    if (self->profiler.session)
        rig_profiler_start(&self->profiler);
    rig_plan *plan = find_bound_plan(self, graph, uid);
    bool is_new = !plan;
    if (is_new)
        RIG_TRY(bind_within_memory(self, graph, uid, &plan, why));
    if (!plan)
        return RIG_OK;
    if (plan->uses_host)
        RIG_TRY(rig_engines_start(&self->fallback.engines, session->context.n_threads, why));
    if (self->profiler.session)
        rig_profiler_prepared(&self->profiler, plan, is_new ? self->import.graph : NULL);
    RIG_TRY(rig_host_pool_suits(plan, session)
                ? rig_host_pool_execute(&self->fallback, plan, session, why)
                : rig_plan_execute(plan, session, why));
    if (session->poison)
        RIG_TRY(rig_import_poison(&self->import, self->owner, why));
    return is_new ? rig_mark_withheld(&self->import.escapes, self->owner, why) : RIG_OK;
}

static int graph_compute(backend *self, const ggml_graph *graph) {
    rig_report_keep_current();
    rig_why why;
    pthread_mutex_lock(&self->lock);
    rig_status status = compute(self, graph, &why);
    pthread_mutex_unlock(&self->lock);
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
    RIG_TRY(rig_host_fallback_open(&self->fallback, &self->host, why));
    rig_calibrate_if_due(self->owner->device, &settings->options);
    RIG_TRY(
        rig_session_new(self->owner->device, self->host, &settings->options, &self->session, why));
    self->session->poison = settings->poison;
    self->session->host_team = (rig_team){rig_engines_lend_threads, &self->fallback.engines};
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
    if (self) {
        self->owner = owner;
        pthread_mutex_init(&self->lock, NULL);
    }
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
    pthread_mutex_lock(&list_lock);
    self->next = all_backends;
    all_backends = self;
    pthread_mutex_unlock(&list_lock);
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
    self->session->should_stop = self->fallback.engines.should_stop = should_stop;
    self->session->should_stop_data = self->fallback.engines.should_stop_data = data;
}

const rig_profile *rig_backend_profile(ggml_backend *words) {
    backend *self = (backend *)words;
    pthread_mutex_lock(&self->lock);
    if (!self->profiler.session)
        rig_profiler_attach(&self->profiler, self->session);
    pthread_mutex_unlock(&self->lock);
    return &self->profiler.profile;
}
