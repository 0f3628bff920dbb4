#include "runtime/packing.h"

#include "runtime/memory.h"

// The memory that holds the node's weight, or NULL if the device does not want it packed.
static rig_memory *find_weight(const rig_device *device, const rig_node *node,
                               rig_offer *out_offer) {
    rig_memory *memory =
        node->src[0] && node->src[0]->constant ? node->src[0]->value->memory : NULL;
    return memory && rig_device_accepts(device, node, out_offer, NULL) && out_offer->layout != 0
               ? memory
               : NULL;
}

static size_t size_to_pack(rig_memory *memory, const rig_device *device, const rig_node *node,
                           const rig_offer *offer) {
    if (!memory || offer->packed_size == 0)
        return 0;
    pthread_mutex_lock(&memory->lock);
    bool is_packed = rig_copies_has_packed(&memory->copies, device, node->src[0], offer->layout);
    pthread_mutex_unlock(&memory->lock);
    return is_packed ? 0 : offer->packed_size;
}

static size_t total_to_pack(const rig_graph *graph, const rig_device *device, rig_place place) {
    size_t total = 0;
    for (int i = 0; i < graph->n_nodes; i++) {
        const rig_node *node = graph->nodes[i];
        rig_offer offer;
        if (node->notes->place == place)
            total += size_to_pack(find_weight(device, node, &offer), device, node, &offer);
    }
    return total;
}

rig_status rig_pack_weight(const rig_plan *plan, rig_session *session, rig_device *device,
                           rig_node *node, rig_why *why) {
    node->packed = NULL;
    node->packed_layout = 0;
    rig_offer offer;
    rig_memory *memory = find_weight(device, node, &offer);
    if (!memory)
        return RIG_OK;
    size_t size = size_to_pack(memory, device, node, &offer);
    size_t *left = &session->shared_cpu.size_to_pack;
    if (*left < size)
        *left = total_to_pack(plan->graph, device, node->notes->place);

    pthread_mutex_lock(&memory->lock);
    rig_status status = rig_copies_packed(&memory->copies, device, &session->context, node,
                                          offer.layout, &node->packed, why);
    pthread_mutex_unlock(&memory->lock);
    node->packed_layout = node->packed ? offer.layout : 0;
    *left -= size < *left ? size : *left;
    return status;
}
