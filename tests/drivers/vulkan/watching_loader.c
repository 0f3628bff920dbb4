// Stands in front of the Vulkan loader; see watching.h. FAULT may also be null, for success and no
// pipeline, FAULTY_WITH may be subgroups or dot, DROP_BARRIERS does what it says, and SPARE_MIB is
// what other programs leave of each heap.
#include "codegen/spirv_numbers.h"
#include "drivers/gpu/watching.h"
#include "drivers/vulkan/abi.h"

#include <dlfcn.h>

enum { OP_BIT_FIELD_U_EXTRACT = 203, OP_U_DOT = 4451, VK_UNKNOWN_ERROR = -13 };

static vk_functions real;
static bool is_faulty; // the latest shader

#define MAY_FAIL()                                                                                 \
    if (fails_now())                                                                               \
    return VK_OUT_OF_DEVICE_MEMORY

#define MAKES(name, info_type, note)                                                               \
    static vk_result name(vk_pointer device, const info_type *info, const void *allocator,         \
                          vk_handle *out) {                                                        \
        MAY_FAIL();                                                                                \
        seen.made++;                                                                               \
        (note);                                                                                    \
        return real.name(device, info, allocator, out);                                            \
    }

MAKES(CreateBuffer, vk_buffer_info, (void)0)
MAKES(CreatePipelineLayout, vk_pipeline_layout_info, (void)0)
MAKES(CreateDescriptorPool, vk_descriptor_pool_info, (void)0)
MAKES(CreateCommandPool, vk_command_pool_info, (void)0)
MAKES(CreateFence, vk_begin_info, (void)0)
MAKES(CreatePipelineCache, vk_bytes_info, seen.cached += (long)info->size)
MAKES(CreateDescriptorSetLayout, vk_set_layout_info,
      keep_largest(&seen.bindings, info->n_bindings - 1))

static struct {
    vk_handle memory;
    long size;
} allocations[4096];

// The entry for that memory, or with 0 an unused one.
static size_t entry_of(vk_handle memory) {
    size_t i = 0;
    while (i < sizeof allocations / sizeof *allocations - 1 && allocations[i].memory != memory)
        i++;
    return i;
}

static vk_result AllocateMemory(vk_pointer device, const vk_memory_info *info,
                                const void *allocator, vk_handle *out) {
    MAY_FAIL();
    if (!has_room_for(info->size))
        return VK_OUT_OF_DEVICE_MEMORY;
    seen.made++;
    vk_result result = real.AllocateMemory(device, info, allocator, out);
    size_t i = entry_of(0);
    allocations[i].memory = result == VK_SUCCESS ? *out : 0;
    allocations[i].size = (long)info->size;
    return result;
}

static void FreeMemory(vk_pointer device, vk_handle memory, const void *allocator) {
    size_t i = entry_of(memory);
    seen.allocated -= memory ? allocations[i].size : 0;
    allocations[i].memory = 0;
    real.FreeMemory(device, memory, allocator);
}

static vk_result AllocateDescriptorSets(vk_pointer device, const vk_set_info *info,
                                        vk_handle *out) {
    MAY_FAIL();
    seen.made++;
    return real.AllocateDescriptorSets(device, info, out);
}

static vk_result AllocateCommandBuffers(vk_pointer device, const vk_commands_info *info,
                                        vk_pointer *out) {
    MAY_FAIL();
    seen.made++;
    return real.AllocateCommandBuffers(device, info, out);
}

static void GetPhysicalDeviceMemoryProperties2(vk_pointer physical, vk_memory_properties_2 *out) {
    real.GetPhysicalDeviceMemoryProperties2(physical, out);
    vk_budget_properties *budget = out->head.next;
    for (uint32_t i = 0; i < out->core.n_heaps && getenv("SPARE_MIB"); i++)
        if (budget->allowed[i] > 0) // as it is once the real one has understood the question
            budget->allowed[i] = budget->used[i] + (number_in("SPARE_MIB", 0) << 20);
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

// A miscompiled kernel takes signed bytes for unsigned ones.
static vk_result CreateShaderModule(vk_pointer device, const vk_bytes_info *info,
                                    const void *allocator, vk_handle *out) {
    size_t count = info->size / sizeof(uint32_t);
    uint32_t *words = malloc(info->size);
    if (!words)
        return VK_OUT_OF_HOST_MEMORY;
    read_shader(memcpy(words, info->bytes, info->size), count);
    for (size_t at = 5; at < count && is_faulty && is_set_to("FAULT", "miscompile");
         at += words[at] >> 16) {
        uint32_t op = words[at] & 0xffff;
        words[at] += op == OP_S_DOT ? OP_U_DOT - OP_S_DOT
                     : op == OP_BIT_FIELD_S_EXTRACT
                         ? OP_BIT_FIELD_U_EXTRACT - OP_BIT_FIELD_S_EXTRACT
                         : 0;
    }
    vk_bytes_info changed = *info;
    changed.bytes = words;
    seen.made++;
    vk_result result = real.CreateShaderModule(device, &changed, allocator, out);
    free(words);
    return result;
}

static vk_result CreateComputePipelines(vk_pointer device, vk_handle cache, uint32_t count,
                                        const vk_pipeline_info *infos, const void *allocator,
                                        vk_handle *out) {
    *out = 0;
    if (is_faulty && is_set_to("FAULT", "reject"))
        return (vk_result)VK_UNKNOWN_ERROR;
    if (is_faulty && is_set_to("FAULT", "null"))
        return VK_SUCCESS;
    seen.made++;
    return real.CreateComputePipelines(device, cache, count, infos, allocator, out);
}

static void UpdateDescriptorSets(vk_pointer device, uint32_t count,
                                 const vk_descriptor_write *writes, uint32_t n_copies,
                                 const void *copies) {
    for (uint32_t i = 0; i < count; i++)
        seen.offsets |= (long)writes[i].buffers->offset;
    real.UpdateDescriptorSets(device, count, writes, n_copies, copies);
}

static vk_result BeginCommandBuffer(vk_pointer commands, const vk_begin_info *info) {
    MAY_FAIL();
    seen.begun++;
    return real.BeginCommandBuffer(commands, info);
}

static void CmdPipelineBarrier(vk_pointer commands, uint32_t before, uint32_t after, uint32_t flags,
                               uint32_t count, const vk_memory_barrier *barriers,
                               uint32_t n_buffers, const void *buffers, uint32_t n_images,
                               const void *images) {
    if (!getenv("DROP_BARRIERS"))
        real.CmdPipelineBarrier(commands, before, after, flags, count, barriers, n_buffers, buffers,
                                n_images, images);
}

static vk_result QueueSubmit(vk_pointer queue, uint32_t count, const vk_submit_info *infos,
                             vk_handle fence) {
    MAY_FAIL();
    if (is_lost_on_submitting())
        return VK_DEVICE_LOST;
    return real.QueueSubmit(queue, count, infos, fence);
}

__attribute__((visibility("default"))) vk_function *vkGetInstanceProcAddr(vk_pointer instance,
                                                                          const char *name);

vk_function *vkGetInstanceProcAddr(vk_pointer instance, const char *name) {
    void *symbol = dlsym(dlopen(getenv("REAL_LOADER"), RTLD_NOW), "vkGetInstanceProcAddr");
    vk_finder *find;
    memcpy(&find, &symbol, sizeof find);
    vk_function *found = find(instance, name);
#define WATCH(function)                                                                            \
    if (strcmp(name, "vk" #function) == 0) {                                                       \
        memcpy(&real.function, &found, sizeof found);                                              \
        return (vk_function *)(function);                                                          \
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
    return found;
}
