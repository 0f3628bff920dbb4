#include "gpu/runtime/gpu.h"

#include "gpu/lower.h"
#include "gpu/packing.h"
#include "gpu/runtime/cache_file.h"
#include "gpu/runtime/kernels.h"
#include "os/settings.h"
#include "os/variables.h"
#include "os/writing.h"
#include "util/util.h"

#include <inttypes.h>
#include <stdlib.h>

static void describe_device(const rig_gpu *gpu, rig_device_info *info) {
    const rig_gpu_limits *limits = &gpu->limits;
    uint32_t features = limits->features;
    info->simulated = gpu->limits.is_software;
    snprintf(info->description, sizeof info->description, "%.56s%s%s%s%s%s%s%s", gpu->model,
             features & RIG_GPU_SUBGROUPS ? ", subgroups" : "",
             features & RIG_GPU_HALF_ARITHMETIC ? ", fp16" : "",
             features & (RIG_GPU_INTEGER_DOT | RIG_GPU_MIXED_DOT) ? ", integer dot" : "",
             features & RIG_GPU_MATRICES ? ", matrices" : "",
             features & RIG_GPU_TEXTURES ? ", textures" : "", limits->clamp ? ", clamped to " : "",
             limits->clamp ? limits->clamp : "");
}

// After a refusal accept() declines textures, so the graph is compiled again with buffers.
static rig_status alloc_texture(void *device, const rig_texture_size *size, void **out_block,
                                rig_why *why) {
    rig_gpu *gpu = device;
    rig_gpu_block *block;
    rig_why fault;
    rig_status status = rig_gpu_new_texture(gpu, size, &block, &fault);
    *out_block = block;
    if (status == RIG_UNSUPPORTED && !atomic_exchange(&gpu->refuses_textures, true))
        rig_warn(gpu->services, "%.250s, so images stay in buffers", fault.text);
    return status == RIG_OK ? RIG_OK : rig_fail(why, status, "%s", fault.text);
}

static void offer_textures(const rig_gpu_limits *limits, rig_textures_ext *textures) {
    textures->alloc_texture = alloc_texture;
    textures->scopes =
        1U << RIG_SCOPE_TEXTURE_WEIGHT | 1U << RIG_SCOPE_TEXTURE_NHWC | 1U << RIG_SCOPE_TEXTURE;
    textures->largest_texture =
        (rig_texture_size){limits->texture_side, limits->texture_side, limits->texture_layers};
}

static rig_status test_unless_told_not_to(rig_gpu *gpu, rig_why *why) {
    const char *setting = rig_variable("OUTRIGGER_SELF_TEST");
    RIG_TRY(rig_choose_switch("OUTRIGGER_SELF_TEST", setting ? setting : "on",
                              &gpu->runs_self_tests, why));
    if (gpu->runs_self_tests)
        return rig_probe_device(gpu, why);
    rig_warn(gpu->services, "%s: OUTRIGGER_SELF_TEST is off, so wrong answers would go unnoticed",
             gpu->name);
    return RIG_OK;
}

static rig_status start(rig_gpu *gpu, int index, rig_device_info *info, rig_why *why) {
    RIG_TRY(gpu->api->open(gpu, index, info, why));
    rig_settings settings;
    gpu->dump = rig_settings_read(&settings, NULL) == RIG_OK ? settings.options.dump : NULL;
    rig_wish wish;
    RIG_TRY(rig_read_wish("OUTRIGGER_AUTOTUNE", &wish, why));
    gpu->autotunes = wish == RIG_ALWAYS || (wish == RIG_IF_BETTER && !gpu->limits.is_software);
    RIG_TRY(test_unless_told_not_to(gpu, why));
    gpu->plain_limits = gpu->limits;
    gpu->plain_limits.class = RIG_GPU_SMALLEST;
    gpu->plain_limits.features = 0;
    gpu->plain_limits.is_last_resort = true;

    static const uint32_t zeros[RIG_STATUS_SLOTS * RIG_STATUS_SPACING / 4];
    RIG_TRY(rig_gpu_new_block(gpu, sizeof zeros, RIG_FOR_READING, &gpu->status, why));
    RIG_TRY(gpu->api->upload(gpu, (rig_address){gpu->status, 0}, zeros, sizeof zeros, why));

    describe_device(gpu, info);
    info->own_memory = info->lost_in_fork = info->binds_scalars = true;
    info->max_block_size = gpu->limits.allocation_size & ~(size_t)0xffff;

    // Joined matmuls get results that do not overlap, so they need no barriers between them.
    info->joins_matmuls = true;
    if (gpu->limits.features & RIG_GPU_TEXTURES)
        offer_textures(&gpu->limits, info->textures);
    return RIG_OK;
}

rig_status rig_gpu_open(const rig_gpu_api *api, const rig_services *services, int index,
                        void **out_device, rig_device_info *info, rig_why *why) {
    rig_gpu *gpu = *out_device = calloc(1, api->size);
    if (!gpu)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to open %s", api->name);
    snprintf(gpu->name, sizeof gpu->name, index ? "%s:%d" : "%s", api->name, index);
    gpu->api = api;
    gpu->services = services;
    rig_status status = start(gpu, index, info, why);
    if (status != RIG_OK)
        rig_gpu_close(gpu);
    return status;
}

void rig_gpu_close(void *device) {
    rig_gpu *gpu = device;
    rig_free_kernels(gpu);
    rig_gpu_free(gpu, gpu->scratch);
    rig_gpu_free(gpu, gpu->status);
    for (int type = 0; type < RIG_TYPE_COUNT; type++)
        rig_gpu_free(gpu, gpu->codebooks[type]);
    gpu->api->close(gpu);
    free(gpu);
}

rig_status rig_gpu_new_block(rig_gpu *gpu, size_t size, rig_block_use use,
                             rig_gpu_block **out_block, rig_why *why) {
    *out_block = NULL;
    size_t whole_quads = (size + 15) & ~(size_t)15;
    if (size > gpu->limits.allocation_size)
        return rig_fail(why, RIG_NO_MEMORY,
                        "cannot allocate %zu MiB on %s, which gives %zu at once", size >> 20,
                        gpu->name, gpu->limits.allocation_size >> 20);
    RIG_TRY(gpu->api->alloc(gpu, whole_quads, use, out_block, why));
    **out_block = (rig_gpu_block){whole_quads, ++gpu->n_blocks};
    return RIG_OK;
}

rig_status rig_gpu_alloc(void *device, size_t size, void **out_block, rig_why *why) {
    rig_gpu_block *block;
    rig_status status = rig_gpu_new_block(device, size, RIG_FOR_DATA, &block, why);
    *out_block = block;
    return status;
}

rig_status rig_gpu_new_texture(rig_gpu *gpu, const rig_texture_size *size,
                               rig_gpu_block **out_block, rig_why *why) {
    const rig_gpu_limits *limits = &gpu->limits;
    *out_block = NULL;
    RIG_TRY(rig_check_limit(limits, "texels along a side", rig_max(size->width, size->height),
                            limits->texture_side, why));
    RIG_TRY(rig_check_limit(limits, "layers", size->layers, limits->texture_layers, why));
    size_t n_bytes = (size_t)16 * size->width * size->height * size->layers;
    RIG_TRY(rig_check_limit(limits, "bytes in a texture", n_bytes, limits->allocation_size, why));
    RIG_TRY(gpu->api->alloc_texture(gpu, size, out_block, why));
    **out_block = (rig_gpu_block){n_bytes, ++gpu->n_blocks};
    return RIG_OK;
}

rig_status rig_gpu_dispatch(rig_gpu *gpu, const rig_dispatch *dispatch, rig_why *why) {
    rig_submission only = {0};
    RIG_TRY(gpu->api->record(gpu, dispatch, 1, &only.recording, why));
    rig_status status = gpu->api->replay(gpu, &only, 1, RIG_GPU_PATIENCE, why);
    gpu->api->free_recording(gpu, only.recording);
    return status;
}

void rig_gpu_dump(const rig_gpu *gpu, const rig_kernel *kernel, const char *extension,
                  const void *code, size_t size) {
    if (!gpu->dump)
        return;
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/%s-%016" PRIx64 ".%s", gpu->dump, kernel->name,
             rig_hash_bytes(code, size), extension);
    rig_write_file(path, code, size, NULL);
}

void rig_gpu_free(void *device, void *block) {
    rig_gpu *gpu = device;
    if (block)
        gpu->api->free(gpu, block);
}

static size_t size_when_packed(const rig_gpu *gpu, const rig_tensor *weight) {
    rig_packing packing = rig_packing_of(weight, gpu->limits.binding_size);
    size_t size = 0;
    for (int part = 0; part < packing.n_parts; part++) {
        rig_tensor rows = rig_packed_part(weight, &packing, part);
        size += rig_packed_size(&rows);
    }
    return size;
}

// A user who names a GPU wants it used, so the offer gives no time and wins every node.
bool rig_gpu_accept(void *device, const rig_node *node, rig_offer *offer, rig_why *why) {
    const rig_gpu *gpu = device;
    const rig_blocked_kernel *blocked = rig_why_blocked(gpu, node);
    if (blocked && blocked->is_declined)
        return rig_decline(why, "%s", blocked->second.text);
    if (gpu->refuses_textures && rig_uses_a_texture(node))
        return rig_decline(why, "the device has refused to make a texture");
    rig_lowering lowering = {.limits = rig_limits_for(gpu, node), .node = node, .why = why};
    if (rig_lower(&lowering) != RIG_OK)
        return false;
    offer->layout = lowering.wants_packing;
    offer->packed_own_size = lowering.wants_packing ? size_when_packed(gpu, node->src[0]) : 0;
    return true;
}
