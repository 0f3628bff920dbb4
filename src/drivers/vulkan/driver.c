#include "drivers/drivers.h"
#include "drivers/vulkan/vulkan.h"

#include <stdlib.h>

static const rig_gpu_api api = {
    .alloc = rig_vk_alloc,
    .free = rig_vk_free,
    .upload = rig_vk_upload,
    .download = rig_vk_download,
    .compile = rig_vk_compile,
    .free_pipeline = rig_vk_free_pipeline,
    .save_pipelines = rig_vk_save_pipelines,
    .record = rig_vk_record,
    .replay = rig_vk_replay,
    .free_recording = rig_vk_free_recording,
};

static void close_device(void *device) {
    rig_vulkan *v = device;
    if (v->device) {
        rig_gpu_stop(&v->gpu);
        rig_gpu_free(v, v->staging);
        rig_vk_close_cache(v);
        rig_vk_free_chunks(v);
    }
    rig_vk_close(v);
    free(v);
}

static rig_status start(rig_vulkan *v, int index, rig_device_info *info, rig_why *why) {
    RIG_TRY(rig_vk_open(v, index, why));
    RIG_TRY(rig_vk_open_cache(v, why));
    return rig_gpu_start(&v->gpu, v->properties.deviceName, info, why);
}

static rig_status open_device(const rig_services *services, int index, void **out_device,
                              rig_device_info *info, rig_why *why) {
    rig_vulkan *v = calloc(1, sizeof *v);
    if (!v)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to open vulkan");
    snprintf(v->name, sizeof v->name, index ? "vulkan:%d" : "vulkan", index);
    v->gpu.api = &api;
    v->gpu.services = services;
    v->gpu.name = v->name;
    rig_status status = start(v, index, info, why);
    if (status == RIG_OK)
        *out_device = v;
    else
        close_device(v);
    return status;
}

static void introduce(void *device, FILE *page) {
    const VkPhysicalDeviceProperties *core = &((const rig_vulkan *)device)->properties;
    fprintf(page, "  Vulkan %u.%u; vendor %#x, model %#x, driver %#x\n",
            VK_VERSION_MAJOR(core->apiVersion), VK_VERSION_MINOR(core->apiVersion), core->vendorID,
            core->deviceID, core->driverVersion);
    rig_gpu_introduce(device, page);
}

const rig_driver rig_vulkan_driver = {
    .version = RIG_DRIVER_VERSION,
    .name = "vulkan",
    .open = open_device,
    .close = close_device,
    .memory = rig_vk_memory,
    .upload = rig_vk_upload,
    .download = rig_vk_download,
    .introduce = introduce,
    RIG_GPU_DRIVER_ENTRIES,
};
