// Decides who runs each node.
//
// Choosing each node's faster side by itself would bounce between the two, paying for a launch and
// a copy each time. So this finds the cheapest path through the whole list of nodes, in which a
// change of side costs a launch and the bytes that are alive across it.
#include "passes/budget.h"
#include "runtime/cost_model.h"

#include <math.h>

typedef struct choice {
    double seconds[2];     // by rig_place; INFINITY where the node cannot or must not run
    double crossing_bytes; // alive just before the node
    rig_place came_from[2];
} choice;

static const char *keep(rig_compilation *unit, const rig_why *why) {
    return rig_arena_text(&unit->graph->arena, why->text);
}

static bool touches_state(const rig_node *node) {
    rig_reads reads;
    rig_node_reads(node, &reads);
    for (int i = 0; i < reads.count; i++)
        if (reads.tensors[i]->value->role == RIG_ROLE_STATE)
            return true;
    for (int n = 0; rig_nth_dst(node, n); n++)
        if (rig_nth_dst(node, n)->value->role == RIG_ROLE_STATE)
            return true;
    return false;
}

// Prices a node on each side, and gives the reason if that leaves no choice.
static void price(rig_compilation *unit, rig_budget *budget, rig_node *node, double seconds[2]) {
    const rig_device *device = unit->target->devices[RIG_ON_DEVICE];
    rig_node_notes *notes = node->notes;
    seconds[RIG_ON_CPU] = 0;
    seconds[RIG_ON_DEVICE] = INFINITY;
    if (notes->place == RIG_AT_BIND)
        return;
    if (node->op == RIG_OP_OPAQUE) {
        notes->why_placed =
            notes->why_opaque ? notes->why_opaque : "only the host knows this operation";
        return;
    }
    rig_offer offer;
    rig_why why = {"the device gave no reason"};
    notes->device_accepts = rig_target_accepts(unit->target, RIG_ON_DEVICE, node, &offer, &why);
    rig_room room = !notes->device_accepts ? RIG_NO_ROOM
                    : offer.packed_size > 0
                        ? rig_budget_take(budget, node->src[0], offer.packed_size, &why)
                        : RIG_ROOM_FOR_BOTH;
    if (room == RIG_NO_ROOM) {
        notes->why_placed = keep(unit, &why);
        return;
    }

    if (device == device->cpu)
        notes->why_placed = "it is the chosen device";
    else if (unit->target->options.place_all)
        notes->why_placed = "the device gets every node that it accepts";
    else if (device->info.own_memory && touches_state(node))
        notes->why_placed = "it uses state that lives on the device";
    else if (room == RIG_ROOM_FOR_ONE)
        notes->why_placed = keep(unit, &why);
    else if (offer.seconds == 0)
        notes->why_placed = "the device asked for it";
    seconds[RIG_ON_DEVICE] = offer.seconds;
    seconds[RIG_ON_CPU] = notes->why_placed ? INFINITY : rig_seconds_on_cpu(device, node);
}

// Inputs are alive from the start and outputs to the end; constants and state never cross.
static bool measure_crossings(rig_compilation *unit, choice *choices) {
    const rig_graph *graph = unit->graph;
    int *alive_until = RIG_NEW(&unit->scratch, int, graph->n_values);
    int *alive_from = RIG_NEW(&unit->scratch, int, graph->n_values);
    if (!alive_until || !alive_from)
        return false;
    for (int i = 0; i < graph->n_nodes; i++) {
        rig_reads reads;
        rig_node_reads(graph->nodes[i], &reads);
        for (int r = 0; r < reads.count; r++)
            alive_until[reads.tensors[r]->value->id] = i + 1;
        for (int n = 0; rig_nth_dst(graph->nodes[i], n); n++) {
            const rig_value *written = rig_nth_dst(graph->nodes[i], n)->value;
            if (written->role != RIG_ROLE_INPUT && alive_from[written->id] == 0)
                alive_from[written->id] = i + 1;
        }
    }
    for (int i = 0; i < graph->n_values; i++) {
        const rig_value *value = graph->values[i];
        int until = value->role == RIG_ROLE_OUTPUT ? graph->n_nodes + 1 : alive_until[i];
        if (value->whole->constant || value->role == RIG_ROLE_STATE || until <= alive_from[i])
            continue;
        choices[alive_from[i]].crossing_bytes += (double)value->size;
        choices[until].crossing_bytes -= (double)value->size;
    }
    for (int i = 1; i <= graph->n_nodes; i++)
        choices[i].crossing_bytes += choices[i - 1].crossing_bytes;
    return true;
}

// The path starts on the CPU, and choices[n_nodes] is an imaginary last node that ends it there.
static void find_cheapest_path(const rig_device_info *info, choice *choices, int n_nodes) {
    choices[n_nodes].seconds[RIG_ON_DEVICE] = INFINITY;
    double total[2] = {[RIG_ON_CPU] = 0, [RIG_ON_DEVICE] = INFINITY};
    for (int i = 0; i <= n_nodes; i++) {
        double copying = info->own_memory ? choices[i].crossing_bytes * info->seconds_per_byte : 0;
        double next[2];
        for (rig_place side = RIG_ON_CPU; side <= RIG_ON_DEVICE; side++) {
            rig_place other = side == RIG_ON_CPU ? RIG_ON_DEVICE : RIG_ON_CPU;
            double crossing =
                total[other] + copying + (side == RIG_ON_DEVICE) * info->launch_seconds;
            choices[i].came_from[side] = crossing < total[side] ? other : side;
            next[side] = fmin(crossing, total[side]) + choices[i].seconds[side];
        }
        total[RIG_ON_CPU] = next[RIG_ON_CPU];
        total[RIG_ON_DEVICE] = next[RIG_ON_DEVICE];
    }
}

static const char *explain(rig_compilation *unit, const choice *costs, rig_place side) {
    double on_cpu = costs->seconds[RIG_ON_CPU], on_device = costs->seconds[RIG_ON_DEVICE];
    bool is_faster = (on_device < on_cpu) == (side == RIG_ON_DEVICE);
    rig_why why;
    rig_say(&why, "about %.1f us on the device and %.1f us on the CPU%s", 1e6 * on_device,
            1e6 * on_cpu, is_faster ? "" : ", but changing sides for it would cost more");
    return keep(unit, &why);
}

static void withdraw_rule(const rig_compilation *unit, rig_node *node) {
    rig_offer offer;
    node->rule = NULL;
    node->notes->device_accepts =
        rig_device_accepts(unit->target->devices[RIG_ON_DEVICE], node, &offer, NULL);
}

static void tell_origins(const rig_node_notes *notes) {
    for (rig_origin *origin = notes->origins; origin; origin = origin->next) {
        origin->place = notes->place;
        origin->device_accepts = notes->device_accepts;
        origin->why_placed = notes->why_placed;
    }
}

void rig_pass_place(rig_compilation *unit) {
    const rig_graph *graph = unit->graph;
    choice *choices = RIG_NEW(&unit->scratch, choice, graph->n_nodes + 2);
    rig_budget budget;
    if (!choices || !measure_crossings(unit, choices) || !rig_budget_start(unit, &budget))
        return;
    for (int i = 0; i < graph->n_nodes; i++)
        price(unit, &budget, graph->nodes[i], choices[i].seconds);
    find_cheapest_path(&unit->target->devices[RIG_ON_DEVICE]->info, choices, graph->n_nodes);

    rig_place side = RIG_ON_CPU;
    for (int i = graph->n_nodes - 1; i >= 0; i--) {
        side = choices[i + 1].came_from[side];
        rig_node_notes *notes = graph->nodes[i]->notes;
        if (notes->place != RIG_AT_BIND)
            notes->place = graph->nodes[i]->op == RIG_OP_OPAQUE ? RIG_ON_HOST : side;
        if (notes->place != RIG_ON_DEVICE && graph->nodes[i]->rule)
            withdraw_rule(unit, graph->nodes[i]);
        if (!notes->why_placed)
            notes->why_placed = explain(unit, &choices[i], side);
        tell_origins(notes);
    }
}
