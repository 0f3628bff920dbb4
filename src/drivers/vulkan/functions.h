// The Vulkan functions that the driver looks up at run time, so that it links no loader.
#ifndef RIG_DRIVERS_VULKAN_FUNCTIONS_H
#define RIG_DRIVERS_VULKAN_FUNCTIONS_H

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

// Debian 11's headers predate these extensions, though a board's driver there may have them.
#ifndef VK_KHR_shader_integer_dot_product
#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR 1000280000
#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES_KHR 1000280001
typedef struct {
    VkStructureType sType;
    void *pNext;
    VkBool32 before[4], integerDotProduct4x8BitPackedSignedAccelerated,
        integerDotProduct4x8BitPackedMixedSignednessAccelerated, after[24];
} VkPhysicalDeviceShaderIntegerDotProductPropertiesKHR;
#endif

#ifndef VK_KHR_cooperative_matrix
#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_COOPERATIVE_MATRIX_FEATURES_KHR 1000506000
#define VK_STRUCTURE_TYPE_COOPERATIVE_MATRIX_PROPERTIES_KHR 1000506001
enum { VK_COMPONENT_TYPE_FLOAT16_KHR, VK_COMPONENT_TYPE_FLOAT32_KHR, VK_SCOPE_SUBGROUP_KHR = 3 };
// NOLINTNEXTLINE(clang-analyzer-optin.performance.Padding): Vulkan fixes the layout
typedef struct {
    VkStructureType sType;
    void *pNext;
    uint32_t MSize, NSize, KSize, AType, BType, CType, ResultType, saturatingAccumulation, scope;
} VkCooperativeMatrixPropertiesKHR;
typedef VkResult(VKAPI_PTR *PFN_vkGetPhysicalDeviceCooperativeMatrixPropertiesKHR)(
    VkPhysicalDevice physical, uint32_t *count, VkCooperativeMatrixPropertiesKHR *out);
#endif

// clang-format off
#define VK_FUNCTIONS(X) \
    X(DestroyInstance) X(EnumeratePhysicalDevices) X(EnumerateDeviceExtensionProperties) \
    X(GetPhysicalDeviceProperties) X(GetPhysicalDeviceMemoryProperties) \
    X(GetPhysicalDeviceQueueFamilyProperties) X(CreateDevice) X(DestroyDevice) X(GetDeviceQueue) \
    X(AllocateMemory) X(FreeMemory) X(MapMemory) X(CreateBuffer) X(DestroyBuffer) \
    X(GetBufferMemoryRequirements) X(BindBufferMemory) X(CreateShaderModule) \
    X(DestroyShaderModule) X(CreatePipelineCache) X(DestroyPipelineCache) X(GetPipelineCacheData) \
    X(CreateDescriptorSetLayout) X(DestroyDescriptorSetLayout) X(CreatePipelineLayout) \
    X(DestroyPipelineLayout) X(CreateComputePipelines) X(DestroyPipeline) X(CreateDescriptorPool) \
    X(DestroyDescriptorPool) X(AllocateDescriptorSets) X(UpdateDescriptorSets) \
    X(CreateCommandPool) X(DestroyCommandPool) X(AllocateCommandBuffers) X(FreeCommandBuffers) \
    X(BeginCommandBuffer) X(EndCommandBuffer) X(CmdBindPipeline) X(CmdBindDescriptorSets) \
    X(CmdPushConstants) X(CmdDispatch) X(CmdCopyBuffer) X(CmdPipelineBarrier) X(CreateFence) \
    X(DestroyFence) X(ResetFences) X(GetFenceStatus) X(WaitForFences) X(QueueSubmit) \
    X(QueueWaitIdle)
#define VK_FUNCTIONS_OF_1_1(X) \
    X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceMemoryProperties2) \
    X(GetPhysicalDeviceFeatures2)
#define VK_FUNCTIONS_OF_EXTENSIONS(X) /* which may be NULL */ \
    X(GetPhysicalDeviceCooperativeMatrixPropertiesKHR) X(GetPipelineExecutableStatisticsKHR)
// clang-format on

typedef struct vk_functions {
#define VK_MEMBER(name) PFN_vk##name name;
    VK_FUNCTIONS(VK_MEMBER)
    VK_FUNCTIONS_OF_1_1(VK_MEMBER)
    VK_FUNCTIONS_OF_EXTENSIONS(VK_MEMBER)
#undef VK_MEMBER
} vk_functions;

#endif
