// Builds each kernel as a program of its own, and keeps its binary on disk.
#include "drivers/opencl/opencl.h"
#include "gpu/emit/opencl_c.h"
#include "gpu/runtime/cache_file.h"
#include "util/text.h"
#include "util/util.h"

#include <stdlib.h>
#include <string.h>

typedef struct job {
    const rig_kernel *kernel;
    const char *source, *options;
    char path[PATH_MAX]; // in the cache
    cl_program program;
} job;

static void drop_program(const rig_opencl *c, job *j) {
    if (j->program)
        c->cl.ReleaseProgram(j->program);
    j->program = NULL;
}

static cl_int build(const rig_opencl *c, const job *j) {
    return c->cl.BuildProgram(j->program, 1, &c->device, j->options, NULL, NULL);
}

static bool load(const rig_opencl *c, job *j) {
    char *bytes;
    size_t size;
    rig_why reason;
    rig_status status = rig_read_cache(j->path, &bytes, &size, &reason);
    if (status == RIG_INVALID)
        rig_warn_of_cache(c->gpu.services, "rebuilding", j->path, &reason);
    if (status != RIG_OK)
        return false;
    cl_int result;
    j->program = c->cl.CreateProgramWithBinary(c->context, 1, &c->device, &size,
                                               (const unsigned char **)&bytes, NULL, &result);
    if (result != CL_SUCCESS || build(c, j) != CL_SUCCESS)
        drop_program(c, j);
    free(bytes);
    c->gpu.services->count("cached_programs", j->program != NULL);
    return j->program != NULL;
}

static void save(rig_opencl *c, const job *j) {
    size_t size = 0;
    if (c->has_no_cache || !*j->path ||
        c->cl.GetProgramInfo(j->program, CL_PROGRAM_BINARY_SIZES, sizeof size, &size, NULL) !=
            CL_SUCCESS)
        return;
    char *bytes = size > 0 ? malloc(size) : NULL;
    rig_why reason;
    if (bytes &&
        c->cl.GetProgramInfo(j->program, CL_PROGRAM_BINARIES, sizeof bytes, &bytes, NULL) ==
            CL_SUCCESS &&
        rig_write_cache(j->path, bytes, size, &reason) != RIG_OK) {
        rig_warn_of_cache(c->gpu.services, "going without", j->path, &reason);
        c->has_no_cache = true;
    }
    free(bytes);
}

// A compiler that fails may return any error code, even that for running out of memory.
static rig_status explain_failure(const rig_opencl *c, const job *j, cl_int result, rig_why *why) {
    size_t size = 0;
    if (j->program)
        c->cl.GetProgramBuildInfo(j->program, c->device, CL_PROGRAM_BUILD_LOG, 0, NULL, &size);
    char *log = size > 0 ? calloc(size + 1, 1) : NULL, line[96] = "";
    if (log) {
        c->cl.GetProgramBuildInfo(j->program, c->device, CL_PROGRAM_BUILD_LOG, size, log, NULL);
        const char *error = strstr(log, "error") ? strstr(log, "error") : log;
        snprintf(line, sizeof line, "%.*s", (int)strcspn(error, "\r\n"), error);
        rig_make_printable(line);
    }
    free(log);
    return rig_fail(why, RIG_UNSUPPORTED, "the %s kernel did not compile (OpenCL error %d%s%s)",
                    j->kernel->name, result, *line ? "; " : "", line);
}

// A kernel that needs many registers is allowed fewer threads than the device's limit.
static rig_status check_threads(rig_opencl *c, const job *j, rig_why *why) {
    cl_int result;
    size_t most = 0;
    cl_kernel kernel = c->cl.CreateKernel(j->program, "run", &result);
    if (result == CL_OUT_OF_HOST_MEMORY || result == CL_MEM_OBJECT_ALLOCATION_FAILURE)
        return rig_cl_check(c, result, "compile", why);
    if (!kernel)
        return explain_failure(c, j, result, why);
    c->cl.GetKernelWorkGroupInfo(kernel, c->device, CL_KERNEL_WORK_GROUP_SIZE, sizeof most, &most,
                                 NULL);
    c->cl.ReleaseKernel(kernel);
    return most >= j->kernel->n_threads
               ? RIG_OK
               : rig_fail(why, RIG_UNSUPPORTED,
                          "the %s kernel needs %u threads a group, and its compiler allows %zu",
                          j->kernel->name, j->kernel->n_threads, most);
}

static rig_status make_program(rig_opencl *c, job *j, rig_why *why) {
    if (load(c, j) && check_threads(c, j, NULL) == RIG_OK)
        return RIG_OK;
    drop_program(c, j);
    cl_int result;
    j->program = c->cl.CreateProgramWithSource(c->context, 1, &j->source, NULL, &result);
    RIG_TRY(rig_cl_check(c, result, "compile", why));
    result = build(c, j);
    if (result != CL_SUCCESS)
        return explain_failure(c, j, result, why);
    RIG_TRY(check_threads(c, j, why));
    save(c, j);
    return RIG_OK;
}

rig_status rig_cl_compile(rig_gpu *gpu, rig_kernel *kernel, void **out_pipeline, rig_why *why) {
    rig_opencl *c = (rig_opencl *)gpu;
    char *source = rig_emit_opencl_c(kernel);
    rig_cl_program *program = source ? malloc(sizeof *program) : NULL;
    if (!program) {
        free(source);
        return rig_cl_check(c, CL_OUT_OF_HOST_MEMORY, "compile", why);
    }
    bool is_later =
        kernel->features & (RIG_GPU_INTEGER_DOT | RIG_GPU_MIXED_DOT | RIG_GPU_SUBGROUPS);
    job j = {.kernel = kernel, .source = source, .options = is_later ? c->later_options : ""};
    rig_gpu_dump(gpu, kernel, "cl", source, strlen(source));
    rig_cache_path("opencl", rig_mix(gpu->identity, rig_hash_bytes(source, strlen(source))),
                   j.path);
    rig_status status = make_program(c, &j, why);
    free(source);
    if (status != RIG_OK) {
        drop_program(c, &j);
        free(program);
        return status;
    }
    *program = (rig_cl_program){j.program, kernel->name, kernel->n_threads,
                                kernel->texture_bindings, kernel->fetched_bindings};
    *out_pipeline = program;
    return RIG_OK;
}

void rig_cl_free_program(rig_gpu *gpu, void *pipeline) {
    ((const rig_opencl *)gpu)->cl.ReleaseProgram(((rig_cl_program *)pipeline)->handle);
    free(pipeline);
}
