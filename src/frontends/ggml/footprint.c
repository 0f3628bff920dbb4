#include "frontends/ggml/footprint.h"

#include "frontends/ggml/translate.h"
#include "ir/verify.h"

#include <string.h>

// As the device would pack it for a matmul; 0 if it would not.
static size_t packed_size(const rig_device *device, rig_type type, const int64_t shape[RIG_RANK]) {
    rig_graph graph = {0};
    rig_node *node = rig_add_node(&graph, "product", RIG_OP_MATMUL);
    rig_tensor *weight = rig_add_value(&graph, "weight", RIG_ROLE_CONSTANT, type, shape);
    rig_tensor *x = rig_add_value(&graph, "x", RIG_ROLE_INPUT, RIG_TYPE_F32,
                                  (int64_t[]){shape[0], 1, shape[2], shape[3]});
    rig_tensor *y = rig_add_value(&graph, "product", RIG_ROLE_OUTPUT, RIG_TYPE_F32,
                                  (int64_t[]){shape[1], 1, shape[2], shape[3]});
    size_t size = 0;
    if (node && weight && x && y) {
        node->src[0] = weight;
        node->src[1] = x;
        node->result = node->dst = y;
        rig_offer offer;
        size = rig_device_accepts(device, node, &offer, NULL) ? offer.packed_own_size : 0;
    }
    rig_arena_free(&graph.arena);
    return size;
}

// A quantised KV cache is never packed, and only its name tells it from a weight.
size_t rig_footprint_of(const rig_device *device, const ggml_tensor *tensor) {
    size_t size = rig_host.nbytes(tensor), limit = device->info.max_block_size;
    rig_type type = rig_type_of(tensor);
    if (tensor->op != 0 || tensor->view_src || !rig_is_quantised(type) ||
        strncmp(tensor->name, "cache_", strlen("cache_")) == 0 ||
        !rig_verify_shape(type, tensor->ne, NULL))
        return size;
    size_t packed = packed_size(device, type, tensor->ne);
    if (limit && packed > limit) // ggml would refuse to make the buffer
        packed = limit;
    return packed > size ? packed : size;
}
