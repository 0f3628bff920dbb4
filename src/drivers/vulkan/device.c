// Loads Vulkan, finds a device and what it can do, and opens it.
#include "drivers/vulkan/vulkan.h"
#include "os/variables.h"
#include "util/util.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DEVICES = 32, MOST_FAMILIES = 32 };
enum {
    EMULATED_ON_A_CPU =
        RIG_GPU_HALF_ARITHMETIC | RIG_GPU_INTEGER_DOT | RIG_GPU_MIXED_DOT | RIG_GPU_MATRICES
};

rig_status rig_vk_check(rig_vulkan *v, VkResult result, const char *doing, rig_why *why) {
    v->is_lost |= result == VK_ERROR_DEVICE_LOST;
    if (result == VK_SUCCESS)
        return RIG_OK;
    if (result == VK_ERROR_DEVICE_LOST)
        return rig_fail(why, RIG_DEVICE_ERROR, "%s could not %s: the device was lost", v->gpu.name,
                        doing);
    if (result == VK_ERROR_OUT_OF_HOST_MEMORY || result == VK_ERROR_OUT_OF_DEVICE_MEMORY ||
        result == VK_ERROR_TOO_MANY_OBJECTS)
        return rig_fail(why, RIG_NO_MEMORY, "%s could not %s: the %s's memory is full", v->gpu.name,
                        doing, result == VK_ERROR_OUT_OF_HOST_MEMORY ? "host" : "device");
    return rig_fail(why, RIG_DEVICE_ERROR, "%s could not %s: Vulkan error %d", v->gpu.name, doing,
                    result);
}

// The library is never closed: some drivers leave threads and exit handlers behind.
static rig_status load_library(PFN_vkGetInstanceProcAddr *out_find, rig_why *why) {
    const char *given = rig_variable("OUTRIGGER_VULKAN_LIBRARY");
    const char *name = given ? given : "libvulkan.so.1";
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!library && name != given)
        library = dlopen("libvulkan.so", RTLD_NOW | RTLD_LOCAL); // Android's name for it
    void *symbol = library ? dlsym(library, "vkGetInstanceProcAddr") : NULL;
    if (!symbol)
        return rig_fail(why, RIG_NOT_FOUND, "%.200s is %s", name,
                        library ? "not a Vulkan loader" : "not installed, or cannot be loaded");
    memcpy(out_find, &symbol, sizeof symbol);
    return RIG_OK;
}

static rig_status find_functions(rig_vulkan *v, PFN_vkGetInstanceProcAddr find, rig_why *why) {
    const char *missing = NULL;
#define FIND(name)                                                                                 \
    v->vk.name = (PFN_vk##name)find(v->instance, "vk" #name);                                      \
    missing = v->vk.name ? missing : "vk" #name;
    VK_FUNCTIONS(FIND)
    if (v->api_version >= VK_API_VERSION_1_1) {
        VK_FUNCTIONS_OF_1_1(FIND)
    }
#define TRY_TO_FIND(name) v->vk.name = (PFN_vk##name)find(v->instance, "vk" #name);
    VK_FUNCTIONS_OF_EXTENSIONS(TRY_TO_FIND)
#undef TRY_TO_FIND
#undef FIND
    return missing ? rig_fail(why, RIG_DEVICE_ERROR, "the Vulkan loader lacks %s", missing)
                   : RIG_OK;
}

static rig_status create_instance(rig_vulkan *v, rig_why *why) {
    PFN_vkGetInstanceProcAddr find;
    RIG_TRY(load_library(&find, why));
    PFN_vkCreateInstance create = (PFN_vkCreateInstance)find(NULL, "vkCreateInstance");
    v->api_version =
        find(NULL, "vkEnumerateInstanceVersion") ? VK_API_VERSION_1_1 : VK_API_VERSION_1_0;
    VkApplicationInfo application = {.sType = VK_STRUCTURE_TYPE_APPLICATION_INFO,
                                     .pEngineName = "Outrigger",
                                     .apiVersion = v->api_version};
    VkInstanceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_INSTANCE_CREATE_INFO,
                                 .pApplicationInfo = &application};
    VkResult result = create ? create(&info, NULL, &v->instance) : VK_ERROR_INCOMPATIBLE_DRIVER;
    if (result == VK_ERROR_INCOMPATIBLE_DRIVER)
        return rig_fail(why, RIG_NOT_FOUND, "no Vulkan driver is installed for any device here");
    RIG_TRY(rig_vk_check(v, result, "start", why));
    return find_functions(v, find, why);
}

// Devices are numbered in this order, so that vulkan:0 is the best.
static rig_status choose_device(rig_vulkan *v, int index, rig_why *why) {
    static const VkPhysicalDeviceType types[] = {
        VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU, VK_PHYSICAL_DEVICE_TYPE_INTEGRATED_GPU,
        VK_PHYSICAL_DEVICE_TYPE_VIRTUAL_GPU, VK_PHYSICAL_DEVICE_TYPE_OTHER,
        VK_PHYSICAL_DEVICE_TYPE_CPU};
    VkPhysicalDevice devices[MOST_DEVICES];
    uint32_t count = MOST_DEVICES;
    if (v->vk.EnumeratePhysicalDevices(v->instance, &count, devices) < 0 || count == 0)
        return rig_fail(why, RIG_NOT_FOUND, "Vulkan finds no device");
    int number = 0;
    for (size_t type = 0; type < RIG_COUNT_OF(types); type++) {
        for (uint32_t i = 0; i < count; i++) {
            v->physical = devices[i];
            v->vk.GetPhysicalDeviceProperties(v->physical, &v->properties);
            if (v->properties.deviceType == types[type] && number++ == index)
                return RIG_OK;
        }
    }
    return rig_fail(why, RIG_NOT_FOUND, "there is no %s; the last is vulkan:%d", v->gpu.name,
                    number - 1);
}

static void read_limits(rig_vulkan *v) {
    const VkPhysicalDeviceLimits *given = &v->properties.limits;
    VkPhysicalDeviceType type = v->properties.deviceType;
    v->vk.GetPhysicalDeviceMemoryProperties(v->physical, &v->memory);
    v->gpu.limits = (rig_gpu_limits){
        .class = type == VK_PHYSICAL_DEVICE_TYPE_CPU            ? RIG_GPU_SOFTWARE
                 : type == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? RIG_GPU_DESKTOP
                 : given->maxComputeSharedMemorySize <= 16384   ? RIG_GPU_SMALLEST
                                                                : RIG_GPU_MOBILE,
        .features = RIG_GPU_HALF_UNPACKING,
        .slow_features = type == VK_PHYSICAL_DEVICE_TYPE_CPU ? EMULATED_ON_A_CPU : 0,
        .is_software = type == VK_PHYSICAL_DEVICE_TYPE_CPU,
        .shares_memory =
            type != VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU && rig_vk_has_shared_memory(v),
        .group_threads = (uint32_t)rig_min(given->maxComputeWorkGroupInvocations,
                                           given->maxComputeWorkGroupSize[0]),
        .shared_size = given->maxComputeSharedMemorySize,
        .dispatch_groups = given->maxComputeWorkGroupCount[0],
        .n_bindings = given->maxPerStageDescriptorStorageBuffers,
        .binding_size = given->maxStorageBufferRange,
        .binding_alignment = (uint32_t)given->minStorageBufferOffsetAlignment,
        .metadata_size = given->maxUniformBufferRange,
        .metadata_alignment = (uint32_t)given->minUniformBufferOffsetAlignment,
        .n_allocations = given->maxMemoryAllocationCount,
        .allocation_size = 1 << 30,
        .loop_steps = type == VK_PHYSICAL_DEVICE_TYPE_CPU ? 65535 : 0};
    if (v->api_version >= VK_API_VERSION_1_1 && v->properties.apiVersion >= VK_API_VERSION_1_1)
        rig_vk_read_features(v, &v->gpu.limits);
    rig_apply_quirks("vulkan", v->properties.deviceName, &v->gpu.limits);
}

static rig_status find_queue_family(const rig_vulkan *v, uint32_t *out_family, rig_why *why) {
    VkQueueFamilyProperties families[MOST_FAMILIES];
    uint32_t count = MOST_FAMILIES;
    v->vk.GetPhysicalDeviceQueueFamilyProperties(v->physical, &count, families);
    for (*out_family = 0; *out_family < count; ++*out_family)
        if (families[*out_family].queueFlags & VK_QUEUE_COMPUTE_BIT)
            return RIG_OK;
    return rig_fail(why, RIG_NOT_FOUND, "%.200s cannot run compute shaders",
                    v->properties.deviceName);
}

rig_status rig_vk_open(rig_gpu *gpu, int index, rig_device_info *info, rig_why *why) {
    (void)info;
    rig_vulkan *v = (rig_vulkan *)gpu;
    uint32_t family;
    RIG_TRY(create_instance(v, why));
    RIG_TRY(choose_device(v, index, why));
    gpu->model = v->properties.deviceName;
    read_limits(v);
    RIG_TRY(rig_settle_limits(&v->gpu.limits, why));
    gpu->limits.may_flush_halves = !(gpu->limits.features & RIG_GPU_HALF_SUBNORMALS);
    RIG_TRY(find_queue_family(v, &family, why));
    RIG_TRY(rig_vk_create_device(v, family, why));
    VkCommandPoolCreateInfo pool = {.sType = VK_STRUCTURE_TYPE_COMMAND_POOL_CREATE_INFO,
                                    .flags = VK_COMMAND_POOL_CREATE_RESET_COMMAND_BUFFER_BIT,
                                    .queueFamilyIndex = family};
    VkFenceCreateInfo fence = {.sType = VK_STRUCTURE_TYPE_FENCE_CREATE_INFO};
    RIG_TRY(rig_vk_check(v, v->vk.CreateCommandPool(v->device, &pool, NULL, &v->command_pool),
                         "open", why));
    RIG_TRY(rig_vk_check(v, v->vk.CreateFence(v->device, &fence, NULL, &v->fence), "open", why));
    return rig_vk_open_cache(v, why);
}

void rig_vk_close(rig_gpu *gpu) {
    rig_vulkan *v = (rig_vulkan *)gpu;
    if (v->is_hung) // destroying the device would wait for it
        return;
    if (v->device) {
        rig_gpu_free(v, v->staging);
        rig_vk_close_cache(v);
        rig_vk_free_chunks(v);
        v->vk.DestroyFence(v->device, v->fence, NULL);
        v->vk.DestroyCommandPool(v->device, v->command_pool, NULL);
        v->vk.DestroyDevice(v->device, NULL);
    }
    if (v->instance && v->vk.DestroyInstance)
        v->vk.DestroyInstance(v->instance, NULL);
}
