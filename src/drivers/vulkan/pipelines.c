// Compiles kernels, and keeps the driver's pipeline cache on disk.
#include "drivers/vulkan/vulkan.h"
#include "gpu/emit/spirv.h"
#include "os/system.h"
#include "util/util.h"

#include <stdlib.h>
#include <string.h>

static uint64_t identity_of(const VkPhysicalDeviceProperties *device) {
    uint64_t hash = rig_hash_bytes(device->pipelineCacheUUID, sizeof device->pipelineCacheUUID);
    return rig_mix(rig_mix(rig_mix(hash, device->vendorID), device->deviceID),
                   device->driverVersion);
}

rig_status rig_vk_open_cache(rig_vulkan *v, rig_why *why) {
    v->gpu.identity = identity_of(&v->properties);
    rig_cache_path("vulkan", v->gpu.identity, v->cache_path);
    char *bytes;
    size_t size = 0;
    rig_why reason;
    if (rig_read_cache(v->cache_path, &bytes, &size, &reason) == RIG_INVALID)
        rig_warn_of_cache(v->gpu.services, "rebuilding", v->cache_path, &reason);
    VkPipelineCacheCreateInfo empty = {.sType = VK_STRUCTURE_TYPE_PIPELINE_CACHE_CREATE_INFO},
                              info = empty;
    info.initialDataSize = size;
    info.pInitialData = bytes;
    VkPipelineCache cache;
    VkResult result = v->vk.CreatePipelineCache(v->device, &info, NULL, &cache);
    free(bytes);
    v->saved_size = result == VK_SUCCESS ? size : 0;
    if (result != VK_SUCCESS && size > 0)
        result = v->vk.CreatePipelineCache(v->device, &empty, NULL, &cache);
    v->cache = result == VK_SUCCESS ? cache : VK_NULL_HANDLE;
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

// A host may exit without closing the device, so the cache is saved as we go. Saving takes no more
// than a twentieth of the time.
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
    VkDescriptorSetLayoutBinding bindings[RIG_MAX_BINDINGS + 1];
    for (uint32_t i = 0; i <= n_bindings; i++)
        bindings[i] = (VkDescriptorSetLayoutBinding){
            i, i == 0 ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 1,
            VK_SHADER_STAGE_COMPUTE_BIT, NULL};
    if (!layouts->set) {
        VkDescriptorSetLayoutCreateInfo info = {
            .sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_LAYOUT_CREATE_INFO,
            .bindingCount = n_bindings + 1,
            .pBindings = bindings};
        VkDescriptorSetLayout made;
        RIG_TRY(rig_vk_check(v, v->vk.CreateDescriptorSetLayout(v->device, &info, NULL, &made),
                             "make a layout", why));
        layouts->set = made;
    }
    if (!layouts->pipeline) {
        VkPushConstantRange first_group = {VK_SHADER_STAGE_COMPUTE_BIT, 0, 4};
        VkPipelineLayoutCreateInfo info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_LAYOUT_CREATE_INFO,
                                           .setLayoutCount = 1,
                                           .pSetLayouts = &layouts->set,
                                           .pushConstantRangeCount = 1,
                                           .pPushConstantRanges = &first_group};
        VkPipelineLayout made;
        RIG_TRY(rig_vk_check(v, v->vk.CreatePipelineLayout(v->device, &info, NULL, &made),
                             "make a layout", why));
        layouts->pipeline = made;
    }
    return RIG_OK;
}

static VkResult create_pipeline(rig_vulkan *v, const VkShaderModuleCreateInfo *code,
                                bool has_matrices, rig_vk_pipeline *pipeline) {
    VkPipelineShaderStageRequiredSubgroupSizeCreateInfoEXT size = {
        .sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_REQUIRED_SUBGROUP_SIZE_CREATE_INFO_EXT,
        .requiredSubgroupSize = v->gpu.limits.matrix_threads};
    VkComputePipelineCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_COMPUTE_PIPELINE_CREATE_INFO,
        .stage = {.sType = VK_STRUCTURE_TYPE_PIPELINE_SHADER_STAGE_CREATE_INFO,
                  .stage = VK_SHADER_STAGE_COMPUTE_BIT,
                  .pName = "main"},
        .layout = pipeline->layouts->pipeline,
        .basePipelineIndex = -1};
    if (has_matrices) {
        info.stage.flags = VK_PIPELINE_SHADER_STAGE_CREATE_REQUIRE_FULL_SUBGROUPS_BIT_EXT;
        info.stage.pNext = v->chooses_subgroup_size ? &size : NULL;
    }
    if (v->has_statistics)
        info.flags = VK_PIPELINE_CREATE_CAPTURE_STATISTICS_BIT_KHR;
    VkResult result = v->vk.CreateShaderModule(v->device, code, NULL, &info.stage.module);
    if (result != VK_SUCCESS)
        return result;
    result = v->vk.CreateComputePipelines(v->device, v->cache, 1, &info, NULL, &pipeline->handle);
    v->vk.DestroyShaderModule(v->device, info.stage.module, NULL);
    return result;
}

// A compiler that fails may return any code: out of memory, or even success with no pipeline.
rig_status rig_vk_compile(rig_gpu *gpu, rig_kernel *kernel, void **out_pipeline, rig_why *why) {
    rig_vulkan *v = (rig_vulkan *)gpu;
    RIG_TRY(have_layouts(v, kernel->n_bindings, why));
    VkShaderModuleCreateInfo code = {.sType = VK_STRUCTURE_TYPE_SHADER_MODULE_CREATE_INFO};
    code.pCode = rig_emit_spirv(kernel, gpu->limits.features, &code.codeSize);
    rig_vk_pipeline *pipeline = code.pCode ? calloc(1, sizeof *pipeline) : NULL;
    if (!pipeline)
        return rig_vk_check(v, VK_ERROR_OUT_OF_HOST_MEMORY, "compile", why);
    rig_gpu_dump(gpu, kernel, "spv", code.pCode, code.codeSize);
    pipeline->layouts = &v->layouts[kernel->n_bindings];
    VkResult result = create_pipeline(v, &code, kernel->features & RIG_GPU_MATRICES, pipeline);
    if (result == VK_SUCCESS && pipeline->handle) {
        *out_pipeline = pipeline;
        return RIG_OK;
    }
    free(pipeline);
    if (result == VK_ERROR_DEVICE_LOST)
        return rig_vk_check(v, result, "compile", why);
    return rig_fail(why, RIG_UNSUPPORTED, "the %s kernel did not compile (Vulkan result %d)",
                    kernel->name, result);
}

// Each compiler has its own name for it.
static bool counts_spills(const char *statistic) {
    static const char *const names[] = {"Spilled VGPRs", "STP Count", "Spills", "TMU Spills",
                                        "Spills to memory"};
    for (size_t i = 0; i < RIG_COUNT_OF(names); i++)
        if (strcmp(statistic, names[i]) == 0)
            return true;
    return false;
}

bool rig_vk_spills(rig_gpu *gpu, void *pipeline) {
    const rig_vulkan *v = (rig_vulkan *)gpu;
    VkPipelineExecutableInfoKHR info = {.sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_INFO_KHR,
                                        .pipeline = ((rig_vk_pipeline *)pipeline)->handle};
    VkPipelineExecutableStatisticKHR all[48];
    uint32_t count = RIG_COUNT_OF(all);
    for (uint32_t i = 0; i < count; i++)
        all[i] = (VkPipelineExecutableStatisticKHR){
            .sType = VK_STRUCTURE_TYPE_PIPELINE_EXECUTABLE_STATISTIC_KHR};
    if (!v->has_statistics ||
        v->vk.GetPipelineExecutableStatisticsKHR(v->device, &info, &count, all) < 0)
        return false;
    for (uint32_t i = 0; i < count; i++)
        if (counts_spills(all[i].name) && all[i].value.u64 > 0)
            return true;
    return false;
}

void rig_vk_free_pipeline(rig_gpu *gpu, void *pipeline) {
    const rig_vulkan *v = (rig_vulkan *)gpu;
    v->vk.DestroyPipeline(v->device, ((rig_vk_pipeline *)pipeline)->handle, NULL);
    free(pipeline);
}
