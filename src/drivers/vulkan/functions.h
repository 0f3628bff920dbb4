// The Vulkan functions that the driver looks up at run time, so that it links no loader.
#ifndef RIG_DRIVERS_VULKAN_FUNCTIONS_H
#define RIG_DRIVERS_VULKAN_FUNCTIONS_H

#define VK_NO_PROTOTYPES
#include <vulkan/vulkan_core.h>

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
    X(DestroyFence) X(ResetFences) X(GetFenceStatus) X(WaitForFences) X(QueueSubmit)
#define VK_FUNCTIONS_OF_1_1(X) \
    X(GetPhysicalDeviceProperties2) X(GetPhysicalDeviceMemoryProperties2) \
    X(GetPhysicalDeviceFeatures2)
// clang-format on

typedef struct vk_functions {
#define VK_MEMBER(name) PFN_vk##name name;
    VK_FUNCTIONS(VK_MEMBER)
    VK_FUNCTIONS_OF_1_1(VK_MEMBER)
#undef VK_MEMBER
} vk_functions;

// Debian 11's headers predate this extension, though a board's driver there may have it.
#ifndef VK_KHR_shader_integer_dot_product
#define VK_KHR_SHADER_INTEGER_DOT_PRODUCT_EXTENSION_NAME "VK_KHR_shader_integer_dot_product"
#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_FEATURES_KHR 1000280000
#define VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_SHADER_INTEGER_DOT_PRODUCT_PROPERTIES_KHR 1000280001
typedef struct {
    VkStructureType sType;
    void *pNext;
    VkBool32 shaderIntegerDotProduct;
} VkPhysicalDeviceShaderIntegerDotProductFeaturesKHR;
typedef struct {
    VkStructureType sType;
    void *pNext;
    VkBool32 before[4], integerDotProduct4x8BitPackedSignedAccelerated, after[25];
} VkPhysicalDeviceShaderIntegerDotProductPropertiesKHR;
#endif

#endif
