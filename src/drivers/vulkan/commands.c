// Records dispatches into a command buffer, each with a descriptor set of its own.
#include "drivers/vulkan/vulkan.h"

#include <stdlib.h>

typedef struct recording {
    VkCommandBuffer commands;
    VkDescriptorPool descriptors;
    rig_vk_copy wish;
} recording;

enum {
    DEVICE_STAGES = VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT | VK_PIPELINE_STAGE_TRANSFER_BIT,
    SHADER_ACCESS = VK_ACCESS_SHADER_READ_BIT | VK_ACCESS_SHADER_WRITE_BIT,
    DEVICE_ACCESS = SHADER_ACCESS | VK_ACCESS_UNIFORM_READ_BIT | VK_ACCESS_TRANSFER_READ_BIT |
                    VK_ACCESS_TRANSFER_WRITE_BIT,
};

static void put_barrier(const rig_vulkan *v, VkCommandBuffer commands, uint32_t stages_before,
                        uint32_t before, uint32_t stages_after, uint32_t after) {
    VkMemoryBarrier barrier = {
        .sType = VK_STRUCTURE_TYPE_MEMORY_BARRIER, .srcAccessMask = before, .dstAccessMask = after};
    v->vk.CmdPipelineBarrier(commands, stages_before, stages_after, 0, 1, &barrier, 0, NULL, 0,
                             NULL);
}

rig_status rig_vk_begin(rig_vulkan *v, VkCommandBuffer *commands, rig_why *why) {
    VkCommandBufferAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_ALLOCATE_INFO,
                                        .commandPool = v->command_pool,
                                        .commandBufferCount = 1};
    VkCommandBufferBeginInfo begin = {.sType = VK_STRUCTURE_TYPE_COMMAND_BUFFER_BEGIN_INFO};
    VkResult result =
        *commands ? VK_SUCCESS : v->vk.AllocateCommandBuffers(v->device, &info, commands);
    if (result == VK_SUCCESS)
        result = v->vk.BeginCommandBuffer(*commands, &begin);
    return rig_vk_check(v, result, "record commands", why);
}

// Submitting makes the host's writes visible, so one barrier at the end of each is enough.
rig_status rig_vk_end(rig_vulkan *v, VkCommandBuffer commands, rig_why *why) {
    put_barrier(v, commands, DEVICE_STAGES,
                VK_ACCESS_SHADER_WRITE_BIT | VK_ACCESS_TRANSFER_WRITE_BIT,
                DEVICE_STAGES | VK_PIPELINE_STAGE_HOST_BIT,
                DEVICE_ACCESS | VK_ACCESS_HOST_READ_BIT | VK_ACCESS_HOST_WRITE_BIT);
    return rig_vk_check(v, v->vk.EndCommandBuffer(commands), "record commands", why);
}

static rig_status make_pool(rig_vulkan *v, const rig_dispatch *dispatches, int count,
                            VkDescriptorPool *out_pool, rig_why *why) {
    VkDescriptorPoolSize sizes[] = {{VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER, count},
                                    {VK_DESCRIPTOR_TYPE_STORAGE_BUFFER, 0}};
    for (int i = 0; i < count; i++)
        sizes[1].descriptorCount += dispatches[i].n_bindings;
    VkDescriptorPoolCreateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_POOL_CREATE_INFO,
                                       .maxSets = count,
                                       .poolSizeCount = 2,
                                       .pPoolSizes = sizes};
    VkDescriptorPool pool;
    RIG_TRY(rig_vk_check(v, v->vk.CreateDescriptorPool(v->device, &info, NULL, &pool),
                         "make descriptors", why));
    *out_pool = pool;
    return RIG_OK;
}

static void write_descriptors(const rig_vulkan *v, const rig_dispatch *dispatch,
                              VkDescriptorSet set) {
    VkDescriptorBufferInfo ranges[RIG_MAX_BINDINGS + 1];
    VkWriteDescriptorSet writes[RIG_MAX_BINDINGS + 1];
    for (uint32_t i = 0; i <= dispatch->n_bindings; i++) {
        const rig_binding *binding = i == 0 ? &dispatch->metadata : &dispatch->bindings[i - 1];
        ranges[i] = (VkDescriptorBufferInfo){((const rig_vk_block *)binding->block)->buffer,
                                             binding->offset, binding->size};
        writes[i] =
            (VkWriteDescriptorSet){.sType = VK_STRUCTURE_TYPE_WRITE_DESCRIPTOR_SET,
                                   .dstSet = set,
                                   .dstBinding = i,
                                   .descriptorCount = 1,
                                   .descriptorType = i == 0 ? VK_DESCRIPTOR_TYPE_UNIFORM_BUFFER
                                                            : VK_DESCRIPTOR_TYPE_STORAGE_BUFFER,
                                   .pBufferInfo = &ranges[i]};
    }
    v->vk.UpdateDescriptorSets(v->device, dispatch->n_bindings + 1, writes, 0, NULL);
}

static rig_status put_dispatch(rig_vulkan *v, const recording *r, const rig_dispatch *dispatch,
                               rig_why *why) {
    const rig_vk_pipeline *pipeline = dispatch->pipeline;
    VkDescriptorSet set;
    VkPipelineLayout layout = pipeline->layouts->pipeline;
    VkDescriptorSetAllocateInfo info = {.sType = VK_STRUCTURE_TYPE_DESCRIPTOR_SET_ALLOCATE_INFO,
                                        .descriptorPool = r->descriptors,
                                        .descriptorSetCount = 1,
                                        .pSetLayouts = &pipeline->layouts->set};
    RIG_TRY(rig_vk_check(v, v->vk.AllocateDescriptorSets(v->device, &info, &set),
                         "make descriptors", why));
    write_descriptors(v, dispatch, set);
    if (dispatch->waits)
        put_barrier(v, r->commands, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                    VK_ACCESS_SHADER_WRITE_BIT, VK_PIPELINE_STAGE_COMPUTE_SHADER_BIT,
                    SHADER_ACCESS);
    v->vk.CmdBindPipeline(r->commands, VK_PIPELINE_BIND_POINT_COMPUTE, pipeline->handle);
    v->vk.CmdBindDescriptorSets(r->commands, VK_PIPELINE_BIND_POINT_COMPUTE, layout, 0, 1, &set, 0,
                                NULL);
    v->vk.CmdPushConstants(r->commands, layout, VK_SHADER_STAGE_COMPUTE_BIT, 0, 4,
                           &dispatch->first_group);
    v->vk.CmdDispatch(r->commands, dispatch->n_groups, 1, 1);
    return RIG_OK;
}

static rig_status fill(rig_vulkan *v, recording *r, const rig_dispatch *dispatches, int count,
                       rig_why *why) {
    RIG_TRY(make_pool(v, dispatches, count, &r->descriptors, why));
    RIG_TRY(rig_vk_begin(v, &r->commands, why));
    for (int i = 0; i < count; i++)
        RIG_TRY(put_dispatch(v, r, &dispatches[i], why));
    return rig_vk_end(v, r->commands, why);
}

rig_status rig_vk_record(rig_gpu *gpu, const rig_dispatch *dispatches, int count,
                         void **out_recording, rig_why *why) {
    rig_vulkan *v = (rig_vulkan *)gpu;
    recording *r = calloc(1, sizeof *r);
    if (!r)
        return rig_vk_check(v, VK_ERROR_OUT_OF_HOST_MEMORY, "record commands", why);
    rig_status status = fill(v, r, dispatches, count, why);
    if (status == RIG_OK)
        *out_recording = r;
    else
        rig_vk_free_recording(gpu, r);
    return status;
}

// Each is a call of its own, or a driver might merge them into one job for its watchdog to time.
rig_status rig_vk_replay(rig_gpu *gpu, const rig_submission *submissions, int count,
                         double most_seconds, rig_why *why) {
    rig_vulkan *v = (rig_vulkan *)gpu;
    for (int i = 0; i < count - 1; i++)
        RIG_TRY(rig_vk_queue(v, ((const recording *)submissions[i].recording)->commands, why));
    recording *last = submissions[count - 1].recording;
    return rig_vk_finish(v, last->commands, &last->wish, most_seconds, why);
}

void rig_vk_free_recording(rig_gpu *gpu, void *freed) {
    rig_vulkan *v = (rig_vulkan *)gpu;
    recording *r = freed;
    if (v->wish == &r->wish)
        v->wish = NULL;
    if (r->commands)
        v->vk.FreeCommandBuffers(v->device, v->command_pool, 1, &r->commands);
    v->vk.DestroyDescriptorPool(v->device, r->descriptors, NULL);
    free(r);
}
