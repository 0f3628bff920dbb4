#include "drivers/drivers.h"
#include "drivers/vulkan/vulkan.h"

static const rig_gpu_api api = {
    .name = "vulkan",
    .size = sizeof(rig_vulkan),
    .open = rig_vk_open,
    .close = rig_vk_close,
    .alloc = rig_vk_alloc,
    .free = rig_vk_free,
    .upload = rig_vk_upload,
    .download = rig_vk_download,
    .compile = rig_vk_compile,
    .free_pipeline = rig_vk_free_pipeline,
    .spills = rig_vk_spills,
    .save_pipelines = rig_vk_save_pipelines,
    .record = rig_vk_record,
    .replay = rig_vk_replay,
    .free_recording = rig_vk_free_recording,
};

static rig_status open_device(const rig_services *services, int index, void **out_device,
                              rig_device_info *info, rig_why *why) {
    return rig_gpu_open(&api, services, index, out_device, info, why);
}

static void introduce(void *device, FILE *page) {
    const VkPhysicalDeviceProperties *core = &((const rig_vulkan *)device)->properties;
    fprintf(page, "  Vulkan %u.%u; vendor %#x, model %#x, driver %#x\n",
            VK_VERSION_MAJOR(core->apiVersion), VK_VERSION_MINOR(core->apiVersion), core->vendorID,
            core->deviceID, core->driverVersion);
    rig_gpu_introduce(device, page);
}

const rig_driver rig_vulkan_driver = {
    .name = "vulkan",
    .open = open_device,
    .memory = rig_vk_memory,
    .upload = rig_vk_upload,
    .download = rig_vk_download,
    .introduce = introduce,
    RIG_GPU_DRIVER_ENTRIES,
};
