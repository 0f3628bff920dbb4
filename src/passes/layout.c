// Puts the device's convolutions into packed layouts, and the pools and maps that follow them.
//
// One walk forward gives each such node packed twins of its operands and its result, with a copy
// before or after it to convert each. A reader takes a twin that already exists, so where two such
// nodes meet, nothing reads the plain form and its copy is dropped. Copies of weights are folded.
//
// --verify can read only plain tensors, so there each node keeps copies of its own on both sides.
#include "passes/folding.h"
#include "passes/hazards.h"
#include "passes/uses.h"

#include <string.h>

typedef struct twin {
    const rig_tensor *plain;
    rig_tensor *packed;
    int age; // how many writes to the application's memory came before it
} twin;

typedef struct packer {
    rig_compilation *unit;
    rig_graph *graph;
    twin *twins; // by the id of the plain value
    int age;
    bool has_folded;

    // The node in hand as it would become, and the copies that it would need.
    rig_node node, before[2 + RIG_MAX_ARGS], after;
    int n_before;
} packer;

static rig_tensor *twin_of(packer *p, const rig_tensor *plain, rig_tensor_layout layout) {
    const twin *found = &p->twins[plain->value->id];
    // Values in the application's memory may share bytes, so a write to one may spoil any.
    bool is_spoilt = rig_is_external(plain) && !plain->constant && found->age != p->age;
    return found->packed && found->packed->layout == layout && !is_spoilt &&
                   rig_assume(p->graph, rig_is_same_view, plain, found->plain)
               ? found->packed
               : NULL;
}

static rig_tensor *new_twin(packer *p, const rig_tensor *plain, rig_tensor_layout layout) {
    char name[RIG_NAME_ROOM];
    snprintf(name, sizeof name, "%.56s.%s", plain->name, layout == RIG_LAYOUT_NCHW4C ? "4c" : "4o");
    const char *kept = rig_arena_text(&p->graph->arena, name);
    rig_tensor *packed =
        kept ? rig_add_value(p->graph, kept, RIG_ROLE_PRIVATE, RIG_TYPE_F32, plain->shape) : NULL;
    if (packed)
        packed->layout = layout;
    return rig_derive(p->graph, (rig_derivation){rig_same_shape_as, packed, plain, NULL, true});
}

static rig_node conversion(rig_tensor *from, rig_tensor *to) {
    const char *name = (to->layout ? to : from)->name;
    return (rig_node){.op = RIG_OP_COPY, .name = name, .src = {from}, .result = to, .dst = to};
}

// These three return false if memory ran out. `known` is the operand's twin, or NULL.
static bool pack_operand(packer *p, rig_tensor **operand, rig_tensor *known,
                         rig_tensor_layout layout) {
    bool converts = !known || p->unit->target->options.verify;
    rig_tensor *packed = converts ? new_twin(p, *operand, layout) : known;
    if (!packed)
        return false;
    if (converts)
        p->before[p->n_before++] = conversion(*operand, packed);
    *operand = packed;
    return true;
}

static bool pack_source(packer *p, int index, rig_tensor_layout layout) {
    return pack_operand(p, &p->node.src[index], twin_of(p, p->node.src[index], layout), layout);
}

// A node that converts, reshapes or scatters as it stores goes on doing so.
static bool pack_result(packer *p) {
    rig_tensor *plain = p->node.dst;
    if (p->node.rows || plain->type != RIG_TYPE_F32 ||
        !rig_assume(p->graph, rig_has_same_shape, p->node.result, plain))
        return true;
    p->node.dst = new_twin(p, plain, RIG_LAYOUT_NCHW4C);
    if (p->node.dst)
        p->after = conversion(p->node.dst, plain);
    return p->node.dst != NULL;
}

// Nothing is converted just to be an argument. Returns whether any had a twin.
static bool pack_arguments(packer *p) {
    bool has_any = false;
    for (int i = 0; i < p->node.n_args; i++) {
        rig_tensor *packed = twin_of(p, p->node.arg[i], RIG_LAYOUT_NCHW4C);
        if (packed && rig_assume(p->graph, rig_has_same_shape, p->node.arg[i], p->node.result))
            has_any |= pack_operand(p, &p->node.arg[i], packed, RIG_LAYOUT_NCHW4C);
    }
    return has_any;
}

// False for a node that has no reason to be packed.
static bool draft(packer *p, const rig_node *node) {
    p->node = *node;
    p->n_before = 0;
    p->after.dst = NULL;
    if (node->op == RIG_OP_MAP)
        return pack_arguments(p) && pack_result(p);
    bool is_conv = node->op == RIG_OP_CONV;
    if (!is_conv && !(node->op == RIG_OP_POOL && twin_of(p, node->src[0], RIG_LAYOUT_NCHW4C)))
        return false;
    pack_arguments(p);
    return (!is_conv || pack_source(p, 0, RIG_LAYOUT_OIHW4O)) &&
           pack_source(p, is_conv, RIG_LAYOUT_NCHW4C) && pack_result(p);
}

static bool is_folded(const packer *p, const rig_node *copy) {
    const rig_options *options = &p->unit->target->options;
    return copy->src[0]->constant && !options->strict && !options->verify;
}

static bool is_accepted(const packer *p, rig_why *why) {
    const rig_device *device = p->unit->target->devices[RIG_ON_DEVICE];
    rig_offer offer;
    for (int i = 0; i < p->n_before; i++)
        if (!is_folded(p, &p->before[i]) && !rig_device_accepts(device, &p->before[i], &offer, why))
            return false;
    return rig_device_accepts(device, &p->node, &offer, why) &&
           (!p->after.dst || rig_device_accepts(device, &p->after, &offer, why));
}

// Moves the last node, a folded copy, to just after its producer, so their memory is reused sooner.
static void move_last_among_folded(rig_graph *graph) {
    rig_node *copy = graph->nodes[graph->n_nodes - 1];
    int place = 0;
    for (int i = 0; i < graph->n_nodes - 1; i++)
        if (graph->nodes[i]->dst->value == copy->src[0]->value)
            place = i + 1;
    memmove(&graph->nodes[place + 1], &graph->nodes[place],
            (graph->n_nodes - 1 - place) * sizeof(rig_node *));
    graph->nodes[place] = copy;
}

static void note_writes(packer *p, const rig_node *node) {
    p->age += rig_writes_sources(node);
    for (int n = 0; rig_nth_dst(node, n); n++) {
        p->age += rig_is_external(rig_nth_dst(node, n));
        p->twins[rig_nth_dst(node, n)->value->id].packed = NULL;
    }
    for (int i = 0; i < RIG_MAX_SOURCES && rig_writes_sources(node); i++)
        if (node->src[i])
            p->twins[node->src[i]->value->id].packed = NULL;
}

static void add_conversion(packer *p, const rig_node *copy) {
    rig_node *added = rig_add_node(p->graph, copy->name, RIG_OP_COPY);
    if (!added)
        return;
    rig_node_notes *notes = added->notes;
    *added = *copy;
    added->notes = notes;
    bool packs = copy->dst->layout != RIG_LAYOUT_PLAIN;
    const rig_tensor *plain = packs ? copy->src[0] : copy->dst;
    p->twins[plain->value->id] = (twin){plain, packs ? copy->dst : copy->src[0], p->age};
    notes->device_accepts = true;
    notes->place = is_folded(p, copy) ? RIG_AT_BIND : RIG_ON_DEVICE;
    notes->why_placed = is_folded(p, copy) ? "it packs a weight"
                        : packs            ? "it converts to the device's layout"
                                           : "it converts from the device's layout";
    if (is_folded(p, copy)) {
        move_last_among_folded(p->graph);
        p->has_folded = true;
    }
}

static bool try_packing(packer *p, const rig_node *node) {
    if (node->notes->place != RIG_ON_DEVICE || (node->notes->chain && node->notes->chain->rule))
        return false;
    rig_checkpoint before = rig_checkpoint_of(p->graph);
    rig_why why = {"the device declines it packed"};
    bool is_wanted = draft(p, node);
    if (is_wanted && is_accepted(p, &why))
        return true;
    rig_roll_back(p->graph, before);
    if (is_wanted)
        rig_hold_back(p->unit, node, &why);
    return false;
}

static void drop_unread_conversions(rig_compilation *unit) {
    rig_graph *graph = unit->graph;
    const rig_uses *uses = rig_find_uses(unit);
    for (int i = 0; uses && i < graph->n_nodes; i++) {
        const rig_node *node = graph->nodes[i];
        if (rig_is_conversion(node) && !rig_is_external(node->dst) &&
            uses[node->dst->value->id].n_reads == 0)
            graph->nodes[i] = NULL;
    }
    rig_drop_null_nodes(graph);
}

void rig_pass_layout(rig_compilation *unit) {
    rig_graph *graph = unit->graph;
    if (!unit->target->devices[RIG_ON_DEVICE]->textures.packs_channels)
        return;
    packer p = {unit, graph, .twins = RIG_NEW(&unit->scratch, twin, graph->n_values)};
    if (!p.twins)
        return;
    rig_region old = rig_take_nodes(graph);
    for (int i = 0; i < old.n_nodes && !graph->arena.failed; i++) {
        rig_node *node = old.nodes[i];
        bool is_packed = try_packing(&p, node);
        for (int c = 0; is_packed && c < p.n_before; c++)
            add_conversion(&p, &p.before[c]);
        note_writes(&p, node);
        rig_append_node(graph, node);
        if (is_packed)
            *node = p.node;
        if (is_packed && p.after.dst)
            add_conversion(&p, &p.after);
    }
    if (!unit->target->options.verify)
        drop_unread_conversions(unit);
    if (p.has_folded)
        rig_hoist_folded(unit);
}
