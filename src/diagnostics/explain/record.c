// Several processes may append to one record, and any may be killed part-way through a chunk.
#include "diagnostics/explain/record.h"

#include <string.h>

#define IS_STRING(array) (memchr(array, '\0', sizeof(array)) != NULL)

static bool is_below(int32_t index, int32_t count) {
    return index >= 0 && index < count;
}

static bool is_none_or_below(int32_t index, int32_t count) {
    return index == RIG_NONE || is_below(index, count);
}

static bool is_bool(const bool *flag) {
    return *(const unsigned char *)flag <= 1;
}

// The bound keeps nanoseconds within 64 bits.
static bool is_time(double seconds) {
    return seconds >= 0 && seconds < 4e9;
}

static bool is_sound_tensor(const rig_seen_graph *g, const rig_seen_tensor *all,
                            const rig_seen_tensor *t) {
    bool is_sound = IS_STRING(t->name) && IS_STRING(t->op) && IS_STRING(t->op_family) &&
                    IS_STRING(t->type) && is_bool(&t->is_leaf) && is_bool(&t->is_view) &&
                    is_bool(&t->is_input) && is_bool(&t->is_weight) && is_bool(&t->is_skipped) &&
                    is_none_or_below(t->base, g->n_tensors) &&
                    is_none_or_below(t->buffer_type, g->n_buffer_types) &&
                    is_none_or_below(t->pinned, g->n_backends) &&
                    is_none_or_below(t->placed, g->n_backends) &&
                    (t->supporters | t->offloaders | t->copied_to) >> g->n_backends == 0;
    for (int i = 0; i < RIG_MAX_SOURCES; i++)
        is_sound &= is_none_or_below(t->src[i], g->n_tensors);
    return is_sound &&
           !(t->is_weight && (t->base == RIG_NONE ? t : &all[t->base])->buffer_type == RIG_NONE);
}

static bool is_sound_graph(const rig_seen_graph *g, size_t size) {
    if (size < sizeof *g || !is_bool(&g->offloads) || g->n_backends < 1 ||
        g->n_backends > RIG_MAX_BACKENDS || g->n_buffer_types > RIG_MAX_BUFFER_TYPES ||
        g->n_nodes < 1 || g->n_tensors < g->n_nodes ||
        size != sizeof *g + g->n_tensors * sizeof(rig_seen_tensor))
        return false;
    bool is_sound = true;
    for (const rig_seen_backend *b = g->backends; b < g->backends + g->n_backends; b++)
        is_sound &= IS_STRING(b->name) && is_bool(&b->is_gpu) &&
                    is_below(b->buffer_type, g->n_buffer_types);
    for (int i = 0; i < g->n_buffer_types; i++)
        is_sound &= IS_STRING(g->buffer_types[i].name) && is_bool(&g->buffer_types[i].is_host);
    const rig_seen_tensor *tensors = (const void *)(g + 1);
    for (int i = 0; i < g->n_tensors; i++)
        is_sound &= is_sound_tensor(g, tensors, &tensors[i]);
    return is_sound;
}

static bool is_sound_kernel(const rig_seen_kernel *k, bool is_first) {
    return IS_STRING(k->op) && IS_STRING(k->device) && IS_STRING(k->why_placed) &&
           IS_STRING(k->held_back) && IS_STRING(k->choices.kernel.text) &&
           IS_STRING(k->choices.layout.text) && IS_STRING(k->choices.precision.text) &&
           k->operations >= 1 && k->operations < 1e30 && is_bool(&k->is_joined) &&
           is_bool(&k->is_on_chosen_device) && is_bool(&k->is_folded) &&
           is_bool(&k->is_handed_back) && is_bool(&k->is_launch) && is_bool(&k->is_quoted) &&
           is_time(k->modelled_seconds) && !(is_first && k->is_joined);
}

static bool is_amount(double amount) {
    return amount >= 0 && amount < 1e18;
}

static bool is_sound_estimate(const rig_estimate *e) {
    return is_amount(e->n_copies) && is_amount(e->bytes_copied) && is_amount(e->n_launches) &&
           is_time(e->seconds);
}

static bool is_sound_forecast(const rig_forecast *f) {
    bool is_sound = is_bool(&f->is_made) && is_below(f->n_gaps, RIG_MAX_GAPS + 1) &&
                    is_amount(f->speed_up) && is_sound_estimate(&f->now) &&
                    is_sound_estimate(&f->changed);
    for (const rig_gap *gap = f->gaps; is_sound && gap < f->gaps + f->n_gaps; gap++)
        is_sound = IS_STRING(gap->name) && IS_STRING(gap->why) && is_sound_estimate(&gap->alone) &&
                   is_sound_estimate(&gap->in_order);
    return is_sound;
}

static bool is_sound_plan(const rig_seen_plan *plan, size_t size, int n_nodes) {
    if (size < sizeof *plan || !is_below(plan->node, n_nodes) || plan->n_kernels < 1 ||
        !is_below(plan->n_covers, n_nodes + 1) ||
        size < sizeof *plan + plan->n_kernels * sizeof(rig_seen_kernel) +
                   plan->n_covers * sizeof(rig_seen_cover))
        return false;
    const rig_seen_kernel *kernels = (const void *)(plan + 1);
    const rig_seen_cover *covers = (const void *)(kernels + plan->n_kernels);
    bool is_sound = IS_STRING(plan->device.name) && is_bool(&plan->device.is_simulated) &&
                    is_time(plan->device.seconds_per_byte) && is_sound_forecast(&plan->forecast);
    for (int i = 0; i < plan->n_kernels; i++)
        is_sound &= is_sound_kernel(&kernels[i], i == 0);
    for (const rig_seen_cover *c = covers; c < covers + plan->n_covers; c++)
        is_sound &= is_below(c->node, n_nodes) && is_below(c->kernel, plan->n_kernels) &&
                    IS_STRING(c->why_placed) && is_bool(&c->is_accepted) &&
                    is_bool(&c->would_be_on_device);
    return is_sound;
}

static bool is_sound_run(const rig_event *events, size_t size, int n_nodes) {
    bool is_sound = size > 0 && size % sizeof *events == 0;
    for (const rig_event *e = events; is_sound && e < events + size / sizeof *e; e++)
        is_sound = is_below(e->kind, RIG_EVENT_KERNELS + 1) && is_below(e->node, n_nodes) &&
                   e->n_kernels >= 0 && is_below(e->first_kernel, INT32_MAX - e->n_kernels) &&
                   is_time(e->start) && is_time(e->seconds) && is_time(e->own_seconds);
    return is_sound;
}

bool rig_is_sound_chunk(const rig_chunk *chunk, const rig_seen_graph *graph) {
    const void *rest = chunk + 1;
    if (chunk->size % _Alignof(rig_chunk) != 0)
        return false;
    switch (chunk->kind) {
    case RIG_CHUNK_GRAPH:
        return is_sound_graph(rest, chunk->size);
    case RIG_CHUNK_KERNELS:
        return !graph || is_sound_plan(rest, chunk->size, graph->n_nodes);
    case RIG_CHUNK_RUN:
        return !graph || is_sound_run(rest, chunk->size, graph->n_nodes);
    default:
        return false;
    }
}
