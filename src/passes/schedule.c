// Cuts the nodes into one region for each run on the same device, and lists what must reach each
// region's side first. For private values that is settled here. Where the newest bytes of the
// application's memory are depends on earlier graphs, so those uses are listed for run time.
// Each private value gets a slot of its own in each space where it is used.
#include "passes/passes.h"
#include "runtime/cost_model.h"

typedef struct scheduler {
    rig_arena *arena;
    uint8_t *holders; // by value id: a bit for each space that has the value's newest contents
    rig_slots *slots;
    rig_step *step;
    rig_space space;
} scheduler;

static void add_fetch(scheduler *s, rig_value *value) {
    rig_step *step = s->step;
    rig_value **list =
        rig_arena_grow(s->arena, step->fetches, step->n_fetches, sizeof(rig_value *));
    if (list) {
        step->fetches = list;
        list[step->n_fetches++] = value;
    }
}

static void add_access(scheduler *s, rig_access access) {
    rig_step *step = s->step;
    rig_access *list = rig_arena_grow(s->arena, step->accesses, step->n_accesses, sizeof *list);
    if (list) {
        step->accesses = list;
        list[step->n_accesses++] = access;
    }
}

static void use(scheduler *s, const rig_tensor *tensor, bool reads, bool writes) {
    if (rig_is_external(tensor)) {
        if (!tensor->constant)
            add_access(s, (rig_access){tensor, reads, writes});
        return;
    }
    rig_slots *slots = &s->slots[tensor->scope ? RIG_TEXTURE_SPACE : s->space];
    if (slots->of_value[tensor->value->id] < 0)
        slots->of_value[tensor->value->id] = slots->count++;
    uint8_t *holders = &s->holders[tensor->value->id], here = 1U << s->space;
    // A private value moves whole, so even a store to part of it needs the rest.
    if (*holders && !(*holders & here))
        add_fetch(s, tensor->value);
    *holders = writes ? here : *holders | here;
}

static void use_operands(scheduler *s, const rig_node *node) {
    rig_reads reads;
    rig_node_reads(node, &reads);
    for (int i = 0; i < reads.count; i++)
        use(s, reads.tensors[i], true, rig_writes_sources(node));
    use(s, node->dst, !rig_overwrites_dst(node), true);
    for (int n = 1; rig_nth_dst(node, n); n++)
        use(s, rig_nth_dst(node, n), !rig_is_packed(rig_nth_dst(node, n)), true);
}

static bool starts_step(const rig_compilation *unit, int position) {
    rig_node *const *node = &unit->graph->nodes[position];
    rig_place place = (*node)->notes->place;
    return position == 0 || place != node[-1]->notes->place ||
           (unit->target->options.verify && place == RIG_ON_DEVICE && !(*node)->joined &&
            !rig_is_verified_with_previous(unit, position));
}

// Records the fused node's speed-up, which later bindings compare with their own.
static void note_speed_up(const rig_target *target, const rig_node *node) {
    rig_offer offer;
    if (node->notes->device_accepts && node->notes->place <= RIG_ON_DEVICE &&
        rig_device_accepts(target->devices[RIG_ON_DEVICE], node, &offer, NULL))
        node->notes->speed_up = rig_speed_up(target, node, &offer);
}

void rig_pass_schedule(rig_compilation *unit) {
    rig_graph *graph = unit->graph;
    rig_plan *plan = unit->plan;
    int n_steps = 0;
    for (int i = 0; i < graph->n_nodes; i++)
        n_steps += starts_step(unit, i);

    for (rig_slots *slots = plan->slots; slots < plan->slots + RIG_SPACE_COUNT; slots++) {
        slots->of_value = RIG_NEW(&graph->arena, int, graph->n_values);
        slots->offsets = RIG_NEW(&graph->arena, size_t, graph->n_values + 1);
        if (!slots->of_value || !slots->offsets)
            return;
        for (int i = 0; i < graph->n_values; i++)
            slots->of_value[i] = -1;
    }
    scheduler s = {.arena = &graph->arena,
                   .slots = plan->slots,
                   .holders = RIG_NEW(&unit->scratch, uint8_t, graph->n_values)};
    plan->steps = RIG_NEW(&graph->arena, rig_step, n_steps);
    rig_region *all = RIG_NEW(&graph->arena, rig_region, 1);
    if (!s.holders || !plan->steps || !all)
        return;
    *all = (rig_region){graph->n_nodes, graph->nodes};
    for (int i = 0; i < graph->n_nodes; i++) {
        graph->nodes[i]->plan = all;
        rig_place place = graph->nodes[i]->notes->place;
        if (!s.step || starts_step(unit, i)) {
            s.step = &plan->steps[plan->n_steps++];
            s.step->place = place;
            s.step->region.nodes = &graph->nodes[i];
            s.space = rig_space_of(unit->target, place);
            plan->uses_host |= place == RIG_ON_HOST;
        }
        s.step->region.n_nodes++;
        use_operands(&s, graph->nodes[i]);
        note_speed_up(unit->target, graph->nodes[i]);
    }
}
