// The vulkan driver: memory, pipelines and command buffers under src/gpu.
#ifndef RIG_DRIVERS_VULKAN_VULKAN_H
#define RIG_DRIVERS_VULKAN_VULKAN_H

#include "drivers/vulkan/functions.h"
#include "gpu/runtime/cache_file.h"
#include "gpu/runtime/gpu.h"
#include "util/ranges.h"

// One allocation, which blocks share.
typedef struct rig_vk_chunk {
    struct rig_vk_chunk *next;
    VkDeviceMemory memory;
    uint32_t type;
    size_t size;
    char *mapped; // NULL if the host does not use it in place
    rig_ranges free;
    int n_blocks;
} rig_vk_chunk;

typedef struct rig_vk_block {
    rig_gpu_block common;
    VkBuffer buffer;
    rig_vk_chunk *chunk;
    rig_range range;
} rig_vk_block;

#define RIG_VK_MOST_COPIES 32

typedef struct rig_vk_copy {
    uint64_t serial; // of the block
    VkBuffer buffer;
    uint64_t offset, staged_at, size;
} rig_vk_copy;

// A command buffer of copies one way, and the copies that it was last recorded with.
typedef struct rig_vk_transfers {
    VkCommandBuffer commands;
    rig_vk_copy copies[RIG_VK_MOST_COPIES];
    int count;
} rig_vk_transfers;

typedef struct rig_vk_layouts {
    VkDescriptorSetLayout set;
    VkPipelineLayout pipeline;
} rig_vk_layouts;

typedef struct rig_vk_pipeline {
    VkPipeline handle;
    const rig_vk_layouts *layouts;
} rig_vk_pipeline;

typedef struct rig_vulkan {
    rig_gpu gpu; // first, so that a pointer to it is one to the whole

    vk_functions vk;
    uint32_t api_version;
    VkInstance instance;
    VkPhysicalDevice physical;
    VkDevice device;
    VkQueue queue;
    VkPhysicalDeviceProperties properties;
    VkCommandPool command_pool;
    VkFence fence;
    bool is_lost, is_hung;
    bool chooses_subgroup_size; // for kernels that use matrices
    bool has_statistics;

    bool has_budget; // it can say how much memory other programs leave
    VkPhysicalDeviceMemoryProperties memory;
    rig_vk_chunk *chunks;
    uint32_t n_chunks;
    _Atomic size_t allocated;

    // Uploads wait in `staging` for the next submission. Downloads come through it too.
    rig_vk_block *staging;
    rig_vk_copy waiting[RIG_VK_MOST_COPIES];
    int n_waiting;
    rig_vk_transfers uploads, downloads[4];
    uint32_t n_downloads_recorded;
    // A run's result is fetched with the run, if it was asked for after the one before.
    rig_vk_copy *wish;   // where the latest run notes that, until it has been asked for something
    rig_vk_copy fetched; // what staging holds; its size is 0 if that may be out of date

    rig_vk_layouts layouts[RIG_MAX_BINDINGS + 1]; // by the number of bindings
    VkPipelineCache cache;
    char cache_path[PATH_MAX];
    size_t saved_size;
    double next_save;
} rig_vulkan;

// RIG_OK for VK_SUCCESS. `doing` completes "could not".
rig_status rig_vk_check(rig_vulkan *v, VkResult result, const char *doing, rig_why *why);

// device.c
rig_status rig_vk_open(rig_gpu *gpu, int index, rig_device_info *info, rig_why *why);
void rig_vk_close(rig_gpu *gpu);

// features.c. The first is for Vulkan 1.1 and later.
void rig_vk_read_features(rig_vulkan *v, rig_gpu_limits *limits);
rig_status rig_vk_create_device(rig_vulkan *v, uint32_t family, rig_why *why);

// memory.c
rig_status rig_vk_alloc(rig_gpu *gpu, size_t size, rig_block_use use, rig_gpu_block **out_block,
                        rig_why *why);
void rig_vk_free(rig_gpu *gpu, rig_gpu_block *freed);
void rig_vk_memory(void *device, size_t *out_free, size_t *out_total);
bool rig_vk_has_shared_memory(const rig_vulkan *v);
bool rig_vk_has_cached_memory(const rig_vulkan *v);
void rig_vk_free_chunks(rig_vulkan *v);

// transfers.c
rig_status rig_vk_upload(void *device, rig_address to, const void *from, size_t size, rig_why *why);
rig_status rig_vk_download(void *device, void *to, rig_address from, size_t size, rig_why *why);
// Queues the waiting uploads and then `commands`, and does not wait.
rig_status rig_vk_queue(rig_vulkan *v, VkCommandBuffer commands, rig_why *why);
// The same, but it waits for all that is queued. `commands` may be NULL. So may `wish`, which
// starts zeroed, and remembers for these commands what is downloaded after them.
rig_status rig_vk_finish(rig_vulkan *v, VkCommandBuffer commands, rig_vk_copy *wish,
                         double most_seconds, rig_why *why);
void rig_vk_drop_transfers(rig_vulkan *v, const rig_vk_block *block);

// pipelines.c
rig_status rig_vk_open_cache(rig_vulkan *v, rig_why *why);
rig_status rig_vk_compile(rig_gpu *gpu, rig_kernel *kernel, void **out_pipeline, rig_why *why);
void rig_vk_free_pipeline(rig_gpu *gpu, void *pipeline);
bool rig_vk_spills(rig_gpu *gpu, void *pipeline);
void rig_vk_save_pipelines(rig_gpu *gpu);
void rig_vk_close_cache(rig_vulkan *v);

// commands.c
rig_status rig_vk_record(rig_gpu *gpu, const rig_dispatch *dispatches, int count,
                         void **out_recording, rig_why *why);
rig_status rig_vk_replay(rig_gpu *gpu, const rig_submission *submissions, int count,
                         double most_seconds, rig_why *why);
void rig_vk_free_recording(rig_gpu *gpu, void *freed);
// Allocates *commands if it is NULL. Whatever is recorded between these two comes before all later
// work, on the device or the host.
rig_status rig_vk_begin(rig_vulkan *v, VkCommandBuffer *commands, rig_why *why);
rig_status rig_vk_end(rig_vulkan *v, VkCommandBuffer commands, rig_why *why);

#endif
