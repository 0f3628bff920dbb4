// The host gets stand-ins for its tensors that point at our addresses, so a node handed back costs
// its neighbours none of their privacy. A weight in our buffer would miss the host's fast kernels,
// so it gets a twin in whichever buffer type would have held it without us.
#include "frontends/ggml/host_fallback.h"

#include "frontends/ggml/plugin.h"
#include "os/witness.h"
#include "util/util.h"

#include <stdlib.h>
#include <string.h>

typedef struct twin {
    ggml_buffer *buffer;
    ggml_tensor tensor;
} twin;

static const ggml_tensor *original_of(const rig_host_fallback *self, const rig_node *node) {
    return self->graph->nodes[node->params.opaque.index];
}

static rig_status open_device(const rig_services *services, int index, void **out_device,
                              rig_device_info *info, rig_why *why) {
    (void)services, (void)index, (void)why;
    info->concurrent = true; // each backend has its own
    *out_device = NULL;
    return RIG_OK;
}

static void close_device(void *device) {
    rig_engines_free(&((rig_host_fallback *)device)->engines);
}

// The layout is one more than the number of the buffer type that suits the weight.
static bool accept(void *device, const rig_node *node, rig_offer *offer, rig_why *why) {
    (void)why;
    rig_host_fallback *self = device;
    const ggml_tensor *original = original_of(self, node);
    if (node->src[0] && node->src[0]->constant && !original->src[0]->view_src)
        offer->layout = rig_engines_find_repacker(&self->engines, original) + 1;
    return true;
}

static rig_status pack(void *device, rig_context *context, const rig_node *node, uint32_t layout,
                       void **out_packed, rig_why *why) {
    (void)context;
    const rig_host_fallback *self = device;
    const ggml_tensor *weight = original_of(self, node)->src[0];
    ggml_buffer_type *type = self->engines.repackers[layout - 1].type;
    size_t size = rig_host.backend_buft_get_alloc_size(type, weight);
    twin *copy = malloc(sizeof *copy);
    ggml_buffer *buffer = copy ? rig_host.backend_buft_alloc_buffer(type, size) : NULL;
    if (!buffer) {
        free(copy);
        return rig_fail(why, RIG_NO_MEMORY, "cannot allocate %.1f MiB for the host to repack '%s'",
                        rig_mebibytes(size), weight->name);
    }
    copy->buffer = buffer;
    rig_copy_tensor(&copy->tensor, weight);
    copy->tensor.buffer = NULL;
    copy->tensor.data = NULL;
    memset(copy->tensor.name + rig_host.name_size, 0, GGML_AFTER_NAME);
    rig_host.backend_tensor_alloc(buffer, &copy->tensor, rig_host.backend_buffer_get_base(buffer));
    rig_host.backend_tensor_set(&copy->tensor, node->src[0]->host, 0, rig_host.nbytes(weight));
    *out_packed = copy;
    return RIG_OK;
}

static void free_packed(void *packed) {
    rig_host.backend_buffer_free(((twin *)packed)->buffer);
    free(packed);
}

static void count_matmul(const ggml_tensor *original, const rig_node *node) {
    static atomic_bool has_told;
    uint64_t operations = rig_weight_operations_in(original);
    if (operations == 0)
        return;
    rig_count("weight_operations_handed_back", operations);
    if (!atomic_exchange(&has_told, true))
        rig_tell_witness(RIG_MARK_HANDED_BACK, node->notes->why_placed);
}

void rig_host_fallback_stand_in(const rig_host_fallback *self, const rig_node *node,
                                rig_stand_in *out) {
    const ggml_tensor *original = original_of(self, node);
    count_matmul(original, node);
    rig_copy_tensor(&out->node, original);
    out->node.data = node->dst->host;
    for (int i = 0; i < GGML_MAX_SOURCES; i++) {
        if (!original->src[i])
            continue;
        rig_copy_tensor(&out->sources[i], original->src[i]);
        out->sources[i].data = node->src[i]->host;
        out->node.src[i] = &out->sources[i];
    }
    if (node->packed)
        out->node.src[0] = &((twin *)node->packed)->tensor;
}

static rig_status run(void *device, const rig_region *region, void *program, rig_context *context,
                      rig_why *why) {
    (void)program;
    rig_host_fallback *self = device;
    RIG_TRY(rig_engines_start(&self->engines, context->n_threads, why));
    for (int first = 0; first < region->n_nodes; first += RIG_STAND_INS) {
        int count = (int)rig_min(RIG_STAND_INS, region->n_nodes - first);
        for (int i = 0; i < count; i++)
            rig_host_fallback_stand_in(self, region->nodes[first + i], &self->engines.stand_ins[i]);
        RIG_TRY(rig_engines_run(&self->engines, count, NULL, NULL, why));
    }
    return RIG_OK;
}

static void describe(void *device, const rig_node *node, rig_choices *choices) {
    (void)device;
    rig_say(&choices->kernel, "the host's own");
    if (node->packed)
        rig_say(&choices->layout, "the host repacked the weight, as it would without Outrigger");
}

static const rig_driver host_driver = {
    .version = RIG_DRIVER_VERSION,
    .name = "host",
    .open = open_device,
    .close = close_device,
    .accept = accept,
    .pack = pack,
    .free_packed = free_packed,
    .run = run,
    .describe = describe,
};

rig_status rig_host_fallback_open(rig_host_fallback *fallback, rig_device **out_device,
                                  rig_why *why) {
    RIG_TRY(rig_device_open_alone(&host_driver, 0, out_device, why));
    (*out_device)->state = fallback;
    return RIG_OK;
}
