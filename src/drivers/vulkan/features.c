// What a device offers beyond Vulkan 1.0, and how it is switched on.
#include "drivers/vulkan/vulkan.h"
#include "util/util.h"

#include <stdlib.h>
#include <string.h>

enum {
    DOTS = RIG_GPU_INTEGER_DOT | RIG_GPU_MIXED_DOT,
    FLOAT_CONTROLS = RIG_GPU_INFINITIES | RIG_GPU_HALF_SUBNORMALS,
    STATISTICS = 1 << RIG_GPU_FEATURE_COUNT, // of compiled kernels, which is no feature of theirs
};

// Each of these structures starts with the flags that we need, `n_flags` of them.
static const struct extension {
    uint32_t features;
    const char *name; // NULL if it is part of Vulkan 1.1
    uint32_t structure, n_flags;
} extensions[] = {
    {RIG_GPU_SHORT_STORES, NULL, VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_16BIT_STORAGE_FEATURES, 1},
    {RIG_GPU_HALF_ARITHMETIC, "VK_KHR_shader_float16_int8",
     VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_FLOAT16_INT8_FEATURES_KHR, 1},
    {DOTS, "VK_KHR_shader_integer_dot_product",
     VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR, 1},
    {RIG_GPU_MATRICES, "VK_KHR_cooperative_matrix",
     VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR, 1},
    {RIG_GPU_MATRICES, "VK_KHR_vulkan_memory_model",
     VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_VULKAN_MEMORY_MODEL_FEATURES_KHR, 2},
    {RIG_GPU_MATRICES, "VK_EXT_subgroup_size_control",
     VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_FEATURES_EXT, 2},
    {FLOAT_CONTROLS, "VK_KHR_shader_float_controls", 0, 0},
    {STATISTICS, "VK_KHR_pipeline_executable_properties",
     VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PIPELINE_EXECUTABLE_PROPERTIES_FEATURES_KHR, 1},
};

enum { N_EXTENSIONS = RIG_COUNT_OF(extensions) };

typedef struct flags {
    uint32_t structure;
    void *next;
    VkBool32 values[4];
} flags;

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

static bool is_offered(const rig_vulkan *v, const struct extension *each) {
    if (each->name && !has_extension(v, each->name))
        return false;
    flags found = {.structure = each->structure};
    VkPhysicalDeviceFeatures2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FEATURES_2,
                                     .pNext = each->n_flags ? &found : NULL};
    v->vk.GetPhysicalDeviceFeatures2(v->physical, &all);
    return each->n_flags == 0 || (found.values[0] && found.values[each->n_flags - 1]);
}

static void read_properties(const rig_vulkan *v, void *structure) {
    VkPhysicalDeviceProperties2 all = {.sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_PROPERTIES_2,
                                       .pNext = structure};
    v->vk.GetPhysicalDeviceProperties2(v->physical, &all);
}

static void read_dots(const rig_vulkan *v, rig_gpu_limits *limits) {
    VkPhysicalDeviceShaderIntegerDotProductPropertiesKHR dot = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES_KHR};
    read_properties(v, &dot);
    if (!dot.integerDotProduct4x8BitPackedSignedAccelerated)
        limits->slow_features |= RIG_GPU_INTEGER_DOT;
    if (!dot.integerDotProduct4x8BitPackedMixedSignednessAccelerated)
        limits->slow_features |= RIG_GPU_MIXED_DOT;
}

// Keeping F32's subnormals too may be slow, so F16's are declared only where they can be alone.
static void read_float_controls(const rig_vulkan *v, rig_gpu_limits *limits) {
    VkPhysicalDeviceFloatControlsPropertiesKHR floats = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_FLOAT_CONTROLS_PROPERTIES_KHR};
    read_properties(v, &floats);
    if (!floats.shaderSignedZeroInfNanPreserveFloat32)
        limits->features &= ~RIG_GPU_INFINITIES;
    if (!floats.shaderDenormPreserveFloat16 ||
        floats.denormBehaviorIndependence == VK_SHADER_FLOAT_CONTROLS_INDEPENDENCE_NONE_KHR)
        limits->features &= ~RIG_GPU_HALF_SUBNORMALS;
}

// The side of the larger square matrix that we have tiles for, or 0.
static uint32_t matrix_side_of(const rig_vulkan *v) {
    VkCooperativeMatrixPropertiesKHR all[128];
    uint32_t count = RIG_COUNT_OF(all), side = 0;
    for (uint32_t i = 0; i < count; i++)
        all[i] = (VkCooperativeMatrixPropertiesKHR){
            .sType = VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR};
    if (!v->vk.GetPhysicalDeviceCooperativeMatrixPropertiesKHR ||
        v->vk.GetPhysicalDeviceCooperativeMatrixPropertiesKHR(v->physical, &count, all) < 0)
        return 0;
    for (const VkCooperativeMatrixPropertiesKHR *m = all; m < all + count; m++)
        if (m->AType == VK_COMPONENT_TYPE_FLOAT16_KHR && m->BType == m->AType &&
            m->CType == VK_COMPONENT_TYPE_FLOAT32_KHR && m->ResultType == m->CType &&
            m->scope == VK_SCOPE_SUBGROUP_KHR && m->NSize == m->MSize && m->KSize == m->MSize &&
            (m->MSize == 8 || m->MSize == 16))
            side = (uint32_t)rig_max(side, m->MSize);
    return side;
}

// The tiles need to know the size of a subgroup, and Radeons multiply matrices best in 32s.
static void read_matrices(rig_vulkan *v, uint32_t usual_size, rig_gpu_limits *limits) {
    VkPhysicalDeviceSubgroupSizeControlPropertiesEXT sizes = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_SIZE_CONTROL_PROPERTIES_EXT};
    read_properties(v, &sizes);
    bool can_choose = sizes.requiredSubgroupSizeStages & VK_SHADER_STAGE_COMPUTE_BIT &&
                      sizes.minSubgroupSize <= 32 && sizes.maxSubgroupSize >= 32;
    limits->matrix_side = matrix_side_of(v);
    limits->matrix_threads = can_choose ? 32 : usual_size;
    v->chooses_subgroup_size = limits->matrix_threads != usual_size;
    bool is_known = limits->matrix_threads == limits->matrix_side ||
                    (limits->matrix_threads == 32 && limits->matrix_side == 16);
    if (!is_known)
        limits->features &= ~RIG_GPU_MATRICES;
}

void rig_vk_read_features(rig_vulkan *v, rig_gpu_limits *limits) {
    uint32_t offered = 0, lacking = 0;
    for (int i = 0; i < N_EXTENSIONS; i++)
        *(is_offered(v, &extensions[i]) ? &offered : &lacking) |= extensions[i].features;
    limits->features |= offered & ~lacking & ~STATISTICS;
    v->has_statistics = offered & STATISTICS && v->vk.GetPipelineExecutableStatisticsKHR;
    v->has_budget = has_extension(v, VK_EXT_MEMORY_BUDGET_EXTENSION_NAME);

    VkPhysicalDeviceSubgroupProperties subgroups = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SUBGROUP_PROPERTIES};
    VkPhysicalDeviceMaintenance3Properties more = {
        .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MAINTENANCE_3_PROPERTIES, .pNext = &subgroups};
    read_properties(v, &more);
    uint32_t needed = VK_SUBGROUP_FEATURE_BASIC_BIT | VK_SUBGROUP_FEATURE_ARITHMETIC_BIT;
    if (subgroups.supportedStages & VK_SHADER_STAGE_COMPUTE_BIT &&
        (subgroups.supportedOperations & needed) == needed &&
        subgroups.subgroupSize >= RIG_SMALLEST_SUBGROUP)
        limits->features |= RIG_GPU_SUBGROUPS;
    limits->allocation_size =
        more.maxMemoryAllocationSize < SIZE_MAX / 2 ? more.maxMemoryAllocationSize : SIZE_MAX / 2;
    if (limits->features & DOTS)
        read_dots(v, limits);
    if (limits->features & FLOAT_CONTROLS)
        read_float_controls(v, limits);
    if (limits->features & RIG_GPU_MATRICES)
        read_matrices(v, subgroups.subgroupSize, limits);
}

// Only the features that we may use are switched on, so a validation layer checks the clamp too.
rig_status rig_vk_create_device(rig_vulkan *v, uint32_t family, rig_why *why) {
    VkDeviceQueueCreateInfo queue = {.sType = VK_STRUCTURE_TYPE_DEVICE_QUEUE_CREATE_INFO,
                                     .queueFamilyIndex = family,
                                     .queueCount = 1,
                                     .pQueuePriorities = &(float){1}};
    const char *names[N_EXTENSIONS];
    flags chain[N_EXTENSIONS], *first = NULL;
    VkDeviceCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DEVICE_CREATE_INFO,
                               .queueCreateInfoCount = 1,
                               .pQueueCreateInfos = &queue,
                               .ppEnabledExtensionNames = names};
    uint32_t wanted = v->gpu.limits.features | (v->has_statistics ? STATISTICS : 0);
    for (int i = 0; i < N_EXTENSIONS; i++) {
        const struct extension *each = &extensions[i];
        if (wanted & each->features && each->name)
            names[info.enabledExtensionCount++] = each->name;
        if (wanted & each->features && each->n_flags) {
            chain[i] = (flags){each->structure, first, {true, each->n_flags > 1}};
            info.pNext = first = &chain[i];
        }
    }
    VkDevice device;
    RIG_TRY(rig_vk_check(v, v->vk.CreateDevice(v->physical, &info, NULL, &device), "open", why));
    v->device = device;
    v->vk.GetDeviceQueue(v->device, family, 0, &v->queue);
    return RIG_OK;
}
