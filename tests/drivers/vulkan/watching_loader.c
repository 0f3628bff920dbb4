// Stands in front of the Vulkan loader; see watching.h. FAULT may also be null, for success and no
// pipeline, FAULTY_WITH may be subgroups or dot, DROP_BARRIERS does what it says, HUNG_AFTER is
// like LOST_AFTER, and SPARE_MIB is what other programs leave of each heap.
#include "drivers/gpu/watching.h"
#include "drivers/vulkan/functions.h"
#include "gpu/emit/spirv_numbers.h"

#include <dlfcn.h>

enum { OP_BIT_FIELD_U_EXTRACT = 203, OP_U_DOT = 4451 };

static vk_functions real;
static bool is_faulty; // the latest shader

#define MAY_FAIL()                                                                                 \
    if (fails_now())                                                                               \
    return VK_ERROR_OUT_OF_DEVICE_MEMORY

#define MAKES(object, note)                                                                        \
    static VkResult Create##object(VkDevice device, const Vk##object##CreateInfo *info,            \
                                   const VkAllocationCallbacks *allocator, Vk##object *out) {      \
        MAY_FAIL();                                                                                \
        seen.made++;                                                                               \
        (note);                                                                                    \
        return real.Create##object(device, info, allocator, out);                                  \
    }

MAKES(Buffer, (void)0)
MAKES(PipelineLayout, (void)0)
MAKES(DescriptorPool, (void)0)
MAKES(CommandPool, (void)0)
MAKES(Fence, (void)0)
MAKES(PipelineCache, seen.cached += (long)info->initialDataSize)
MAKES(DescriptorSetLayout, keep_largest(&seen.bindings, info->bindingCount - 1))

static struct {
    VkDeviceMemory memory;
    long size;
} allocations[4096];

// The entry for that memory, or with 0 an unused one.
static size_t entry_of(VkDeviceMemory memory) {
    size_t i = 0;
    while (i < sizeof allocations / sizeof *allocations - 1 && allocations[i].memory != memory)
        i++;
    return i;
}

static VkResult AllocateMemory(VkDevice device, const VkMemoryAllocateInfo *info,
                               const VkAllocationCallbacks *allocator, VkDeviceMemory *out) {
    MAY_FAIL();
    if (!has_room_for(info->allocationSize))
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    seen.made++;
    VkResult result = real.AllocateMemory(device, info, allocator, out);
    size_t i = entry_of(0);
    allocations[i].memory = result == VK_SUCCESS ? *out : 0;
    allocations[i].size = (long)info->allocationSize;
    return result;
}

static void FreeMemory(VkDevice device, VkDeviceMemory memory,
                       const VkAllocationCallbacks *allocator) {
    size_t i = entry_of(memory);
    seen.allocated -= memory ? allocations[i].size : 0;
    allocations[i].memory = 0;
    real.FreeMemory(device, memory, allocator);
}

static VkResult AllocateDescriptorSets(VkDevice device, const VkDescriptorSetAllocateInfo *info,
                                       VkDescriptorSet *out) {
    MAY_FAIL();
    seen.made++;
    return real.AllocateDescriptorSets(device, info, out);
}

static VkResult AllocateCommandBuffers(VkDevice device, const VkCommandBufferAllocateInfo *info,
                                       VkCommandBuffer *out) {
    MAY_FAIL();
    seen.made++;
    return real.AllocateCommandBuffers(device, info, out);
}

static void GetPhysicalDeviceMemoryProperties2(VkPhysicalDevice physical,
                                               VkPhysicalDeviceMemoryProperties2 *out) {
    real.GetPhysicalDeviceMemoryProperties2(physical, out);
    VkPhysicalDeviceMemoryBudgetPropertiesEXT *budget = out->pNext;
    for (uint32_t i = 0; i < out->memoryProperties.memoryHeapCount && getenv("SPARE_MIB"); i++)
        if (budget->heapBudget[i] > 0) // as it is once the real one has understood the question
            budget->heapBudget[i] = budget->heapUsage[i] + (number_in("SPARE_MIB", 0) << 20);
}

static void read_shader(const uint32_t *words, size_t count) {
    bool is_named = false, has_feature = !getenv("FAULTY_WITH");
    long n_capabilities = 0;
    for (const uint32_t *at = words + 5; at < words + count; at += *at >> 16) {
        uint32_t op = *at & 0xffff;
        n_capabilities += op == OP_CAPABILITY;
        is_named |= op == OP_NAME && is_set_to("FAULTY_KERNEL", (const char *)&at[2]);
        has_feature |= (op == OP_GROUP_F_ADD && is_set_to("FAULTY_WITH", "subgroups")) ||
                       (op == OP_S_DOT && is_set_to("FAULTY_WITH", "dot"));
        if (op == OP_EXECUTION_MODE)
            keep_largest(&seen.threads, at[3]);
    }
    keep_largest(&seen.capabilities, n_capabilities);
    is_faulty = is_named && has_feature;
}

// A miscompiled kernel takes signed bytes for unsigned ones, and adds floats that it should
// subtract.
static VkResult CreateShaderModule(VkDevice device, const VkShaderModuleCreateInfo *info,
                                   const VkAllocationCallbacks *allocator, VkShaderModule *out) {
    size_t count = info->codeSize / sizeof(uint32_t);
    uint32_t *words = malloc(info->codeSize);
    if (!words)
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    read_shader(memcpy(words, info->pCode, info->codeSize), count);
    for (size_t at = 5; at < count && is_faulty && is_set_to("FAULT", "miscompile");
         at += words[at] >> 16) {
        uint32_t op = words[at] & 0xffff;
        words[at] += op == OP_S_DOT   ? OP_U_DOT - OP_S_DOT
                     : op == OP_F_SUB ? OP_F_ADD - OP_F_SUB
                     : op == OP_BIT_FIELD_S_EXTRACT
                         ? OP_BIT_FIELD_U_EXTRACT - OP_BIT_FIELD_S_EXTRACT
                         : 0;
    }
    VkShaderModuleCreateInfo changed = *info;
    changed.pCode = words;
    seen.made++;
    VkResult result = real.CreateShaderModule(device, &changed, allocator, out);
    free(words);
    return result;
}

static VkResult CreateComputePipelines(VkDevice device, VkPipelineCache cache, uint32_t count,
                                       const VkComputePipelineCreateInfo *infos,
                                       const VkAllocationCallbacks *allocator, VkPipeline *out) {
    *out = 0;
    if (is_faulty && is_set_to("FAULT", "reject"))
        return VK_ERROR_UNKNOWN;
    if (is_faulty && is_set_to("FAULT", "null"))
        return VK_SUCCESS;
    seen.made++;
    return real.CreateComputePipelines(device, cache, count, infos, allocator, out);
}

static void UpdateDescriptorSets(VkDevice device, uint32_t count,
                                 const VkWriteDescriptorSet *writes, uint32_t n_copies,
                                 const VkCopyDescriptorSet *copies) {
    for (uint32_t i = 0; i < count; i++)
        seen.offsets |= (long)writes[i].pBufferInfo->offset;
    real.UpdateDescriptorSets(device, count, writes, n_copies, copies);
}

static VkResult BeginCommandBuffer(VkCommandBuffer commands, const VkCommandBufferBeginInfo *info) {
    MAY_FAIL();
    seen.begun++;
    return real.BeginCommandBuffer(commands, info);
}

static void CmdPipelineBarrier(VkCommandBuffer commands, uint32_t before, uint32_t after,
                               uint32_t flags, uint32_t count, const VkMemoryBarrier *barriers,
                               uint32_t n_buffers, const VkBufferMemoryBarrier *buffers,
                               uint32_t n_images, const VkImageMemoryBarrier *images) {
    if (!getenv("DROP_BARRIERS"))
        real.CmdPipelineBarrier(commands, before, after, flags, count, barriers, n_buffers, buffers,
                                n_images, images);
}

static VkResult QueueSubmit(VkQueue queue, uint32_t count, const VkSubmitInfo *infos,
                            VkFence fence) {
    MAY_FAIL();
    if (is_lost_on_submitting())
        return VK_ERROR_DEVICE_LOST;
    return real.QueueSubmit(queue, count, infos, fence);
}

// The work is let finish, so that nothing is left running when the process ends.
static VkResult WaitForFences(VkDevice device, uint32_t count, const VkFence *fences, VkBool32 all,
                              uint64_t timeout) {
    VkResult result = real.WaitForFences(device, count, fences, all, timeout);
    return seen.submitted > number_in("HUNG_AFTER", INT32_MAX) && timeout < UINT64_MAX ? VK_TIMEOUT
                                                                                       : result;
}

__attribute__((visibility("default"))) PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance,
                                                                                const char *name);

PFN_vkVoidFunction vkGetInstanceProcAddr(VkInstance instance, const char *name) {
    void *symbol = dlsym(dlopen(getenv("REAL_LOADER"), RTLD_NOW), "vkGetInstanceProcAddr");
    PFN_vkGetInstanceProcAddr find;
    memcpy(&find, &symbol, sizeof find);
    PFN_vkVoidFunction found = find(instance, name);
#define WATCH(function)                                                                            \
    if (strcmp(name, "vk" #function) == 0) {                                                       \
        memcpy(&real.function, &found, sizeof found);                                              \
        return (PFN_vkVoidFunction)(function);                                                     \
    }
    WATCH(CreateBuffer)
    WATCH(CreatePipelineLayout)
    WATCH(CreateDescriptorPool)
    WATCH(CreateCommandPool)
    WATCH(CreateFence)
    WATCH(CreatePipelineCache)
    WATCH(CreateDescriptorSetLayout)
    WATCH(GetPhysicalDeviceMemoryProperties2)
    WATCH(AllocateMemory)
    WATCH(FreeMemory)
    WATCH(AllocateDescriptorSets)
    WATCH(AllocateCommandBuffers)
    WATCH(CreateShaderModule)
    WATCH(CreateComputePipelines)
    WATCH(UpdateDescriptorSets)
    WATCH(BeginCommandBuffer)
    WATCH(CmdPipelineBarrier)
    WATCH(QueueSubmit)
    WATCH(WaitForFences)
    return found;
}
