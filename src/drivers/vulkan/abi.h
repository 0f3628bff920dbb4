// The part of Vulkan's binary interface that we use, so that building needs no SDK. Every struct
// that the specification starts with sType and pNext starts here with a vk_head.
#ifndef RIG_DRIVERS_VULKAN_ABI_H
#define RIG_DRIVERS_VULKAN_ABI_H

#include <stddef.h>
#include <stdint.h>

// Instances, devices, queues and command buffers are pointers. The rest are 64 bits everywhere.
typedef struct vk_object *vk_pointer;
typedef uint64_t vk_handle;

#define VK_VERSION(major, minor) ((uint32_t)(major) << 22 | (uint32_t)(minor) << 12)

typedef enum vk_result {
    VK_SUCCESS = 0,
    VK_NOT_READY = 1,
    VK_OUT_OF_HOST_MEMORY = -1,
    VK_OUT_OF_DEVICE_MEMORY = -2,
    VK_DEVICE_LOST = -4,
    VK_INCOMPATIBLE_DRIVER = -9,
    VK_TOO_MANY_OBJECTS = -10,
} vk_result;

enum {
    VK_APPLICATION_INFO = 0,
    VK_INSTANCE_INFO = 1,
    VK_QUEUE_INFO = 2,
    VK_DEVICE_INFO = 3,
    VK_SUBMIT_INFO = 4,
    VK_MEMORY_INFO = 5,
    VK_FENCE_INFO = 8,
    VK_BUFFER_INFO = 12,
    VK_SHADER_INFO = 16,
    VK_CACHE_INFO = 17,
    VK_STAGE_INFO = 18,
    VK_PIPELINE_INFO = 29,
    VK_PIPELINE_LAYOUT_INFO = 30,
    VK_SET_LAYOUT_INFO = 32,
    VK_DESCRIPTOR_POOL_INFO = 33,
    VK_SET_INFO = 34,
    VK_DESCRIPTOR_WRITE = 35,
    VK_COMMAND_POOL_INFO = 39,
    VK_COMMANDS_INFO = 40,
    VK_BEGIN_INFO = 42,
    VK_MEMORY_BARRIER = 46,
    VK_FEATURES_2 = 1000059000,
    VK_PROPERTIES_2 = 1000059001,
    VK_MEMORY_PROPERTIES_2 = 1000059006,
    VK_FLOAT16_FEATURES = 1000082000,
    VK_16_BIT_FEATURES = 1000083000,
    VK_SUBGROUP_PROPERTIES = 1000094000,
    VK_MAINTENANCE_3_PROPERTIES = 1000168000,
    VK_BUDGET_PROPERTIES = 1000237000,
    VK_DOT_FEATURES = 1000280000,
    VK_DOT_PROPERTIES = 1000280001,
};

enum { VK_OTHER_DEVICE, VK_INTEGRATED_GPU, VK_DISCRETE_GPU, VK_VIRTUAL_GPU, VK_CPU };
enum { VK_QUEUE_COMPUTE = 2, VK_SHADER_COMPUTE = 0x20, VK_BIND_COMPUTE = 1 };
enum { VK_SUBGROUP_BASIC = 1, VK_SUBGROUP_ARITHMETIC = 4 };
enum { VK_DEVICE_LOCAL = 1, VK_HOST_VISIBLE = 2, VK_HOST_COHERENT = 4, VK_HOST_CACHED = 8 };
enum { VK_COPY_SOURCE = 1, VK_COPY_TARGET = 2, VK_UNIFORM_USE = 0x10, VK_STORAGE_USE = 0x20 };
enum { VK_UNIFORM_DESCRIPTOR = 6, VK_STORAGE_DESCRIPTOR = 7 };
enum { VK_RESETTABLE_COMMANDS = 2 };
enum { VK_COMPUTE_STAGE = 0x800, VK_TRANSFER_STAGE = 0x1000, VK_HOST_STAGE = 0x4000 };
enum {
    VK_UNIFORM_READ = 0x8,
    VK_SHADER_READ = 0x20,
    VK_SHADER_WRITE = 0x40,
    VK_TRANSFER_READ = 0x800,
    VK_TRANSFER_WRITE = 0x1000,
    VK_HOST_READ = 0x2000,
    VK_HOST_WRITE = 0x4000,
};

typedef struct vk_head {
    uint32_t type;
    void *next;
} vk_head;

// ---- Devices ----------------------------------------------------------------------------------

typedef struct vk_application_info {
    vk_head head;
    const char *name;
    uint32_t version;
    const char *engine;
    uint32_t engine_version, api_version;
} vk_application_info;

typedef struct vk_instance_info {
    vk_head head;
    uint32_t flags;
    const vk_application_info *application;
    uint32_t n_layers;
    const char *const *layers;
    uint32_t n_extensions;
    const char *const *extensions;
} vk_instance_info;

typedef struct vk_limits {
    uint32_t before_ranges[6];
    uint32_t uniform_range, storage_range, push_size, n_allocations;
    uint32_t before_buffers[9];
    uint32_t n_storage_buffers;
    uint32_t before_compute[34];
    uint32_t shared_size, n_groups[3], n_invocations, group_size[3];
    uint32_t before_alignments[18];
    uint64_t uniform_alignment, storage_alignment;
    uint32_t rest[42];
} vk_limits;

typedef struct vk_properties {
    vk_head head;
    // What Vulkan 1.0 gives.
    struct vk_core_properties {
        uint32_t api_version, driver_version, vendor, model, type;
        char name[256];
        uint8_t cache_uuid[16];
        vk_limits limits;
        uint32_t sparse[5];
    } core;
} vk_properties;

_Static_assert(sizeof(void *) < 8 || sizeof(struct vk_core_properties) == 824, "Vulkan's layout");

typedef struct vk_subgroup_properties {
    vk_head head;
    uint32_t size, stages, operations, quads_everywhere;
} vk_subgroup_properties;

typedef struct vk_maintenance_3_properties {
    vk_head head;
    uint32_t n_descriptors;
    uint64_t allocation_size;
} vk_maintenance_3_properties;

typedef struct vk_dot_properties {
    vk_head head;
    uint32_t before[4], is_packed_signed_fast, rest[25];
} vk_dot_properties;

typedef struct vk_features {
    vk_head head;
    uint32_t core[55];
} vk_features;

// Has room for any of the three structs of features, of which we want only the first of each.
typedef struct vk_feature {
    vk_head head;
    uint32_t is_present, rest[3];
} vk_feature;

typedef struct vk_extension {
    char name[256];
    uint32_t version;
} vk_extension;

typedef struct vk_queue_family {
    uint32_t flags, n_queues, timestamp_bits, granularity[3];
} vk_queue_family;

typedef struct vk_queue_info {
    vk_head head;
    uint32_t flags, family, count;
    const float *priorities;
} vk_queue_info;

typedef struct vk_device_info {
    vk_head head;
    uint32_t flags, n_queue_infos;
    const vk_queue_info *queue_infos;
    uint32_t n_layers;
    const char *const *layers;
    uint32_t n_extensions;
    const char *const *extensions;
    const void *core_features;
} vk_device_info;

// ---- Memory -----------------------------------------------------------------------------------

typedef struct vk_memory_properties {
    uint32_t n_types;
    struct {
        uint32_t flags, heap;
    } types[32];
    uint32_t n_heaps;
    struct {
        uint64_t size;
        uint32_t flags;
    } heaps[16];
} vk_memory_properties;

typedef struct vk_memory_properties_2 {
    vk_head head;
    vk_memory_properties core;
} vk_memory_properties_2;

// For each heap, what this process may have in all, and what it has.
typedef struct vk_budget_properties {
    vk_head head;
    uint64_t allowed[16], used[16];
} vk_budget_properties;

typedef struct vk_memory_info {
    vk_head head;
    uint64_t size;
    uint32_t type;
} vk_memory_info;

typedef struct vk_buffer_info {
    vk_head head;
    uint32_t flags;
    uint64_t size;
    uint32_t usage, sharing, n_families;
    const uint32_t *families;
} vk_buffer_info;

typedef struct vk_requirements {
    uint64_t size, alignment;
    uint32_t types;
} vk_requirements;

typedef struct vk_copy {
    uint64_t from, to, size;
} vk_copy;

// ---- Pipelines --------------------------------------------------------------------------------

// For a shader's code, or a cache's contents.
typedef struct vk_bytes_info {
    vk_head head;
    uint32_t flags;
    size_t size;
    const void *bytes;
} vk_bytes_info;

typedef struct vk_set_binding {
    uint32_t binding, type, count, stages;
    const vk_handle *samplers;
} vk_set_binding;

typedef struct vk_set_layout_info {
    vk_head head;
    uint32_t flags, n_bindings;
    const vk_set_binding *bindings;
} vk_set_layout_info;

typedef struct vk_push_range {
    uint32_t stages, offset, size;
} vk_push_range;

typedef struct vk_pipeline_layout_info {
    vk_head head;
    uint32_t flags, n_sets;
    const vk_handle *sets;
    uint32_t n_pushes;
    const vk_push_range *pushes;
} vk_pipeline_layout_info;

typedef struct vk_pipeline_info {
    vk_head head;
    uint32_t flags;
    struct {
        vk_head head;
        uint32_t flags, stage;
        vk_handle shader;
        const char *entry;
        const void *specialisation;
    } stage;
    vk_handle layout, base;
    int32_t base_index;
} vk_pipeline_info;

// ---- Commands ---------------------------------------------------------------------------------

typedef struct vk_pool_size {
    uint32_t type, count;
} vk_pool_size;

typedef struct vk_descriptor_pool_info {
    vk_head head;
    uint32_t flags, n_sets, n_sizes;
    const vk_pool_size *sizes;
} vk_descriptor_pool_info;

typedef struct vk_set_info {
    vk_head head;
    vk_handle pool;
    uint32_t count;
    const vk_handle *layouts;
} vk_set_info;

typedef struct vk_buffer_range {
    vk_handle buffer;
    uint64_t offset, size;
} vk_buffer_range;

typedef struct vk_descriptor_write {
    vk_head head;
    vk_handle set;
    uint32_t binding, element, count, type;
    const void *images;
    const vk_buffer_range *buffers;
    const void *views;
} vk_descriptor_write;

typedef struct vk_command_pool_info {
    vk_head head;
    uint32_t flags, family;
} vk_command_pool_info;

typedef struct vk_commands_info {
    vk_head head;
    vk_handle pool;
    uint32_t level, count;
} vk_commands_info;

// Also begins with all that a fence needs.
typedef struct vk_begin_info {
    vk_head head;
    uint32_t flags;
    const void *inheritance;
} vk_begin_info;

typedef struct vk_memory_barrier {
    vk_head head;
    uint32_t before, after;
} vk_memory_barrier;

typedef struct vk_submit_info {
    vk_head head;
    uint32_t n_waits;
    const void *waits, *wait_stages;
    uint32_t n_commands;
    const vk_pointer *commands;
    uint32_t n_signals;
    const void *signals;
} vk_submit_info;

// ---- Functions --------------------------------------------------------------------------------

typedef void vk_function(void);
typedef vk_function *vk_finder(vk_pointer instance, const char *name);

// Each is a result, a name without its "vk", and parameters. A `const void *` is an allocator, or
// something else that we leave NULL.
// clang-format off
#define VK_CREATES(info) (vk_pointer, const info *, const void *, vk_handle *)
#define VK_DESTROYS (vk_pointer, vk_handle, const void *)
#define VK_FUNCTIONS(X) \
    X(void, DestroyInstance, (vk_pointer, const void *)) \
    X(vk_result, EnumeratePhysicalDevices, (vk_pointer, uint32_t *, vk_pointer *)) \
    X(vk_result, EnumerateDeviceExtensionProperties, (vk_pointer, const char *, uint32_t *, vk_extension *)) \
    X(void, GetPhysicalDeviceProperties, (vk_pointer, struct vk_core_properties *)) \
    X(void, GetPhysicalDeviceMemoryProperties, (vk_pointer, vk_memory_properties *)) \
    X(void, GetPhysicalDeviceQueueFamilyProperties, (vk_pointer, uint32_t *, vk_queue_family *)) \
    X(vk_result, CreateDevice, (vk_pointer, const vk_device_info *, const void *, vk_pointer *)) \
    X(void, DestroyDevice, (vk_pointer, const void *)) \
    X(void, GetDeviceQueue, (vk_pointer, uint32_t, uint32_t, vk_pointer *)) \
    X(vk_result, AllocateMemory, VK_CREATES(vk_memory_info)) \
    X(void, FreeMemory, VK_DESTROYS) \
    X(vk_result, MapMemory, (vk_pointer, vk_handle, uint64_t, uint64_t, uint32_t, void **)) \
    X(vk_result, CreateBuffer, VK_CREATES(vk_buffer_info)) \
    X(void, DestroyBuffer, VK_DESTROYS) \
    X(void, GetBufferMemoryRequirements, (vk_pointer, vk_handle, vk_requirements *)) \
    X(vk_result, BindBufferMemory, (vk_pointer, vk_handle, vk_handle, uint64_t)) \
    X(vk_result, CreateShaderModule, VK_CREATES(vk_bytes_info)) \
    X(void, DestroyShaderModule, VK_DESTROYS) \
    X(vk_result, CreatePipelineCache, VK_CREATES(vk_bytes_info)) \
    X(void, DestroyPipelineCache, VK_DESTROYS) \
    X(vk_result, GetPipelineCacheData, (vk_pointer, vk_handle, size_t *, void *)) \
    X(vk_result, CreateDescriptorSetLayout, VK_CREATES(vk_set_layout_info)) \
    X(void, DestroyDescriptorSetLayout, VK_DESTROYS) \
    X(vk_result, CreatePipelineLayout, VK_CREATES(vk_pipeline_layout_info)) \
    X(void, DestroyPipelineLayout, VK_DESTROYS) \
    X(vk_result, CreateComputePipelines, (vk_pointer, vk_handle, uint32_t, const vk_pipeline_info *, const void *, vk_handle *)) \
    X(void, DestroyPipeline, VK_DESTROYS) \
    X(vk_result, CreateDescriptorPool, VK_CREATES(vk_descriptor_pool_info)) \
    X(void, DestroyDescriptorPool, VK_DESTROYS) \
    X(vk_result, AllocateDescriptorSets, (vk_pointer, const vk_set_info *, vk_handle *)) \
    X(void, UpdateDescriptorSets, (vk_pointer, uint32_t, const vk_descriptor_write *, uint32_t, const void *)) \
    X(vk_result, CreateCommandPool, VK_CREATES(vk_command_pool_info)) \
    X(void, DestroyCommandPool, VK_DESTROYS) \
    X(vk_result, AllocateCommandBuffers, (vk_pointer, const vk_commands_info *, vk_pointer *)) \
    X(void, FreeCommandBuffers, (vk_pointer, vk_handle, uint32_t, const vk_pointer *)) \
    X(vk_result, BeginCommandBuffer, (vk_pointer, const vk_begin_info *)) \
    X(vk_result, EndCommandBuffer, (vk_pointer)) \
    X(void, CmdBindPipeline, (vk_pointer, uint32_t, vk_handle)) \
    X(void, CmdBindDescriptorSets, (vk_pointer, uint32_t, vk_handle, uint32_t, uint32_t, const vk_handle *, uint32_t, const void *)) \
    X(void, CmdPushConstants, (vk_pointer, vk_handle, uint32_t, uint32_t, uint32_t, const uint32_t *)) \
    X(void, CmdDispatch, (vk_pointer, uint32_t, uint32_t, uint32_t)) \
    X(void, CmdCopyBuffer, (vk_pointer, vk_handle, vk_handle, uint32_t, const vk_copy *)) \
    X(void, CmdPipelineBarrier, (vk_pointer, uint32_t, uint32_t, uint32_t, uint32_t, const vk_memory_barrier *, uint32_t, const void *, uint32_t, const void *)) \
    X(vk_result, CreateFence, VK_CREATES(vk_begin_info)) \
    X(void, DestroyFence, VK_DESTROYS) \
    X(vk_result, ResetFences, (vk_pointer, uint32_t, const vk_handle *)) \
    X(vk_result, GetFenceStatus, (vk_pointer, vk_handle)) \
    X(vk_result, WaitForFences, (vk_pointer, uint32_t, const vk_handle *, uint32_t, uint64_t)) \
    X(vk_result, QueueSubmit, (vk_pointer, uint32_t, const vk_submit_info *, vk_handle))
#define VK_FUNCTIONS_OF_1_1(X) \
    X(void, GetPhysicalDeviceProperties2, (vk_pointer, vk_properties *)) \
    X(void, GetPhysicalDeviceMemoryProperties2, (vk_pointer, vk_memory_properties_2 *)) \
    X(void, GetPhysicalDeviceFeatures2, (vk_pointer, vk_features *))
// clang-format on

typedef struct vk_functions {
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define VK_MEMBER(result, name, parameters) result(*name) parameters;
    VK_FUNCTIONS(VK_MEMBER)
    VK_FUNCTIONS_OF_1_1(VK_MEMBER)
#undef VK_MEMBER
} vk_functions;

#endif
