// The example card with a matrix unit added, and with one mistake for each macro that is defined.
#define rig_driver_entry example_entry
#include "../../examples/driver/driver.c" // NOLINT(bugprone-suspicious-include)
#undef rig_driver_entry

#include <unistd.h>

static const rig_services *outrigger;

static rig_status open_with_unit(const rig_services *services, int index, void **out_device,
                                 rig_device_info *info, rig_why *why) {
    outrigger = services;
    return open_card(services, index, out_device, info, why);
}

static bool accept_with_unit(void *device, const rig_node *node, rig_offer *offer, rig_why *why) {
    if (node->op != RIG_OP_MATMUL)
        return accept(device, node, offer, why);
#ifndef FORGET_TERMS
    if (node->n_terms)
        return rig_decline(why, "the matrix unit has no epilogue");
#endif
#ifndef FORGET_STORE
    if (node->rows || node->dst->type != RIG_TYPE_F32 ||
        memcmp(node->dst->shape, node->result->shape, sizeof node->dst->shape) != 0)
        return rig_decline(why, "the card cannot scatter or reshape as it stores");
#endif
#ifndef FORGET_STRIDE
    if (node->src[0]->stride[0] != outrigger->format(node->src[0]->type)->block_size)
        return rig_decline(why, "weights must have packed rows");
#endif
    return node->src[1]->type == RIG_TYPE_F32 || rig_decline(why, "activations must be f32");
}

static void read_weights(const rig_node *node, const int64_t at[RIG_RANK], float *row) {
    const rig_tensor *w = node->src[0];
    int64_t j = at[2], k = at[3], pitch = w->stride[1];
#ifndef FORGET_GROUPS
    j /= node->result->shape[2] / w->shape[2];
    k /= node->result->shape[3] / w->shape[3];
#endif
#ifdef FORGET_ROW_STRIDE
    pitch = w->shape[0] / outrigger->format(w->type)->block_length * w->stride[0];
#endif
#ifdef CRASH
    row = w->type == RIG_TYPE_Q6_K ? NULL : row;
#endif
#ifdef HANG
    if (w->type == RIG_TYPE_Q6_K)
        pause();
#endif
    const char *start = on_card(w->device) + at[0] * pitch + rig_row_offset(w, 0, j, k);
    outrigger->dequantize(w->type, start, row, w->shape[0]);
}

static void multiply(const rig_node *node, float *row) {
    const rig_tensor *x = node->src[1];
    const int64_t *shape = node->result->shape;
    for (int64_t done = 0; done < rig_elements(node->result); done++) {
        int64_t matrix = done / shape[0] / shape[1];
        int64_t at[RIG_RANK] = {done / shape[1] % shape[0], done % shape[1], matrix % shape[2],
                                matrix / shape[2]};
        if (at[1] == 0)
            read_weights(node, at, row);
        const char *column = on_card(x->device) + rig_row_offset(x, at[1], at[2], at[3]);
        float sum = 0;
        for (int64_t k = 0; k < x->shape[0]; k++)
            sum += row[k] * *(const float *)(column + k * x->stride[0]);
        *element(node->dst, at) = sum;
    }
}

static rig_status run_with_unit(void *device, const rig_region *region, void *program,
                                rig_context *context, rig_why *why) {
    for (int i = 0; i < region->n_nodes; i++) {
        const rig_node *node = region->nodes[i];
        if (node->op != RIG_OP_MATMUL) {
            RIG_TRY(run(device, &(rig_region){1, &region->nodes[i]}, program, context, why));
            continue;
        }
        float *row = context->workspace(context, (node->src[0]->shape[0] + 1) * sizeof(float));
        if (!row)
            return rig_fail(why, RIG_NO_MEMORY, "no workspace");
        multiply(node, row);
    }
    return RIG_OK;
}

__attribute__((visibility("default"))) const rig_driver *rig_driver_entry(void);

const rig_driver *rig_driver_entry(void) {
    static rig_driver driver;
    driver = *example_entry();
    driver.open = open_with_unit;
    driver.accept = accept_with_unit;
    driver.run = run_with_unit;
    return &driver;
}
