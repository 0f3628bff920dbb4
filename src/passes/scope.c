// Decides what holds each packed image: the first of the device's texture scopes that it fits, or
// else a buffer. Filters stay in buffers, where a group's threads all read the same ones.
//
// A value whose only use is to be copied across a border would be written to a texture just to be
// read back, so first such copies are folded into their producers. The scope is part of the tensor,
// which lets the driver specialise each kernel to the operands that it is really given.
#include "ir/layouts.h"
#include "passes/hazards.h"
#include "passes/uses.h"

#include <inttypes.h>

#define SIZE "%" PRId64 " by %" PRId64 " in %" PRId64

static bool accepts(const rig_compilation *unit, const rig_node *node, rig_why *why) {
    rig_offer offer;
    return rig_device_accepts(unit->target->devices[RIG_ON_DEVICE], node, &offer, why);
}

// Moving the store is safe: it is either to a new value, or the one that the producer began with.
static bool fold_into_producer(rig_compilation *unit, const rig_uses *all_uses,
                               const rig_node *copy) {
    rig_graph *graph = unit->graph;
    const rig_tensor *middle = copy->src[0];
    const rig_uses *uses = &all_uses[middle->value->id];
    if (rig_is_external(middle) || uses->n_writers != 1 || uses->n_reads != 1)
        return false;
    rig_node *producer = graph->nodes[uses->writer];
    if (!producer || producer->notes->place != RIG_ON_DEVICE || producer->rows ||
        producer->dst->type != RIG_TYPE_F32)
        return false;
    rig_checkpoint before = rig_checkpoint_of(graph);
    rig_node merged = *producer;
    merged.dst = copy->dst;
    if (rig_assume(graph, rig_is_same_view, middle, producer->dst) &&
        rig_assume(graph, rig_has_same_shape, producer->result, producer->dst) &&
        accepts(unit, &merged, NULL)) {
        *producer = merged;
        return true;
    }
    rig_roll_back(graph, before);
    return false;
}

static void fold_conversions(rig_compilation *unit) {
    rig_graph *graph = unit->graph;
    const rig_uses *uses = rig_find_uses(unit);
    for (int i = 0; uses && i < graph->n_nodes; i++) {
        const rig_node *node = graph->nodes[i];
        if (rig_is_conversion(node) && node->notes->place == RIG_ON_DEVICE &&
            fold_into_producer(unit, uses, node))
            graph->nodes[i] = NULL;
    }
    rig_drop_null_nodes(graph);
}

static bool find_scope(const rig_device_info *info, rig_tensor *image, rig_why *why) {
    rig_texture_size size = {0};
    for (rig_scope scope = RIG_SCOPE_BUFFER + 1; scope < RIG_SCOPE_COUNT; scope++) {
        if (!(info->textures->scopes >> scope & 1))
            continue;
        size = rig_texture_for(image, scope);
        if (rig_texture_fits(info, size)) {
            image->scope = scope;
            return true;
        }
    }
    const rig_texture_size *most = &info->textures->largest_texture;
    return rig_decline(why,
                       "%.64s is in a buffer, since as a texture it would be " SIZE
                       " layers, and the device's are at most " SIZE ", of %zu MiB",
                       image->name, size.width, size.height, size.layers, most->width, most->height,
                       most->layers, info->max_block_size >> 20);
}

static bool touches(const rig_node *node, const rig_tensor *image) {
    return node->dst == image || rig_reads_of(node, image->value) > 0;
}

static void choose_scope(rig_compilation *unit, int writer, int n_reads) {
    const rig_graph *graph = unit->graph;
    rig_tensor *image = graph->nodes[writer]->dst;
    int end = writer + 1;
    for (; n_reads > 0; end++)
        n_reads -= rig_reads_of(graph->nodes[end], image->value);

    rig_why why = {"the device declines a texture here"};
    bool is_good = find_scope(&unit->target->devices[RIG_ON_DEVICE]->info, image, &why);
    for (int i = writer; i < end && is_good; i++)
        is_good = !touches(graph->nodes[i], image) || accepts(unit, graph->nodes[i], &why);
    if (is_good)
        return;
    image->scope = RIG_SCOPE_BUFFER;
    for (int i = writer; i < end; i++)
        if (touches(graph->nodes[i], image))
            rig_hold_back(unit, graph->nodes[i], &why);
}

void rig_pass_scope(rig_compilation *unit) {
    const rig_device_info *info = &unit->target->devices[RIG_ON_DEVICE]->info;
    if (!info->textures->packs_channels)
        return;
    if (!unit->target->options.verify)
        fold_conversions(unit);
    const rig_uses *uses = info->textures->scopes ? rig_find_uses(unit) : NULL;
    for (int i = 0; uses && i < unit->graph->n_nodes; i++) {
        const rig_tensor *made = unit->graph->nodes[i]->dst;
        if (made->layout == RIG_LAYOUT_NCHW4C && !rig_is_external(made))
            choose_scope(unit, i, uses[made->value->id].n_reads);
    }
}
