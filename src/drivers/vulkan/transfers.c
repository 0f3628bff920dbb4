// Copies to and from the device, and submission. Shared memory is used in place. Anything else goes
// through one staging buffer, by command buffers that are replayed when the copies repeat, as they
// do from one token to the next.
#include "drivers/vulkan/vulkan.h"
#include "os/system.h"
#include "util/util.h"

#include <string.h>

// A read of more than this from uncached memory is slower than a copy to staging.
enum { LONGEST_UNCACHED_READ = 4096 };

// A sleeping thread wakes too late for a discrete GPU, on which a token takes a millisecond or two.
static const double most_polling_seconds = 0.005;

static char *address_of(const rig_vk_block *block, size_t offset) {
    return block->chunk->mapped ? block->chunk->mapped + block->range.start + offset : NULL;
}

static rig_status record_copies(rig_vulkan *v, rig_vk_transfers *transfers,
                                const rig_vk_copy *copies, int count, rig_why *why) {
    bool is_upload = transfers == &v->uploads;
    transfers->count = 0;
    RIG_TRY(rig_vk_begin(v, &transfers->commands, why));
    for (const rig_vk_copy *c = copies; c < copies + count; c++) {
        VkBuffer staging = v->staging->buffer;
        VkBufferCopy region = {is_upload ? c->staged_at : c->offset,
                               is_upload ? c->offset : c->staged_at, c->size};
        v->vk.CmdCopyBuffer(transfers->commands, is_upload ? staging : c->buffer,
                            is_upload ? c->buffer : staging, 1, &region);
    }
    RIG_TRY(rig_vk_end(v, transfers->commands, why));
    memcpy(transfers->copies, copies, count * sizeof *copies);
    transfers->count = count;
    v->gpu.services->count("copy_recordings", 1);
    return RIG_OK;
}

static bool has_copies(const rig_vk_transfers *transfers, const rig_vk_copy *copies, int count) {
    return transfers->count == count &&
           memcmp(transfers->copies, copies, count * sizeof *copies) == 0;
}

static VkResult wait_for_fence(rig_vulkan *v, double most_seconds) {
    if (v->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) {
        double end = rig_seconds_now() + most_polling_seconds;
        do {
            VkResult result = v->vk.GetFenceStatus(v->device, v->fence);
            if (result != VK_NOT_READY)
                return result;
        } while (rig_seconds_now() < end);
    }
    return v->vk.WaitForFences(v->device, 1, &v->fence, true, (uint64_t)(1e9 * most_seconds));
}

// Either of `commands` and `download` may be NULL.
static rig_status submit(rig_vulkan *v, VkCommandBuffer commands, const rig_vk_transfers *download,
                         VkFence fence, rig_why *why) {
    VkCommandBuffer all[3];
    VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .pCommandBuffers = all};
    v->fetched.size = 0;
    if (v->is_lost)
        return rig_vk_check(v, VK_ERROR_DEVICE_LOST, "run", why);
    if (v->n_waiting > 0 && !has_copies(&v->uploads, v->waiting, v->n_waiting))
        RIG_TRY(record_copies(v, &v->uploads, v->waiting, v->n_waiting, why));
    if (v->n_waiting > 0)
        all[info.commandBufferCount++] = v->uploads.commands;
    if (commands)
        all[info.commandBufferCount++] = commands;
    if (download)
        all[info.commandBufferCount++] = download->commands;
    VkResult result = v->vk.QueueSubmit(v->queue, 1, &info, fence);
    if (result == VK_SUCCESS)
        v->n_waiting = 0;
    else if (result != VK_ERROR_DEVICE_LOST) // earlier submissions may still be running
        v->is_lost = v->vk.QueueWaitIdle(v->queue) != VK_SUCCESS;
    return rig_vk_check(v, result, "run", why);
}

static rig_status complete(rig_vulkan *v, VkCommandBuffer commands,
                           const rig_vk_transfers *download, double most_seconds, rig_why *why) {
    RIG_TRY(submit(v, commands, download, v->fence, why));
    v->gpu.services->count("waits", 1);
    VkResult result = wait_for_fence(v, most_seconds);
    if (result == VK_SUCCESS)
        result = v->vk.ResetFences(v->device, 1, &v->fence);
    v->is_lost |= result != VK_SUCCESS; // the work may still be running
    v->is_hung = result == VK_TIMEOUT;
    if (v->is_hung)
        return rig_fail(why, RIG_DEVICE_ERROR, "%s has hung: its work was not done in %.0f seconds",
                        v->gpu.name, most_seconds);
    if (result == VK_SUCCESS && download)
        v->fetched = download->copies[0];
    return rig_vk_check(v, result, "run", why);
}

static const rig_vk_transfers *recorded_download(const rig_vulkan *v, const rig_vk_copy *copy) {
    for (size_t i = 0; i < RIG_COUNT_OF(v->downloads); i++)
        if (has_copies(&v->downloads[i], copy, 1))
            return &v->downloads[i];
    return NULL;
}

rig_status rig_vk_queue(rig_vulkan *v, VkCommandBuffer commands, rig_why *why) {
    return submit(v, commands, NULL, VK_NULL_HANDLE, why);
}

rig_status rig_vk_finish(rig_vulkan *v, VkCommandBuffer commands, rig_vk_copy *wish,
                         double most_seconds, rig_why *why) {
    const rig_vk_transfers *download = wish ? recorded_download(v, wish) : NULL;
    v->wish = wish;
    if (wish)
        wish->size = 0;
    return complete(v, commands, download, most_seconds, why);
}

void rig_vk_drop_transfers(rig_vulkan *v, const rig_vk_block *block) {
    int n_kept = 0;
    for (int i = 0; i < v->n_waiting; i++)
        if (v->waiting[i].serial != block->common.serial)
            v->waiting[n_kept++] = v->waiting[i];
    v->n_waiting = n_kept;
    for (size_t i = 0; i < RIG_COUNT_OF(v->downloads); i++)
        if (v->downloads[i].copies[0].serial == block->common.serial)
            v->downloads[i].count = 0;
}

// A card's weights all pass through it, and the host waits each time that it is full.
static size_t staging_size(const rig_vulkan *v) {
    return v->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU ? 64 << 20 : 16 << 20;
}

static rig_status have_staging(rig_vulkan *v, rig_why *why) {
    rig_gpu_block *block = (rig_gpu_block *)v->staging;
    if (!block)
        RIG_TRY(rig_gpu_new_block(&v->gpu, staging_size(v), RIG_FOR_READING, &block, why));
    v->staging = (rig_vk_block *)block;
    return RIG_OK;
}

// As much of `size` bytes at `address` as staging holds.
static rig_vk_copy copy_of(const rig_vulkan *v, rig_address address, size_t size) {
    const rig_vk_block *block = address.block;
    return (rig_vk_copy){block->common.serial, block->buffer, address.offset, 0,
                         size < staging_size(v) ? size : staging_size(v)};
}

// Whether a copy can join those that are waiting; also sets its place in staging. Copies in one
// command buffer must not overlap.
static bool can_wait(const rig_vulkan *v, rig_vk_copy *copy) {
    for (const rig_vk_copy *c = v->waiting; c < v->waiting + v->n_waiting; c++) {
        copy->staged_at = rig_align(c->staged_at + c->size);
        if (c->serial == copy->serial && c->offset < copy->offset + copy->size &&
            copy->offset < c->offset + c->size)
            return false;
    }
    return v->n_waiting < RIG_VK_MOST_COPIES && copy->staged_at + copy->size <= staging_size(v);
}

rig_status rig_vk_upload(void *device, rig_address to, const void *from, size_t size,
                         rig_why *why) {
    rig_vulkan *v = device;
    char *in_place = address_of(to.block, to.offset);
    v->fetched.size = 0;
    if (in_place) {
        memcpy(in_place, from, size);
        return RIG_OK;
    }
    RIG_TRY(have_staging(v, why));
    for (size_t done = 0; done < size;) {
        rig_vk_copy copy = copy_of(v, (rig_address){to.block, to.offset + done}, size - done);
        if (!can_wait(v, &copy)) {
            RIG_TRY(rig_vk_finish(v, NULL, NULL, RIG_GPU_PATIENCE, why));
            copy.staged_at = 0;
        }
        memcpy(address_of(v->staging, copy.staged_at), (const char *)from + done, copy.size);
        v->waiting[v->n_waiting++] = copy;
        v->gpu.services->count("bytes_staged", copy.size);
        done += copy.size;
    }
    return RIG_OK;
}

static rig_status fetch(rig_vulkan *v, const rig_vk_copy *copy, rig_why *why) {
    if (v->wish)
        *v->wish = *copy;
    v->wish = NULL;
    if (memcmp(&v->fetched, copy, sizeof *copy) == 0)
        return RIG_OK;
    if (!recorded_download(v, copy))
        RIG_TRY(record_copies(v,
                              &v->downloads[v->n_downloads_recorded++ % RIG_COUNT_OF(v->downloads)],
                              copy, 1, why));
    return complete(v, NULL, recorded_download(v, copy), RIG_GPU_PATIENCE, why);
}

static bool is_cached(const rig_vulkan *v, const rig_vk_block *block) {
    return v->memory.memoryTypes[block->chunk->type].propertyFlags &
           VK_MEMORY_PROPERTY_HOST_CACHED_BIT;
}

// Some devices have no cached memory, so staging would be no better.
static bool reads_in_place(const rig_vulkan *v, const rig_vk_block *block, size_t size) {
    return block->chunk->mapped &&
           (size <= LONGEST_UNCACHED_READ || is_cached(v, block) || !rig_vk_has_cached_memory(v));
}

rig_status rig_vk_download(void *device, void *to, rig_address from, size_t size, rig_why *why) {
    rig_vulkan *v = device;
    if (v->is_lost)
        return rig_vk_check(v, VK_ERROR_DEVICE_LOST, "give a result", why);
    if (reads_in_place(v, from.block, size)) {
        memcpy(to, address_of(from.block, from.offset), size);
        return RIG_OK;
    }
    RIG_TRY(have_staging(v, why));
    for (size_t done = 0; done < size;) {
        rig_vk_copy copy = copy_of(v, (rig_address){from.block, from.offset + done}, size - done);
        RIG_TRY(fetch(v, &copy, why));
        memcpy((char *)to + done, address_of(v->staging, 0), copy.size);
        v->gpu.services->count("bytes_staged", copy.size);
        done += copy.size;
    }
    return RIG_OK;
}
