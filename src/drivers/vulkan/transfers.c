// Copies to and from the device, and submission. Shared memory is used in place. Anything else goes
// through one staging buffer, by command buffers that are replayed when the copies repeat, as they
// do from one token to the next.
#include "drivers/vulkan/vulkan.h"
#include "os/system.h"
#include "util/util.h"

#include <string.h>

enum { STAGING_SIZE = 16 << 20 };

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

static VkResult wait_for_fence(rig_vulkan *v) {
    if (v->properties.deviceType == VK_PHYSICAL_DEVICE_TYPE_DISCRETE_GPU) {
        double end = rig_seconds_now() + most_polling_seconds;
        do {
            VkResult result = v->vk.GetFenceStatus(v->device, v->fence);
            if (result != VK_NOT_READY)
                return result;
        } while (rig_seconds_now() < end);
    }
    return v->vk.WaitForFences(v->device, 1, &v->fence, true, UINT64_MAX);
}

rig_status rig_vk_submit(rig_vulkan *v, VkCommandBuffer commands, rig_why *why) {
    VkCommandBuffer all[2];
    VkSubmitInfo info = {.sType = VK_STRUCTURE_TYPE_SUBMIT_INFO, .pCommandBuffers = all};
    if (v->is_lost)
        return rig_vk_check(v, VK_ERROR_DEVICE_LOST, "run", why);
    if (v->n_waiting > 0 && !has_copies(&v->uploads, v->waiting, v->n_waiting))
        RIG_TRY(record_copies(v, &v->uploads, v->waiting, v->n_waiting, why));
    if (v->n_waiting > 0)
        all[info.commandBufferCount++] = v->uploads.commands;
    if (commands)
        all[info.commandBufferCount++] = commands;
    RIG_TRY(rig_vk_check(v, v->vk.QueueSubmit(v->queue, 1, &info, v->fence), "run", why));
    v->n_waiting = 0;
    VkResult result = wait_for_fence(v);
    if (result == VK_SUCCESS)
        result = v->vk.ResetFences(v->device, 1, &v->fence);
    v->is_lost |= result != VK_SUCCESS; // the work may still be running
    return rig_vk_check(v, result, "run", why);
}

void rig_vk_drop_uploads(rig_vulkan *v, const rig_vk_block *block) {
    int n_kept = 0;
    for (int i = 0; i < v->n_waiting; i++)
        if (v->waiting[i].serial != block->common.serial)
            v->waiting[n_kept++] = v->waiting[i];
    v->n_waiting = n_kept;
}

static rig_status have_staging(rig_vulkan *v, rig_why *why) {
    rig_gpu_block *block = (rig_gpu_block *)v->staging;
    if (!block)
        RIG_TRY(rig_gpu_new_block(&v->gpu, STAGING_SIZE, RIG_FOR_READING, &block, why));
    v->staging = (rig_vk_block *)block;
    return RIG_OK;
}

// As much of `size` bytes at `address` as staging holds.
static rig_vk_copy copy_of(rig_address address, size_t size) {
    const rig_vk_block *block = address.block;
    return (rig_vk_copy){block->common.serial, block->buffer, address.offset, 0,
                         size < STAGING_SIZE ? size : STAGING_SIZE};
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
    return v->n_waiting < RIG_VK_MOST_COPIES && copy->staged_at + copy->size <= STAGING_SIZE;
}

rig_status rig_vk_upload(void *device, rig_address to, const void *from, size_t size,
                         rig_why *why) {
    rig_vulkan *v = device;
    char *in_place = address_of(to.block, to.offset);
    if (in_place) {
        memcpy(in_place, from, size);
        return RIG_OK;
    }
    RIG_TRY(have_staging(v, why));
    for (size_t done = 0; done < size;) {
        rig_vk_copy copy = copy_of((rig_address){to.block, to.offset + done}, size - done);
        if (!can_wait(v, &copy)) {
            RIG_TRY(rig_vk_submit(v, NULL, why));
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
    for (size_t i = 0; i < RIG_COUNT_OF(v->downloads); i++)
        if (has_copies(&v->downloads[i], copy, 1))
            return rig_vk_submit(v, v->downloads[i].commands, why);
    rig_vk_transfers *oldest =
        &v->downloads[v->n_downloads_recorded++ % RIG_COUNT_OF(v->downloads)];
    RIG_TRY(record_copies(v, oldest, copy, 1, why));
    return rig_vk_submit(v, oldest->commands, why);
}

rig_status rig_vk_download(void *device, void *to, rig_address from, size_t size, rig_why *why) {
    rig_vulkan *v = device;
    const char *in_place = address_of(from.block, from.offset);
    if (v->is_lost)
        return rig_vk_check(v, VK_ERROR_DEVICE_LOST, "give a result", why);
    if (in_place) {
        memcpy(to, in_place, size);
        return RIG_OK;
    }
    RIG_TRY(have_staging(v, why));
    for (size_t done = 0; done < size;) {
        rig_vk_copy copy = copy_of((rig_address){from.block, from.offset + done}, size - done);
        RIG_TRY(fetch(v, &copy, why));
        memcpy((char *)to + done, address_of(v->staging, 0), copy.size);
        v->gpu.services->count("bytes_staged", copy.size);
        done += copy.size;
    }
    return RIG_OK;
}
