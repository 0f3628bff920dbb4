// The plan lists its copies of private values. Those of the application's memory depend on where
// the newest bytes are, so two runs are rehearsed as runtime/memory.c would follow them, and the
// second is counted.
#include "diagnostics/explain/estimate.h"

#include "runtime/cost_model.h"
#include "runtime/memory.h"

typedef struct shadow {
    const rig_memory *memory;
    rig_ranges stale[2]; // by rig_space
} shadow;

typedef struct rehearsal {
    rig_arena arena; // also fails for the ranges
    shadow *shadows;
    int n_shadows;
    rig_estimate total;
} rehearsal;

double rig_modelled_seconds(const rig_target *target, const rig_node *node, bool *out_is_quoted) {
    rig_offer offer;
    rig_place place = node->notes->place;
    *out_is_quoted = place == RIG_ON_DEVICE &&
                     rig_target_accepts(target, place, node, &offer, NULL) && offer.seconds > 0;
    if (place == RIG_AT_BIND)
        return 0;
    return rig_sane_seconds(
        *out_is_quoted ? offer.seconds : rig_seconds_on_cpu(target->devices[RIG_ON_DEVICE], node));
}

static void count_copy(rehearsal *r, size_t size) {
    r->total.n_copies += size > 0;
    r->total.bytes_copied += (double)size;
}

static void claim(rehearsal *r, const rig_memory *memory, rig_range range, rig_space space,
                  bool reads, bool writes) {
    int at = 0;
    while (at < r->n_shadows && r->shadows[at].memory != memory)
        at++;
    shadow fresh = {.memory = memory};
    if (!memory || (at == r->n_shadows && !RIG_APPEND(&r->arena, r->shadows, r->n_shadows, fresh)))
        return;
    rig_ranges *here = &r->shadows[at].stale[space], *there = &r->shadows[at].stale[!space];
    for (rig_range part; reads && !r->arena.failed && rig_ranges_find(here, range, &part);) {
        count_copy(r, part.end - part.start);
        r->arena.failed |= !rig_ranges_remove(here, part);
    }
    r->arena.failed |= writes && !(rig_ranges_remove(here, range) && rig_ranges_add(there, range));
}

static void rehearse_copies(rehearsal *r, const rig_plan *plan, const rig_target *target) {
    r->total = (rig_estimate){0};
    for (int i = 0; i < plan->graph->n_values; i++) {
        const rig_value *value = plan->graph->values[i];
        if (value->role == RIG_ROLE_INPUT || (value->memory && value->memory->is_lent))
            claim(r, value->memory, rig_value_range(value), RIG_HOST_SPACE, false, true);
    }
    for (const rig_step *step = plan->steps; step < plan->steps + plan->n_steps; step++) {
        for (int i = 0; i < step->n_fetches; i++)
            count_copy(r, step->fetches[i]->size);
        for (const rig_access *use = step->accesses; use && use < step->accesses + step->n_accesses;
             use++)
            claim(r, use->tensor->value->memory, rig_tensor_range(use->tensor),
                  rig_space_of(target, step->place), use->reads || !rig_is_packed(use->tensor),
                  use->writes);
    }
}

bool rig_estimate_plan(const rig_plan *plan, const rig_target *target, rig_estimate *out_estimate) {
    const rig_device_info *info = &target->devices[RIG_ON_DEVICE]->info;
    rehearsal r = {0};
    for (int run = 0; run < 2 && info->own_memory; run++)
        rehearse_copies(&r, plan, target);
    for (int i = 0; i < plan->n_steps; i++)
        r.total.n_launches += plan->steps[i].place == RIG_ON_DEVICE;
    r.total.seconds = r.total.n_launches * rig_sane_seconds(info->launch_seconds) +
                      rig_sane_seconds(r.total.bytes_copied * info->seconds_per_byte);
    for (int i = 0; i < plan->graph->n_nodes; i++)
        r.total.seconds += rig_modelled_seconds(target, plan->graph->nodes[i], &(bool){false});
    *out_estimate = r.total;
    for (int i = 0; i < r.n_shadows; i++) {
        rig_ranges_free(&r.shadows[i].stale[RIG_HOST_SPACE]);
        rig_ranges_free(&r.shadows[i].stale[RIG_DEVICE_SPACE]);
    }
    bool is_whole = !r.arena.failed;
    rig_arena_free(&r.arena);
    return is_whole;
}
