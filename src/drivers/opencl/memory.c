// Each block is one buffer or one texture.
#include "drivers/opencl/opencl.h"
#include "os/host_memory.h"
#include "util/util.h"

#include <stdlib.h>

void rig_cl_memory(void *device, size_t *out_free, size_t *out_total) {
    const rig_opencl *c = device;
    size_t host_free, host_total;
    *out_total = c->memory_size;
    *out_free = c->memory_size - c->allocated;
    rig_host_memory(&host_free, &host_total);
    if (c->gpu.limits.class != RIG_GPU_DESKTOP && *out_free > host_free)
        *out_free = host_free;
}

// `texture` is NULL for a buffer. OpenCL may find the memory only at first use, which is too late
// to say what did not fit, so we count for ourselves.
static rig_status make_block(rig_opencl *c, size_t size, const cl_image_desc *texture,
                             rig_gpu_block **out_block, rig_why *why) {
    static const cl_image_format floats = {CL_RGBA, CL_FLOAT};
    rig_cl_block *block = calloc(1, sizeof *block);
    cl_int result = block ? CL_MEM_OBJECT_ALLOCATION_FAILURE : CL_OUT_OF_HOST_MEMORY;
    if (block && size <= c->memory_size - c->allocated)
        block->memory =
            texture
                ? c->cl.CreateImage(c->context, CL_MEM_READ_WRITE, &floats, texture, NULL, &result)
                : c->cl.CreateBuffer(c->context, CL_MEM_READ_WRITE, size, NULL, &result);
    if (block && result == CL_SUCCESS) {
        c->allocated += size;
        c->gpu.services->count(texture ? "textures" : "allocations", 1);
        *out_block = &block->common;
        return RIG_OK;
    }
    free(block);
    char doing[96];
    snprintf(doing, sizeof doing, "allocate %s%.1f MiB, with %.1f in use",
             texture ? "a texture of " : "", rig_mebibytes(size), rig_mebibytes(c->allocated));
    return (texture ? rig_cl_check_extra : rig_cl_check)(c, result, doing, why);
}

rig_status rig_cl_alloc(rig_gpu *gpu, size_t size, rig_block_use use, rig_gpu_block **out_block,
                        rig_why *why) {
    (void)use;
    return make_block((rig_opencl *)gpu, size, NULL, out_block, why);
}

rig_status rig_cl_alloc_texture(rig_gpu *gpu, const rig_texture_size *size,
                                rig_gpu_block **out_block, rig_why *why) {
    cl_image_desc info = {.image_type = CL_MEM_OBJECT_IMAGE2D_ARRAY,
                          .image_width = size->width,
                          .image_height = size->height,
                          .image_array_size = size->layers};
    return make_block((rig_opencl *)gpu,
                      16 * info.image_width * info.image_height * info.image_array_size, &info,
                      out_block, why);
}

// The image lies over the whole buffer, since some devices cannot lay one over a part.
rig_status rig_cl_make_fetchable(rig_gpu *gpu, rig_gpu_block *fetched, rig_why *why) {
    rig_opencl *c = (rig_opencl *)gpu;
    rig_cl_block *block = (rig_cl_block *)fetched;
    static const cl_image_format words = {CL_RGBA, CL_UNSIGNED_INT32};
    if (block->image)
        return RIG_OK;
    cl_image_desc info = {.image_type = CL_MEM_OBJECT_IMAGE1D_BUFFER,
                          .image_width = block->common.size / 16,
                          .buffer = block->memory};
    cl_int result;
    block->image = c->cl.CreateImage(c->context, CL_MEM_READ_ONLY, &words, &info, NULL, &result);
    c->gpu.services->count("textures", result == CL_SUCCESS);
    return rig_cl_check_extra(c, result, "make a texture of a weight", why);
}

void rig_cl_free(rig_gpu *gpu, rig_gpu_block *freed) {
    rig_opencl *c = (rig_opencl *)gpu;
    rig_cl_block *block = (rig_cl_block *)freed;
    if (block->image)
        c->cl.ReleaseMemObject(block->image);
    c->cl.ReleaseMemObject(block->memory);
    c->allocated -= freed->size;
    free(block);
}

rig_status rig_cl_upload(void *device, rig_address to, const void *from, size_t size,
                         rig_why *why) {
    rig_opencl *c = device;
    const rig_cl_block *block = to.block;
    cl_int result = c->is_lost ? CL_DEVICE_NOT_AVAILABLE
                               : c->cl.EnqueueWriteBuffer(c->queue, block->memory, true, to.offset,
                                                          size, from, 0, NULL, NULL);
    return rig_cl_check(c, result, "take in data", why);
}

rig_status rig_cl_download(void *device, void *to, rig_address from, size_t size, rig_why *why) {
    rig_opencl *c = device;
    const rig_cl_block *block = from.block;
    cl_int result = c->is_lost ? CL_DEVICE_NOT_AVAILABLE
                               : c->cl.EnqueueReadBuffer(c->queue, block->memory, true, from.offset,
                                                         size, to, 0, NULL, NULL);
    return rig_cl_check(c, result, "give a result", why);
}
