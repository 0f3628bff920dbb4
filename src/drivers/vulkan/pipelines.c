// Compiles kernels, and keeps the driver's pipeline cache on disk.
#include "base/system.h"
#include "base/util.h"
#include "codegen/spirv.h"
#include "drivers/vulkan/vulkan.h"

#include <stdlib.h>

static uint64_t identity_of(const struct vk_core_properties *device) {
    uint64_t hash = rig_hash_bytes(device->cache_uuid, sizeof device->cache_uuid);
    return rig_mix(rig_mix(rig_mix(hash, device->vendor), device->model), device->driver_version);
}

rig_status rig_vk_open_cache(rig_vulkan *v, rig_why *why) {
    v->gpu.identity = identity_of(&v->properties.core);
    rig_cache_path("vulkan", v->gpu.identity, v->cache_path);
    vk_bytes_info info = {.head.type = VK_CACHE_INFO};
    char *bytes;
    rig_why reason;
    if (rig_read_cache(v->cache_path, &bytes, &info.size, &reason) == RIG_INVALID)
        rig_warn_of_cache(v->gpu.services, "rebuilding", v->cache_path, &reason);
    info.bytes = bytes;
    vk_handle cache;
    vk_result result = v->vk.CreatePipelineCache(v->device, &info, NULL, &cache);
    free(bytes);
    if (result != VK_SUCCESS && info.size > 0) {
        info = (vk_bytes_info){.head.type = VK_CACHE_INFO};
        result = v->vk.CreatePipelineCache(v->device, &info, NULL, &cache);
    }
    v->saved_size = info.size;
    v->cache = result == VK_SUCCESS ? cache : 0;
    return rig_vk_check(v, result, "make a pipeline cache", why);
}

static void save(rig_vulkan *v) {
    size_t size = 0;
    if (!*v->cache_path || v->is_lost ||
        v->vk.GetPipelineCacheData(v->device, v->cache, &size, NULL) != VK_SUCCESS ||
        size == v->saved_size)
        return;
    void *bytes = malloc(size);
    rig_why reason;
    if (bytes && v->vk.GetPipelineCacheData(v->device, v->cache, &size, bytes) == VK_SUCCESS) {
        v->saved_size = size;
        if (rig_write_cache(v->cache_path, bytes, size, &reason) != RIG_OK) {
            rig_warn_of_cache(v->gpu.services, "going without", v->cache_path, &reason);
            *v->cache_path = '\0';
        }
    }
    free(bytes);
}

// A host may exit without closing the device, so this is done as we go, but is given no more than
// a twentieth of the time.
void rig_vk_save_pipelines(rig_gpu *gpu) {
    rig_vulkan *v = (rig_vulkan *)gpu;
    double start = rig_seconds_now();
    if (start < v->next_save)
        return;
    save(v);
    v->next_save = start + 20 * (rig_seconds_now() - start);
}

void rig_vk_close_cache(rig_vulkan *v) {
    if (v->cache)
        save(v);
    v->vk.DestroyPipelineCache(v->device, v->cache, NULL);
    for (size_t i = 0; i < RIG_COUNT_OF(v->layouts); i++) {
        v->vk.DestroyPipelineLayout(v->device, v->layouts[i].pipeline, NULL);
        v->vk.DestroyDescriptorSetLayout(v->device, v->layouts[i].set, NULL);
    }
}

static rig_status have_layouts(rig_vulkan *v, uint32_t n_bindings, rig_why *why) {
    rig_vk_layouts *layouts = &v->layouts[n_bindings];
    vk_set_binding bindings[RIG_MAX_BINDINGS + 1];
    for (uint32_t i = 0; i <= n_bindings; i++)
        bindings[i] = (vk_set_binding){i, i == 0 ? VK_UNIFORM_DESCRIPTOR : VK_STORAGE_DESCRIPTOR, 1,
                                       VK_SHADER_COMPUTE, NULL};
    vk_handle made;
    if (!layouts->set) {
        vk_set_layout_info info = {{VK_SET_LAYOUT_INFO, NULL}, 0, n_bindings + 1, bindings};
        RIG_TRY(rig_vk_check(v, v->vk.CreateDescriptorSetLayout(v->device, &info, NULL, &made),
                             "make a layout", why));
        layouts->set = made;
    }
    if (!layouts->pipeline) {
        vk_push_range first_group = {VK_SHADER_COMPUTE, 0, 4};
        vk_pipeline_layout_info info = {
            {VK_PIPELINE_LAYOUT_INFO, NULL}, 0, 1, &layouts->set, 1, &first_group};
        RIG_TRY(rig_vk_check(v, v->vk.CreatePipelineLayout(v->device, &info, NULL, &made),
                             "make a layout", why));
        layouts->pipeline = made;
    }
    return RIG_OK;
}

static vk_result create_pipeline(rig_vulkan *v, const vk_bytes_info *code,
                                 rig_vk_pipeline *pipeline) {
    vk_pipeline_info info = {
        {VK_PIPELINE_INFO, NULL},
        .stage = {{VK_STAGE_INFO, NULL}, .stage = VK_SHADER_COMPUTE, .entry = "main"},
        .layout = pipeline->layouts->pipeline,
        .base_index = -1};
    vk_result result = v->vk.CreateShaderModule(v->device, code, NULL, &info.stage.shader);
    if (result != VK_SUCCESS)
        return result;
    result = v->vk.CreateComputePipelines(v->device, v->cache, 1, &info, NULL, &pipeline->handle);
    v->vk.DestroyShaderModule(v->device, info.stage.shader, NULL);
    return result;
}

// Compilers give up with all manner of results, even success and no pipeline, or a full memory.
rig_status rig_vk_compile(rig_gpu *gpu, rig_kernel *kernel, void **out_pipeline, rig_why *why) {
    rig_vulkan *v = (rig_vulkan *)gpu;
    RIG_TRY(have_layouts(v, kernel->n_bindings, why));
    vk_bytes_info code = {.head.type = VK_SHADER_INFO};
    code.bytes = rig_emit_spirv(kernel, &code.size);
    rig_vk_pipeline *pipeline = code.bytes ? calloc(1, sizeof *pipeline) : NULL;
    if (!pipeline)
        return rig_vk_check(v, VK_OUT_OF_HOST_MEMORY, "compile", why);
    rig_gpu_dump(gpu, kernel, "spv", code.bytes, code.size);
    pipeline->layouts = &v->layouts[kernel->n_bindings];
    vk_result result = create_pipeline(v, &code, pipeline);
    if (result == VK_SUCCESS && pipeline->handle) {
        *out_pipeline = pipeline;
        return RIG_OK;
    }
    free(pipeline);
    if (result == VK_DEVICE_LOST)
        return rig_vk_check(v, result, "compile", why);
    return rig_fail(why, RIG_UNSUPPORTED, "the %s kernel did not compile (Vulkan result %d)",
                    kernel->name, result);
}

void rig_vk_free_pipeline(rig_gpu *gpu, void *pipeline) {
    const rig_vulkan *v = (rig_vulkan *)gpu;
    v->vk.DestroyPipeline(v->device, ((rig_vk_pipeline *)pipeline)->handle, NULL);
    free(pipeline);
}
