// The opencl driver: memory, programs and a queue under src/gpu.
#ifndef RIG_DRIVERS_OPENCL_OPENCL_H
#define RIG_DRIVERS_OPENCL_OPENCL_H

#include "drivers/opencl/functions.h"
#include "gpu/runtime/gpu.h"

typedef struct rig_cl_block {
    rig_gpu_block common;
    cl_mem memory; // a buffer or a texture
    cl_mem image;  // over the buffer, once a kernel has fetched from it
} rig_cl_block;

typedef struct rig_cl_program {
    cl_program handle;
    const char *name;
    size_t n_threads;
    uint32_t texture_bindings, fetched_bindings;
} rig_cl_program;

// Each matrix is a buffer, an offset and a stride. Its results include OpenCL's.
typedef cl_int rig_sgemm_fn(int layout, int a_form, int b_form, size_t m, size_t n, size_t k,
                            float alpha, cl_mem a, size_t a_start, size_t a_stride, cl_mem b,
                            size_t b_start, size_t b_stride, float beta, cl_mem c, size_t c_start,
                            size_t c_stride, cl_command_queue *queue, cl_event *event);

typedef struct rig_clblast {
    rig_sgemm_fn *sgemm;
    cl_int (*clear_cache)(void);
    bool has_run;
} rig_clblast;

typedef struct rig_opencl {
    rig_gpu gpu; // first, so that a pointer to it is one to the whole

    cl_functions cl;
    cl_platform_id platform;
    cl_device_id device;
    cl_context context;
    cl_command_queue queue;
    char model[256], version[256], driver_version[256];
    const char *later_options; // what builds a kernel that has integer dot products or subgroups
    size_t memory_size;

    rig_clblast clblast; // zeros if it is not to be used

    bool is_lost, has_no_cache;
    _Atomic size_t allocated;
} rig_opencl;

// RIG_OK for CL_SUCCESS. `doing` completes "could not".
rig_status rig_cl_check(rig_opencl *c, cl_int result, const char *doing, rig_why *why);
// For what the driver can do without: an error of OpenCL's own is RIG_UNSUPPORTED.
rig_status rig_cl_check_extra(rig_opencl *c, cl_int result, const char *doing, rig_why *why);

// search.c. Fills in `cl`, `platform` and `device`.
rig_status rig_cl_find(rig_opencl *c, int index, rig_why *why);
// The answer to a question about `device`, which is a number of any width; 0 if it gives none.
uint64_t rig_cl_number(const rig_opencl *c, uint32_t question);

// device.c
rig_status rig_cl_open(rig_gpu *gpu, int index, rig_device_info *info, rig_why *why);
void rig_cl_close(rig_gpu *gpu);

// memory.c
rig_status rig_cl_alloc(rig_gpu *gpu, size_t size, rig_block_use use, rig_gpu_block **out_block,
                        rig_why *why);
rig_status rig_cl_alloc_texture(rig_gpu *gpu, const rig_texture_size *size,
                                rig_gpu_block **out_block, rig_why *why);
rig_status rig_cl_make_fetchable(rig_gpu *gpu, rig_gpu_block *fetched, rig_why *why);
void rig_cl_free(rig_gpu *gpu, rig_gpu_block *freed);
void rig_cl_memory(void *device, size_t *out_free, size_t *out_total);
rig_status rig_cl_upload(void *device, rig_address to, const void *from, size_t size, rig_why *why);
rig_status rig_cl_download(void *device, void *to, rig_address from, size_t size, rig_why *why);

// programs.c
rig_status rig_cl_compile(rig_gpu *gpu, rig_kernel *kernel, void **out_pipeline, rig_why *why);
void rig_cl_free_program(rig_gpu *gpu, void *pipeline);

// clblast.c. Opening gives `info` a dispatch table if the library is wanted and installed.
rig_status rig_clblast_open(rig_opencl *c, rig_device_info *info, rig_why *why);
rig_status rig_clblast_enqueue(rig_opencl *c, const rig_gemm *gemm, const rig_binding operands[3],
                               cl_event *out_event, rig_why *why);

// commands.c
rig_status rig_cl_record(rig_gpu *gpu, const rig_dispatch *dispatches, int count,
                         void **out_recording, rig_why *why);
rig_status rig_cl_replay(rig_gpu *gpu, const rig_submission *submissions, int count,
                         double most_seconds, rig_why *why);
void rig_cl_free_recording(rig_gpu *gpu, void *freed);

#endif
