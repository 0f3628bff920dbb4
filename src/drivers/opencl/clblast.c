// CLBlast's SGEMM, as the provider of float matmuls.
#include "drivers/opencl/opencl.h"
#include "os/variables.h"

#include <dlfcn.h>
#include <string.h>

enum { COLUMN_MAJOR = 102, AS_IT_IS = 111, TRANSPOSED = 112 };

static const rig_dispatch_rule table[] = {{"matmul", rig_gpu_prefers_library, "CLBlast"}, {0}};

// The library is never closed, since it has exit handlers.
static bool load(const rig_opencl *c, rig_clblast *out, rig_why *why) {
    const char *given = rig_variable("OUTRIGGER_CLBLAST_LIBRARY");
    const char *name = given ? given : "libclblast.so.1";
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!library && name != given)
        library = dlopen("libclblast.so", RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return rig_decline(why, "%.200s is not installed, or cannot be loaded", name);
    // A CLBlast linked to a different OpenCL library from ours could crash on our handles.
    void *finish = dlsym(library, "clFinish");
    if (finish && memcmp(&finish, &c->cl.Finish, sizeof finish) != 0)
        return rig_decline(why, "%.200s is linked to another OpenCL library than the device's",
                           name);
    void *sgemm = dlsym(library, "CLBlastSgemm"), *clear = dlsym(library, "CLBlastClearCache");
    memcpy(&out->sgemm, &sgemm, sizeof sgemm);
    memcpy(&out->clear_cache, &clear, sizeof clear);
    return (sgemm && clear) || rig_decline(why, "%.200s is not CLBlast", name);
}

rig_status rig_clblast_open(rig_opencl *c, rig_device_info *info, rig_why *why) {
    RIG_TRY(rig_read_wish("OUTRIGGER_CLBLAST", &c->gpu.library_wish, why));
    if (c->gpu.library_wish == RIG_NEVER)
        return RIG_OK;
    rig_clblast found = {0};
    rig_why reason;
    if (load(c, &found, &reason)) {
        c->clblast = found;
        info->dispatch->table = table;
    } else if (c->gpu.library_wish == RIG_ALWAYS) {
        rig_warn(c->gpu.services, "%s: not using CLBlast, since %.250s", c->gpu.name, reason.text);
    }
    return RIG_OK;
}

// CLBlast is called in column-major order, where our rows are columns, so the weight is transposed.
rig_status rig_clblast_enqueue(rig_opencl *c, const rig_gemm *gemm, const rig_binding operands[3],
                               cl_event *out_event, rig_why *why) {
    cl_mem buffers[3];
    size_t starts[3];
    for (int i = 0; i < 3; i++) {
        buffers[i] = ((const rig_cl_block *)operands[i].block)->memory;
        starts[i] = operands[i].offset / sizeof(float) + gemm->start[i];
    }
    c->clblast.has_run = true;
    cl_int result = c->clblast.sgemm(COLUMN_MAJOR, TRANSPOSED, AS_IT_IS, gemm->n_rows,
                                     gemm->n_tokens, gemm->length, 1, buffers[0], starts[0],
                                     gemm->stride[0], buffers[1], starts[1], gemm->stride[1], 0,
                                     buffers[2], starts[2], gemm->stride[2], &c->queue, out_event);
    c->gpu.services->count("clblast_calls", result == CL_SUCCESS);
    return rig_cl_check_extra(c, result, "run CLBlast", why);
}
