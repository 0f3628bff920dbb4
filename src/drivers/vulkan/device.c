// Loads Vulkan, finds a device and what it can do, and opens it.
#include "drivers/vulkan/vulkan.h"
#include "os/variables.h"
#include "util/util.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DEVICES = 32, MOST_FAMILIES = 32 };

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

// The features that must be asked for by name.
typedef struct optional_features {
    VkPhysicalDevice16BitStorageFeatures storage;
    VkPhysicalDeviceShaderFloat16Int8FeaturesKHR half;
    VkPhysicalDeviceShaderIntegerDotProductFeaturesKHR dot;
    const char *extensions[2];
    uint32_t n_extensions;
} optional_features;

// Links the structs of the `wanted` features, with each set to `value`, and returns the first.
static void *chain_features(optional_features *f, uint32_t wanted, VkBool32 value) {
    *f = (optional_features){
        .storage = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES,
                    .storageBuffer16BitAccess = value},
        .half = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES_KHR,
                 .shaderFloat16 = value},
        .dot = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR,
                .shaderIntegerDotProduct = value}};
    void *first = wanted & RIG_GPU_SHORT_STORES ? &f->storage : NULL;
    if (wanted & RIG_GPU_HALF_ARITHMETIC) {
        f->half.pNext = first;
        first = &f->half;
        f->extensions[f->n_extensions++] = VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME;
    }
    if (wanted & RIG_GPU_INTEGER_DOT) {
        f->dot.pNext = first;
        first = &f->dot;
        f->extensions[f->n_extensions++] = VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME;
    }
    return first;
}

static bool has_extension(const rig_vulkan *v, const char *name) {
    uint32_t count = 0;
    v->vk.EnumerateDeviceExtensionProperties(v->physical, NULL, &count, NULL);
    VkExtensionProperties *all = calloc(count + 1, sizeof *all);
    bool is_found = false;
    if (all && v->vk.EnumerateDeviceExtensionProperties(v->physical, NULL, &count, all) >= 0)
        for (uint32_t i = 0; i < count; i++)
            is_found |= strcmp(all[i].extensionName, name) == 0;
    free(all);
    return is_found;
}

static uint32_t read_optional_features(const rig_vulkan *v) {
    uint32_t known = RIG_GPU_SHORT_STORES;
    if (has_extension(v, VK_KHR_SHADER_FLOAT16_INT8_EXTENSION_NAME))
        known |= RIG_GPU_HALF_ARITHMETIC;
    if (has_extension(v, VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME))
        known |= RIG_GPU_INTEGER_DOT;
    optional_features f;
    VkPhysicalDeviceFeatures2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                     .pNext = chain_features(&f, known, VK_FALSE)};
    v->vk.GetPhysicalDeviceFeatures2(v->physical, &all);
    return (f.storage.storageBuffer16BitAccess ? RIG_GPU_SHORT_STORES : 0) |
           (f.half.shaderFloat16 ? RIG_GPU_HALF_ARITHMETIC : 0) |
           (f.dot.shaderIntegerDotProduct ? RIG_GPU_INTEGER_DOT : 0);
}

static void read_additions_of_1_1(rig_vulkan *v, rig_gpu_limits *limits) {
    limits->features |= read_optional_features(v);
    VkPhysicalDeviceShaderIntegerDotProductPropertiesKHR dot = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES_KHR};
    VkPhysicalDeviceSubgroupProperties subgroups = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES,
        .pNext = limits->features & RIG_GPU_INTEGER_DOT ? &dot : NULL};
    VkPhysicalDeviceMaintenance3Properties more = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES, .pNext = &subgroups};
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = &more};
    v->vk.GetPhysicalDeviceProperties2(v->physical, &all);

    v->has_budget = has_extension(v, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);
    uint32_t needed = VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_ARITHMETIC_BIT;
    if (subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT &&
        (subgroups.supportedOperations & needed) == needed &&
        subgroups.subgroupSize >= RIG_SMALLEST_SUBGROUP)
        limits->features |= RIG_GPU_SUBGROUPS;
    limits->slow_features |=
        dot.integerDotProduct4x8BitPackedSignedAccelerated ? 0 : RIG_GPU_INTEGER_DOT;
    limits->allocation_size =
        more.maxMemoryAllocationSize < SIZE_MAX / 2 ? more.maxMemoryAllocationSize : SIZE_MAX / 2;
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
        .slow_features =
            type == VK_PHYSICAL_DEVICE_TYPE_CPU ? RIG_GPU_HALF_ARITHMETIC | RIG_GPU_INTEGER_DOT : 0,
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
        read_additions_of_1_1(v, &v->gpu.limits);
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

// Only the features that we may use are switched on, so a validation layer checks the clamp too.
static rig_status create_device(rig_vulkan *v, uint32_t family, rig_why *why) {
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueFamilyIndex = family,
                                     .queueCount = 1,
                                     .pQueuePriorities = &(float){1}};
    optional_features features;
    void *chain = chain_features(&features, v->gpu.limits.features, VK_TRUE);
    VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                               .pNext = chain,
                               .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue,
                               .enabledExtensionCount = features.n_extensions,
                               .ppEnabledExtensionNames = features.extensions};
    VkDevice device;
    RIG_TRY(rig_vk_check(v, v->vk.CreateDevice(v->physical, &info, NULL, &device), "open", why));
    v->device = device;
    v->vk.GetDeviceQueue(v->device, family, 0, &v->queue);
    return RIG_OK;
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
    RIG_TRY(find_queue_family(v, &family, why));
    RIG_TRY(create_device(v, family, why));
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
