// Loads Vulkan, finds a device and what it can do, and opens it.
#include "base/util.h"
#include "base/variables.h"
#include "drivers/vulkan/vulkan.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_DEVICES = 32, MOST_FAMILIES = 32 };

rig_status rig_vk_check(rig_vulkan *v, vk_result result, const char *doing, rig_why *why) {
    v->is_lost |= result == VK_DEVICE_LOST;
    if (result == VK_SUCCESS)
        return RIG_OK;
    if (result == VK_DEVICE_LOST)
        return rig_fail(why, RIG_DEVICE_ERROR, "%s could not %s: the device was lost", v->name,
                        doing);
    if (result == VK_OUT_OF_HOST_MEMORY || result == VK_OUT_OF_DEVICE_MEMORY ||
        result == VK_TOO_MANY_OBJECTS)
        return rig_fail(why, RIG_NO_MEMORY, "%s could not %s: the %s's memory is full", v->name,
                        doing, result == VK_OUT_OF_HOST_MEMORY ? "host" : "device");
    return rig_fail(why, RIG_DEVICE_ERROR, "%s could not %s: Vulkan error %d", v->name, doing,
                    result);
}

// The library is never closed: some drivers leave threads and exit handlers behind.
static rig_status load_library(vk_finder **out_find, rig_why *why) {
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

static rig_status find_functions(rig_vulkan *v, vk_finder *find, rig_why *why) {
    const char *missing = NULL;
#define FIND(result, name, parameters)                                                             \
    v->vk.name = (result(*) parameters)find(v->instance, "vk" #name); /* NOLINT */                 \
    missing = v->vk.name ? missing : "vk" #name;
    VK_FUNCTIONS(FIND)
    if (v->api_version >= VK_VERSION(1, 1)) {
        VK_FUNCTIONS_OF_1_1(FIND)
    }
#undef FIND
    return missing ? rig_fail(why, RIG_DEVICE_ERROR, "the Vulkan loader lacks %s", missing)
                   : RIG_OK;
}

static rig_status create_instance(rig_vulkan *v, rig_why *why) {
    typedef vk_result create_fn(const vk_instance_info *, const void *, vk_pointer *);
    vk_finder *find;
    RIG_TRY(load_library(&find, why));
    create_fn *create = (create_fn *)find(NULL, "vkCreateInstance");
    v->api_version = VK_VERSION(1, find(NULL, "vkEnumerateInstanceVersion") != NULL);
    vk_application_info application = {
        {VK_APPLICATION_INFO, NULL}, .engine = "Outrigger", .api_version = v->api_version};
    vk_instance_info info = {{VK_INSTANCE_INFO, NULL}, .application = &application};
    vk_result result = create ? create(&info, NULL, &v->instance) : VK_INCOMPATIBLE_DRIVER;
    if (result == VK_INCOMPATIBLE_DRIVER)
        return rig_fail(why, RIG_NOT_FOUND, "no Vulkan driver is installed for any device here");
    RIG_TRY(rig_vk_check(v, result, "start", why));
    return find_functions(v, find, why);
}

// Devices are numbered in this order, so that vulkan:0 is the best.
static rig_status choose_device(rig_vulkan *v, int index, rig_why *why) {
    static const uint32_t types[] = {VK_DISCRETE_GPU, VK_INTEGRATED_GPU, VK_VIRTUAL_GPU,
                                     VK_OTHER_DEVICE, VK_CPU};
    vk_pointer devices[MOST_DEVICES];
    uint32_t count = MOST_DEVICES;
    if (v->vk.EnumeratePhysicalDevices(v->instance, &count, devices) < 0 || count == 0)
        return rig_fail(why, RIG_NOT_FOUND, "Vulkan finds no device");
    int number = 0;
    for (size_t type = 0; type < RIG_COUNT_OF(types); type++) {
        for (uint32_t i = 0; i < count; i++) {
            v->physical = devices[i];
            v->vk.GetPhysicalDeviceProperties(v->physical, &v->properties.core);
            if (v->properties.core.type == types[type] && number++ == index)
                return RIG_OK;
        }
    }
    return rig_fail(why, RIG_NOT_FOUND, "there is no %s; the last is vulkan:%d", v->name,
                    number - 1);
}

// The features that need a word to Vulkan.
static const struct {
    rig_gpu_feature feature;
    uint32_t type;
    const char *extension; // NULL if it is part of 1.1
} optional[] = {
    {RIG_GPU_SHORT_STORES, VK_16_BIT_FEATURES, NULL},
    {RIG_GPU_HALF_ARITHMETIC, VK_FLOAT16_FEATURES, "VK_KHR_shader_float16_int8"},
    {RIG_GPU_INTEGER_DOT, VK_DOT_FEATURES, "VK_KHR_shader_integer_dot_product"},
};

enum { N_OPTIONAL = RIG_COUNT_OF(optional) };

static bool has_extension(const rig_vulkan *v, const char *name) {
    uint32_t count = 0;
    v->vk.EnumerateDeviceExtensionProperties(v->physical, NULL, &count, NULL);
    vk_extension *all = calloc(count + 1, sizeof *all);
    bool is_found = false;
    if (all && v->vk.EnumerateDeviceExtensionProperties(v->physical, NULL, &count, all) >= 0)
        for (uint32_t i = 0; i < count; i++)
            is_found |= strcmp(all[i].name, name) == 0;
    free(all);
    return is_found;
}

static void read_additions_of_1_1(rig_vulkan *v, rig_gpu_limits *limits) {
    for (int i = 0; i < N_OPTIONAL; i++) {
        vk_feature feature = {.head.type = optional[i].type};
        if (!optional[i].extension || has_extension(v, optional[i].extension))
            v->vk.GetPhysicalDeviceFeatures2(v->physical,
                                             &(vk_features){.head = {VK_FEATURES_2, &feature}});
        limits->features |= feature.is_present ? optional[i].feature : 0;
    }
    vk_dot_properties dot = {.head.type = VK_DOT_PROPERTIES};
    vk_subgroup_properties subgroups = {
        .head = {VK_SUBGROUP_PROPERTIES, limits->features & RIG_GPU_INTEGER_DOT ? &dot : NULL}};
    vk_maintenance_3_properties more = {.head = {VK_MAINTENANCE_3_PROPERTIES, &subgroups}};
    v->properties.head = (vk_head){VK_PROPERTIES_2, &more};
    v->vk.GetPhysicalDeviceProperties2(v->physical, &v->properties);
    v->properties.head.next = NULL;

    v->has_budget = has_extension(v, "VK_EXT_memory_budget");
    uint32_t needed = VK_SUBGROUP_BASIC | VK_SUBGROUP_ARITHMETIC;
    if (subgroups.stages & VK_SHADER_COMPUTE && (subgroups.operations & needed) == needed &&
        subgroups.size >= RIG_SMALLEST_SUBGROUP)
        limits->features |= RIG_GPU_SUBGROUPS;
    limits->slow_features |= dot.is_packed_signed_fast ? 0 : RIG_GPU_INTEGER_DOT;
    limits->allocation_size =
        more.allocation_size < SIZE_MAX / 2 ? more.allocation_size : SIZE_MAX / 2;
}

static void read_limits(rig_vulkan *v) {
    const vk_limits *given = &v->properties.core.limits;
    uint32_t type = v->properties.core.type;
    v->vk.GetPhysicalDeviceMemoryProperties(v->physical, &v->memory);
    v->gpu.limits = (rig_gpu_limits){
        .class = type == VK_CPU                ? RIG_GPU_SOFTWARE
                 : type == VK_DISCRETE_GPU     ? RIG_GPU_DESKTOP
                 : given->shared_size <= 16384 ? RIG_GPU_SMALLEST
                                               : RIG_GPU_MOBILE,
        .features = RIG_GPU_HALF_UNPACKING,
        .slow_features = type == VK_CPU ? RIG_GPU_HALF_ARITHMETIC | RIG_GPU_INTEGER_DOT : 0,
        .shares_memory = type != VK_DISCRETE_GPU && rig_vk_has_shared_memory(v),
        .group_threads = (uint32_t)rig_min(given->n_invocations, given->group_size[0]),
        .shared_size = given->shared_size,
        .dispatch_groups = given->n_groups[0],
        .n_bindings = given->n_storage_buffers,
        .binding_size = given->storage_range,
        .binding_alignment = (uint32_t)given->storage_alignment,
        .metadata_size = given->uniform_range,
        .metadata_alignment = (uint32_t)given->uniform_alignment,
        .n_allocations = given->n_allocations,
        .allocation_size = 1 << 30,
        .loop_steps = type == VK_CPU ? 65535 : 0};
    if (v->api_version >= VK_VERSION(1, 1) && v->properties.core.api_version >= VK_VERSION(1, 1))
        read_additions_of_1_1(v, &v->gpu.limits);
}

static rig_status find_queue_family(const rig_vulkan *v, uint32_t *out_family, rig_why *why) {
    vk_queue_family families[MOST_FAMILIES];
    uint32_t count = MOST_FAMILIES;
    v->vk.GetPhysicalDeviceQueueFamilyProperties(v->physical, &count, families);
    for (*out_family = 0; *out_family < count; ++*out_family)
        if (families[*out_family].flags & VK_QUEUE_COMPUTE)
            return RIG_OK;
    return rig_fail(why, RIG_NOT_FOUND, "%.200s cannot run compute shaders",
                    v->properties.core.name);
}

// Only the features that we may use are switched on, so a validation layer checks the clamp too.
static rig_status create_device(rig_vulkan *v, uint32_t family, rig_why *why) {
    vk_queue_info queue = {{VK_QUEUE_INFO, NULL}, 0, family, 1, &(float){1}};
    const char *extensions[N_OPTIONAL];
    vk_feature features[N_OPTIONAL];
    vk_device_info info = {{VK_DEVICE_INFO, NULL},
                           .n_queue_infos = 1,
                           .queue_infos = &queue,
                           .extensions = extensions};
    for (int i = 0; i < N_OPTIONAL; i++) {
        if (!(v->gpu.limits.features & optional[i].feature))
            continue;
        features[i] = (vk_feature){{optional[i].type, info.head.next}, .is_present = true};
        info.head.next = &features[i];
        if (optional[i].extension)
            extensions[info.n_extensions++] = optional[i].extension;
    }
    vk_pointer device;
    RIG_TRY(rig_vk_check(v, v->vk.CreateDevice(v->physical, &info, NULL, &device), "open", why));
    v->device = device;
    v->vk.GetDeviceQueue(v->device, family, 0, &v->queue);
    return RIG_OK;
}

rig_status rig_vk_open(rig_vulkan *v, int index, rig_why *why) {
    uint32_t family;
    RIG_TRY(create_instance(v, why));
    RIG_TRY(choose_device(v, index, why));
    read_limits(v);
    RIG_TRY(rig_settle_limits(&v->gpu.limits, why));
    RIG_TRY(find_queue_family(v, &family, why));
    RIG_TRY(create_device(v, family, why));
    vk_command_pool_info pool = {{VK_COMMAND_POOL_INFO, NULL}, VK_RESETTABLE_COMMANDS, family};
    vk_begin_info fence = {.head.type = VK_FENCE_INFO};
    RIG_TRY(rig_vk_check(v, v->vk.CreateCommandPool(v->device, &pool, NULL, &v->command_pool),
                         "open", why));
    return rig_vk_check(v, v->vk.CreateFence(v->device, &fence, NULL, &v->fence), "open", why);
}

void rig_vk_close(rig_vulkan *v) {
    if (v->device) {
        v->vk.DestroyFence(v->device, v->fence, NULL);
        v->vk.DestroyCommandPool(v->device, v->command_pool, NULL);
        v->vk.DestroyDevice(v->device, NULL);
    }
    if (v->instance && v->vk.DestroyInstance)
        v->vk.DestroyInstance(v->instance, NULL);
}
