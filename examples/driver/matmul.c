// A second driver, for an imaginary unit that multiplies matrices in the host's memory. It takes
// weights of every type and any fused expression or store, yet knows none of them: Outrigger
// unpacks the weights and runs each node's epilogue.
//
//     cc -O2 -shared -fPIC matmul.c -o libmatmul.so
//     outrigger check --device ./libmatmul.so
#include <outrigger/driver.h>

#include <stdlib.h>
#include <string.h>

// The unit's layouts for a weight. Both are row after row.
enum { AS_FLOATS = 1, AS_GROUPS };

typedef struct group {
    int8_t levels[RIG_SUB_BLOCK];
    float scale, offset;
} group;

static const rig_services *outrigger;

static rig_status open_unit(const rig_services *services, int index, void **out_device,
                            rig_device_info *info, rig_why *why) {
    if (index > 0)
        return rig_fail(why, RIG_NOT_FOUND, "there is one matmul unit, so no number %d", index);
    snprintf(info->description, sizeof info->description, "a unit that only multiplies matrices");
    outrigger = services;
    *out_device = NULL;
    return RIG_OK;
}

static void close_unit(void *device) {
    (void)device;
}

static uint32_t layout_for(const rig_tensor *w) {
    return outrigger->format(w->type)->block_length > 1 ? AS_GROUPS : AS_FLOATS;
}

static bool accept(void *device, const rig_node *node, rig_offer *offer, rig_why *why) {
    (void)device;
    if (node->op == RIG_OP_MAP) // it is all epilogue
        return true;
    if (node->op != RIG_OP_MATMUL)
        return rig_decline(why, "the unit only multiplies matrices");
    const rig_tensor *w = node->src[0], *x = node->src[1];
    if (w->shape[2] * w->shape[3] != 1 || w->stride[0] != outrigger->format(w->type)->block_size)
        return rig_decline(why, "the unit needs one matrix of weights, with contiguous rows");
    if (x->type != RIG_TYPE_F32)
        return rig_decline(why, "the unit needs f32 activations");
    offer->layout = layout_for(w);
    return true;
}

static rig_status pack(void *device, rig_context *context, const rig_node *node, uint32_t layout,
                       void **out_packed, rig_why *why) {
    (void)device, (void)context;
    const rig_tensor *w = node->src[0];
    int64_t length = w->shape[0];
    size_t pitch =
        layout == AS_FLOATS ? length * sizeof(float) : length / RIG_SUB_BLOCK * sizeof(group);
    char *packed = *out_packed = calloc(pitch * w->shape[1] + 1, 1); // never 0 bytes
    if (!packed)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to pack %s", w->name);
    for (int64_t n = 0; n < w->shape[1]; n++, packed += pitch) {
        const char *row = w->host + n * w->stride[1];
        if (layout == AS_FLOATS) {
            outrigger->dequantize(w->type, row, (float *)packed, length);
            continue;
        }
        group *out = (group *)packed;
        for (int64_t k = 0; k < length; k += RIG_SUB_BLOCK, out++) {
            rig_unpacked sub;
            outrigger->unpack(w->type, row, k, &sub);
            *out = (group){.scale = sub.scale, .offset = sub.offset};
            memcpy(out->levels, sub.levels, sizeof out->levels);
        }
    }
    return RIG_OK;
}

static float weight_at(const rig_node *node, int64_t index) {
    if (node->packed_layout == AS_FLOATS)
        return ((const float *)node->packed)[index];
    const group *home = (const group *)node->packed + index / RIG_SUB_BLOCK;
    return home->scale * (float)home->levels[index % RIG_SUB_BLOCK] + home->offset;
}

// Step 1 of the node: what a real unit would do.
static void multiply(const rig_node *node, float *out) {
    const rig_tensor *x = node->src[1];
    int64_t length = x->shape[0], n_rows = x->shape[1] * x->shape[2] * x->shape[3];
    for (int64_t m = 0; m < n_rows; m++) {
        int64_t matrix = m / x->shape[1];
        const char *row = x->host + rig_row_offset(x, m % x->shape[1], matrix % x->shape[2],
                                                   matrix / x->shape[2]);
        for (int64_t n = 0; n < node->result->shape[0]; n++) {
            double sum = 0;
            for (int64_t k = 0; k < length; k++)
                sum += weight_at(node, n * length + k) * *(const float *)(row + k * x->stride[0]);
            *out++ = (float)sum;
        }
    }
}

static rig_status run_matmul(rig_node node, rig_context *context, rig_why *why) {
    float *values = context->workspace(context, rig_elements(node.result) * sizeof(float));
    if (!values)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to compute %s", node.name);
    void *temporary = NULL;
    if (!node.packed) { // only constants arrive packed
        node.packed_layout = layout_for(node.src[0]);
        RIG_TRY(pack(NULL, context, &node, node.packed_layout, &temporary, why));
        node.packed = temporary;
    }
    multiply(&node, values);
    free(temporary);
    return context->epilogue(context, &node, values, why);
}

static rig_status run(void *device, const rig_region *region, void *program, rig_context *context,
                      rig_why *why) {
    (void)device, (void)program;
    for (int i = 0; i < region->n_nodes; i++) {
        if (context->should_stop(context))
            return rig_fail(why, RIG_STOPPED, "the application asked to stop");
        const rig_node *node = region->nodes[i];
        if (node->op == RIG_OP_MAP)
            RIG_TRY(context->epilogue(context, node, NULL, why));
        else if (rig_elements(node->result) > 0)
            RIG_TRY(run_matmul(*node, context, why));
    }
    return RIG_OK;
}

const rig_driver *rig_driver_entry(void) {
    static const rig_driver driver = {
        .version = RIG_DRIVER_VERSION,
        .name = "matmul",
        .open = open_unit,
        .close = close_unit,
        .accept = accept,
        .run = run,
        .pack = pack,
        .free_packed = free,
    };
    return &driver;
}
