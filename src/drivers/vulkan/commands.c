// Records dispatches into a command buffer, each with a descriptor set of its own.
#include "drivers/vulkan/vulkan.h"

#include <stdlib.h>

typedef struct recording {
    vk_pointer commands;
    vk_handle descriptors;
} recording;

enum {
    DEVICE_STAGES = VK_COMPUTE_STAGE | VK_TRANSFER_STAGE,
    SHADER_ACCESS = VK_SHADER_READ | VK_SHADER_WRITE,
    DEVICE_ACCESS = SHADER_ACCESS | VK_UNIFORM_READ | VK_TRANSFER_READ | VK_TRANSFER_WRITE,
};

static void put_barrier(const rig_vulkan *v, vk_pointer commands, uint32_t stages_before,
                        uint32_t before, uint32_t stages_after, uint32_t after) {
    vk_memory_barrier barrier = {{VK_MEMORY_BARRIER, NULL}, before, after};
    v->vk.CmdPipelineBarrier(commands, stages_before, stages_after, 0, 1, &barrier, 0, NULL, 0,
                             NULL);
}

rig_status rig_vk_begin(rig_vulkan *v, vk_pointer *commands, rig_why *why) {
    vk_commands_info info = {{VK_COMMANDS_INFO, NULL}, v->command_pool, 0, 1};
    vk_result result =
        *commands ? VK_SUCCESS : v->vk.AllocateCommandBuffers(v->device, &info, commands);
    if (result == VK_SUCCESS)
        result = v->vk.BeginCommandBuffer(*commands, &(vk_begin_info){.head.type = VK_BEGIN_INFO});
    return rig_vk_check(v, result, "record commands", why);
}

// Submitting makes the host's writes visible, so one barrier at the end of each is enough.
rig_status rig_vk_end(rig_vulkan *v, vk_pointer commands, rig_why *why) {
    put_barrier(v, commands, DEVICE_STAGES, VK_SHADER_WRITE | VK_TRANSFER_WRITE,
                DEVICE_STAGES | VK_HOST_STAGE, DEVICE_ACCESS | VK_HOST_READ | VK_HOST_WRITE);
    return rig_vk_check(v, v->vk.EndCommandBuffer(commands), "record commands", why);
}

static rig_status make_pool(rig_vulkan *v, const rig_dispatch *dispatches, int count,
                            vk_handle *out_pool, rig_why *why) {
    vk_pool_size sizes[] = {{VK_UNIFORM_DESCRIPTOR, count}, {VK_STORAGE_DESCRIPTOR, 0}};
    for (int i = 0; i < count; i++)
        sizes[1].count += dispatches[i].n_bindings;
    vk_descriptor_pool_info info = {{VK_DESCRIPTOR_POOL_INFO, NULL}, 0, count, 2, sizes};
    vk_handle pool;
    RIG_TRY(rig_vk_check(v, v->vk.CreateDescriptorPool(v->device, &info, NULL, &pool),
                         "make descriptors", why));
    *out_pool = pool;
    return RIG_OK;
}

static void write_descriptors(const rig_vulkan *v, const rig_dispatch *dispatch, vk_handle set) {
    vk_buffer_range ranges[RIG_MAX_BINDINGS + 1];
    vk_descriptor_write writes[RIG_MAX_BINDINGS + 1];
    for (uint32_t i = 0; i <= dispatch->n_bindings; i++) {
        const rig_binding *binding = i == 0 ? &dispatch->metadata : &dispatch->bindings[i - 1];
        ranges[i] = (vk_buffer_range){((const rig_vk_block *)binding->block)->buffer,
                                      binding->offset, binding->size};
        writes[i] =
            (vk_descriptor_write){{VK_DESCRIPTOR_WRITE, NULL},
                                  .set = set,
                                  .binding = i,
                                  .count = 1,
                                  .type = i == 0 ? VK_UNIFORM_DESCRIPTOR : VK_STORAGE_DESCRIPTOR,
                                  .buffers = &ranges[i]};
    }
    v->vk.UpdateDescriptorSets(v->device, dispatch->n_bindings + 1, writes, 0, NULL);
}

static rig_status put_dispatch(rig_vulkan *v, const recording *r, const rig_dispatch *dispatch,
                               rig_why *why) {
    const rig_vk_pipeline *pipeline = dispatch->pipeline;
    vk_handle set, layout = pipeline->layouts->pipeline;
    vk_set_info info = {{VK_SET_INFO, NULL}, r->descriptors, 1, &pipeline->layouts->set};
    RIG_TRY(rig_vk_check(v, v->vk.AllocateDescriptorSets(v->device, &info, &set),
                         "make descriptors", why));
    write_descriptors(v, dispatch, set);
    if (dispatch->waits)
        put_barrier(v, r->commands, VK_COMPUTE_STAGE, VK_SHADER_WRITE, VK_COMPUTE_STAGE,
                    SHADER_ACCESS);
    v->vk.CmdBindPipeline(r->commands, VK_BIND_COMPUTE, pipeline->handle);
    v->vk.CmdBindDescriptorSets(r->commands, VK_BIND_COMPUTE, layout, 0, 1, &set, 0, NULL);
    v->vk.CmdPushConstants(r->commands, layout, VK_SHADER_COMPUTE, 0, 4, &dispatch->first_group);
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
        return rig_vk_check(v, VK_OUT_OF_HOST_MEMORY, "record commands", why);
    rig_status status = fill(v, r, dispatches, count, why);
    if (status == RIG_OK)
        *out_recording = r;
    else
        rig_vk_free_recording(gpu, r);
    return status;
}

rig_status rig_vk_replay(rig_gpu *gpu, void *replayed, rig_why *why) {
    return rig_vk_submit((rig_vulkan *)gpu, ((const recording *)replayed)->commands, why);
}

void rig_vk_free_recording(rig_gpu *gpu, void *freed) {
    const rig_vulkan *v = (rig_vulkan *)gpu;
    recording *r = freed;
    if (r->commands)
        v->vk.FreeCommandBuffers(v->device, v->command_pool, 1, &r->commands);
    v->vk.DestroyDescriptorPool(v->device, r->descriptors, NULL);
    free(r);
}
