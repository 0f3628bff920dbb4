#include "drivers/drivers.h"
#include "drivers/opencl/opencl.h"

static const rig_gpu_api api = {
    .name = "opencl",
    .size = sizeof(rig_opencl),
    .open = rig_cl_open,
    .close = rig_cl_close,
    .alloc = rig_cl_alloc,
    .alloc_texture = rig_cl_alloc_texture,
    .make_fetchable = rig_cl_make_fetchable,
    .free = rig_cl_free,
    .upload = rig_cl_upload,
    .download = rig_cl_download,
    .compile = rig_cl_compile,
    .free_pipeline = rig_cl_free_program,
    .record = rig_cl_record,
    .replay = rig_cl_replay,
    .free_recording = rig_cl_free_recording,
    .may_refuse_kernels = true,
};

static rig_status open_device(const rig_services *services, int index, void **out_device,
                              rig_device_info *info, rig_why *why) {
    return rig_gpu_open(&api, services, index, out_device, info, why);
}

static void introduce(void *device, FILE *page) {
    const rig_opencl *c = device;
    fprintf(page, "  %s; driver %s\n", c->version, c->driver_version);
    rig_gpu_introduce(device, page);
    if (c->clblast.sgemm)
        fprintf(page, "  float matmuls go to CLBlast%s\n",
                c->gpu.library_wish == RIG_ALWAYS ? "" : " if it is faster");
}

const rig_driver rig_opencl_driver = {
    .name = "opencl",
    .open = open_device,
    .memory = rig_cl_memory,
    .upload = rig_cl_upload,
    .download = rig_cl_download,
    .introduce = introduce,
    RIG_GPU_DRIVER_ENTRIES,
};
