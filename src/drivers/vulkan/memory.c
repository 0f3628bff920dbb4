// Blocks are buffers inside a few large allocations, since a device may allow only 4096 of those.
#include "drivers/vulkan/vulkan.h"
#include "os/host_memory.h"
#include "util/util.h"

#include <stdlib.h>

// Chunks double from the first size to the second, so that a small model takes little.
enum { SMALLEST_CHUNK = 1 << 20, USUAL_CHUNK = 64 << 20 };
enum { MAPPABLE = VK_MEMORY_PROPERTY_HOST_VISIBLE_BIT | VK_MEMORY_PROPERTY_HOST_COHERENT_BIT };

// Vulkan lists the types that have the fewest flags first. Gives -1 if none has these.
static int find_type(const rig_vulkan *v, uint32_t allowed, uint32_t flags) {
    for (uint32_t i = 0; i < v->memory.memoryTypeCount; i++)
        if (allowed >> i & 1 && (v->memory.memoryTypes[i].propertyFlags & flags) == flags)
            return (int)i;
    return -1;
}

bool rig_vk_has_shared_memory(const rig_vulkan *v) {
    return find_type(v, ~0U, VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT | MAPPABLE) >= 0;
}

bool rig_vk_has_cached_memory(const rig_vulkan *v) {
    return find_type(v, ~0U, VK_MEMORY_PROPERTY_HOST_CACHED_BIT | MAPPABLE) >= 0;
}

static bool is_mapped(const rig_vulkan *v, rig_block_use use) {
    return v->gpu.limits.shares_memory || use == RIG_FOR_READING;
}

// The host reads uncached memory slowly, but some devices have no other.
static int choose_type(const rig_vulkan *v, uint32_t allowed, rig_block_use use) {
    uint32_t needed = is_mapped(v, use) ? MAPPABLE : 0;
    uint32_t local = use == RIG_FOR_READING ? 0 : VK_MEMORY_PROPERTY_DEVICE_LOCAL_BIT;
    const uint32_t wishes[] = {local | (needed ? VK_MEMORY_PROPERTY_HOST_CACHED_BIT : 0), local, 0};
    int type = -1;
    for (size_t i = 0; i < RIG_COUNT_OF(wishes) && type < 0; i++)
        type = find_type(v, allowed, needed | wishes[i]);
    return type;
}

// The heap's free bytes, from which hosts decide how much of a model the device gets.
static size_t room_in(const rig_vulkan *v, uint32_t heap) {
    uint64_t allowed = v->memory.memoryHeaps[heap].size, used = v->allocated;
    if (v->has_budget) {
        VkPhysicalDeviceMemoryBudgetPropertiesEXT budget = {
            .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_BUDGET_PROPERTIES_EXT};
        VkPhysicalDeviceMemoryProperties2 all = {
            .sType = VK_STRUCTURE_TYPE_PHYSICAL_DEVICE_MEMORY_PROPERTIES_2, .pNext = &budget};
        v->vk.GetPhysicalDeviceMemoryProperties2(v->physical, &all);
        allowed = budget.heapBudget[heap];
        used = budget.heapUsage[heap];
    }
    return allowed > used ? allowed - used : 0;
}

void rig_vk_memory(void *device, size_t *out_free, size_t *out_total) {
    const rig_vulkan *v = device;
    int type = choose_type(v, ~0U, RIG_FOR_DATA);
    size_t host_free, host_total;
    *out_total = type < 0 ? 0 : v->memory.memoryHeaps[v->memory.memoryTypes[type].heapIndex].size;
    *out_free = type < 0 ? 0 : room_in(v, v->memory.memoryTypes[type].heapIndex);
    rig_host_memory(&host_free, &host_total);
    if (v->properties.deviceType != VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU && *out_free > host_free)
        *out_free = host_free;
}

static void free_chunk(rig_vulkan *v, rig_vk_chunk *chunk) {
    rig_vk_chunk **link = &v->chunks;
    while (*link != chunk)
        link = &(*link)->next;
    *link = chunk->next;
    v->vk.FreeMemory(v->device, chunk->memory, NULL);
    v->allocated -= chunk->size;
    v->n_chunks--;
    rig_ranges_free(&chunk->free);
    free(chunk);
}

void rig_vk_free_chunks(rig_vulkan *v) {
    while (v->chunks)
        free_chunk(v, v->chunks);
}

static VkResult add_chunk(rig_vulkan *v, size_t size, uint32_t type, bool maps) {
    if (v->n_chunks >= v->gpu.limits.n_allocations)
        return VK_ERROR_TOO_MANY_OBJECTS;
    rig_vk_chunk *chunk = calloc(1, sizeof *chunk);
    if (!chunk)
        return VK_ERROR_OUT_OF_HOST_MEMORY;
    *chunk = (rig_vk_chunk){.next = v->chunks, .type = type, .size = size};
    v->chunks = chunk;
    v->allocated += size;
    v->n_chunks++;
    VkDeviceMemory memory;
    VkMemoryAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_MEMORY_ALLOCATE_INFO,
                                 .allocationSize = size,
                                 .memoryTypeIndex = type};
    VkResult result = v->vk.AllocateMemory(v->device, &info, NULL, &memory);
    chunk->memory = result == VK_SUCCESS ? memory : VK_NULL_HANDLE;
    if (result == VK_SUCCESS && maps)
        result = v->vk.MapMemory(v->device, memory, 0, size, 0, (void **)&chunk->mapped);
    if (result == VK_SUCCESS && !rig_ranges_add(&chunk->free, (rig_range){0, size}))
        result = VK_ERROR_OUT_OF_HOST_MEMORY;
    if (result != VK_SUCCESS)
        free_chunk(v, chunk);
    v->gpu.services->count("allocations", result == VK_SUCCESS);
    return result;
}

static bool take_room(rig_vk_chunk *chunk, const VkMemoryRequirements *needs, rig_vk_block *block) {
    if (!rig_ranges_take(&chunk->free, needs->size, needs->alignment, &block->range))
        return false;
    block->chunk = chunk;
    chunk->n_blocks++;
    return true;
}

static VkResult find_room(rig_vulkan *v, rig_vk_block *block, rig_block_use use) {
    VkMemoryRequirements needs;
    v->vk.GetBufferMemoryRequirements(v->device, block->buffer, &needs);
    int type = choose_type(v, needs.memoryTypeBits, use);
    bool maps = is_mapped(v, use);
    if (type < 0 || needs.size > v->gpu.limits.allocation_size)
        return VK_ERROR_OUT_OF_DEVICE_MEMORY;
    for (rig_vk_chunk *chunk = v->chunks; chunk; chunk = chunk->next)
        if (chunk->type == (uint32_t)type && maps == (chunk->mapped != NULL) &&
            take_room(chunk, &needs, block))
            return VK_SUCCESS;

    size_t usual = rig_min(rig_max((int64_t)v->allocated, SMALLEST_CHUNK), USUAL_CHUNK);
    // The newest chunk may stay nearly empty, and hosts are told to leave only this much for it.
    size_t room = room_in(v, v->memory.memoryTypes[type].heapIndex);
    usual = rig_min((int64_t)usual, (int64_t)(room / 64 + (8 << 20)));
    bool is_shared = needs.size < usual / 2 && use != RIG_FOR_READING;
    VkResult result = add_chunk(v, is_shared ? usual : needs.size, type, maps);
    if (result != VK_SUCCESS && is_shared)
        result = add_chunk(v, needs.size, type, maps);
    if (result != VK_SUCCESS)
        return result;
    if (take_room(v->chunks, &needs, block))
        return VK_SUCCESS;
    free_chunk(v, v->chunks);
    return VK_ERROR_OUT_OF_HOST_MEMORY;
}

static VkResult make_buffer(rig_vulkan *v, rig_vk_block *block, size_t size, rig_block_use use) {
    VkBufferCreateInfo info = {
        .sType = VK_STRUCTURE_TYPE_BUFFER_CREATE_INFO,
        .size = size,
        .usage = VK_BUFFER_USAGE_TRANSFER_SRC_BIT | VK_BUFFER_USAGE_TRANSFER_DST_BIT |
                 VK_BUFFER_USAGE_STORAGE_BUFFER_BIT |
                 (use == RIG_FOR_METADATA ? VK_BUFFER_USAGE_UNIFORM_BUFFER_BIT : 0)};
    VkBuffer buffer;
    VkResult result = v->vk.CreateBuffer(v->device, &info, NULL, &buffer);
    if (result != VK_SUCCESS)
        return result;
    block->buffer = buffer;
    result = find_room(v, block, use);
    if (result != VK_SUCCESS)
        return result;
    return v->vk.BindBufferMemory(v->device, buffer, block->chunk->memory, block->range.start);
}

rig_status rig_vk_alloc(rig_gpu *gpu, size_t size, rig_block_use use, rig_gpu_block **out_block,
                        rig_why *why) {
    rig_vulkan *v = (rig_vulkan *)gpu;
    rig_vk_block *block = calloc(1, sizeof *block);
    VkResult result = block ? make_buffer(v, block, size, use) : VK_ERROR_OUT_OF_HOST_MEMORY;
    if (result == VK_SUCCESS) {
        *out_block = &block->common;
        return RIG_OK;
    }
    if (block)
        rig_vk_free(gpu, &block->common);
    char doing[96];
    snprintf(doing, sizeof doing, "allocate %.1f MiB, with %.1f in use", rig_mebibytes(size),
             rig_mebibytes(v->allocated));
    return rig_vk_check(v, result, doing, why);
}

void rig_vk_free(rig_gpu *gpu, rig_gpu_block *freed) {
    rig_vulkan *v = (rig_vulkan *)gpu;
    rig_vk_block *block = (rig_vk_block *)freed;
    rig_vk_drop_transfers(v, block);
    v->vk.DestroyBuffer(v->device, block->buffer, NULL);
    // If the list cannot grow, the room is lost only until the chunk is empty.
    if (block->chunk && --block->chunk->n_blocks == 0)
        free_chunk(v, block->chunk);
    else if (block->chunk)
        rig_ranges_add(&block->chunk->free, block->range);
    free(block);
}
