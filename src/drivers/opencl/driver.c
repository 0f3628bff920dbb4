#include "drivers/drivers.h"
#include "drivers/opencl/opencl.h"

#include <stdlib.h>

static const rig_gpu_api api = {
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

static void close_device(void *device) {
    rig_opencl *c = device;
    rig_gpu_stop(&c->gpu);
    rig_clblast_close(c);
    rig_cl_close(c);
    free(c);
}

static rig_status start(rig_opencl *c, int index, rig_device_info *info, rig_why *why) {
    RIG_TRY(rig_cl_open(c, index, why));
    RIG_TRY(rig_clblast_open(c, info, why));
    info->textures->packs_channels = true;
    return rig_gpu_start(&c->gpu, c->model, info, why);
}

static rig_status open_device(const rig_services *services, int index, void **out_device,
                              rig_device_info *info, rig_why *why) {
    rig_opencl *c = calloc(1, sizeof *c);
    if (!c)
        return rig_fail(why, RIG_NO_MEMORY, "no memory to open opencl");
    snprintf(c->name, sizeof c->name, index ? "opencl:%d" : "opencl", index);
    c->gpu.api = &api;
    c->gpu.services = services;
    c->gpu.name = c->name;
    rig_status status = start(c, index, info, why);
    if (status == RIG_OK)
        *out_device = c;
    else
        close_device(c);
    return status;
}

static void introduce(void *device, FILE *page) {
    const rig_opencl *c = device;
    fprintf(page, "  %s; driver %s\n", c->version, c->driver_version);
    rig_gpu_introduce(device, page);
    if (c->clblast)
        fprintf(page, "  float matmuls go to CLBlast%s\n",
                c->gpu.library_wish == RIG_ALWAYS ? "" : " if it is faster");
}

const rig_driver rig_opencl_driver = {
    .version = RIG_DRIVER_VERSION,
    .name = "opencl",
    .open = open_device,
    .close = close_device,
    .memory = rig_cl_memory,
    .upload = rig_cl_upload,
    .download = rig_cl_download,
    .introduce = introduce,
    RIG_GPU_DRIVER_ENTRIES,
};
