// Reads what a device can do, and opens it.
#include "drivers/opencl/opencl.h"
#include "gpu/runtime/cache_file.h"
#include "util/util.h"

#include <stdlib.h>
#include <string.h>

rig_status rig_cl_check(rig_opencl *c, cl_int result, const char *doing, rig_why *why) {
    if (result == CL_SUCCESS)
        return RIG_OK;
    c->is_lost |=
        result == CL_DEVICE_NOT_AVAILABLE || result == CL_EXEC_STATUS_ERROR_FOR_EVENTS_IN_WAIT_LIST;
    if (c->is_lost)
        return rig_fail(why, RIG_DEVICE_ERROR, "%s could not %s: the device was lost", c->gpu.name,
                        doing);
    if (result == CL_MEM_OBJECT_ALLOCATION_FAILURE || result == CL_OUT_OF_RESOURCES ||
        result == CL_OUT_OF_HOST_MEMORY)
        return rig_fail(why, RIG_NO_MEMORY, "%s could not %s: the %s's memory is full", c->gpu.name,
                        doing, result == CL_OUT_OF_HOST_MEMORY ? "host" : "device");
    return rig_fail(why, RIG_DEVICE_ERROR, "%s could not %s: OpenCL error %d", c->gpu.name, doing,
                    result);
}

rig_status rig_cl_check_extra(rig_opencl *c, cl_int result, const char *doing, rig_why *why) {
    rig_status status = rig_cl_check(c, result, doing, why);
    return status == RIG_DEVICE_ERROR && !c->is_lost ? RIG_UNSUPPORTED : status;
}

static uint32_t small_number(const rig_opencl *c, uint32_t question) {
    uint64_t answer = rig_cl_number(c, question);
    return answer < INT32_MAX ? (uint32_t)answer : INT32_MAX;
}

static size_t size_in_bytes(const rig_opencl *c, uint32_t question) {
    uint64_t answer = rig_cl_number(c, question);
    return answer < SIZE_MAX / 2 ? (size_t)answer : SIZE_MAX / 2;
}

// A device's answer as a string, for free(). Empty if it has none, and NULL if memory ran out.
static char *text(const rig_opencl *c, uint32_t question) {
    size_t size = 0;
    c->cl.GetDeviceInfo(c->device, question, 0, NULL, &size);
    char *answer = calloc(size + 1, 1);
    if (answer)
        c->cl.GetDeviceInfo(c->device, question, size, answer, NULL);
    return answer;
}

static rig_status read_name(rig_opencl *c, uint32_t question, char *out, size_t size,
                            rig_why *why) {
    char *answer = text(c, question);
    if (!answer)
        return rig_cl_check(c, CL_OUT_OF_HOST_MEMORY, "open", why);
    snprintf(out, size, "%s", answer);
    free(answer);
    c->gpu.identity = rig_mix(c->gpu.identity, rig_hash_bytes(out, strlen(out)));
    return RIG_OK;
}

static bool has_extension(const rig_opencl *c, const char *name) {
    char *all = text(c, CL_DEVICE_EXTENSIONS);
    size_t length = strlen(name);
    const char *found = all ? strstr(all, name) : NULL;
    while (found && found[length] != ' ' && found[length] != '\0')
        found = strstr(found + length, name);
    bool is_found = found != NULL;
    free(all);
    return is_found;
}

// In tenths, from "OpenCL 1.2 ...".
static int version_of(const rig_opencl *c) {
    const char *digits = c->version + strcspn(c->version, "0123456789");
    return strlen(digits) < 3 ? 0 : 10 * (digits[0] - '0') + digits[2] - '0';
}

static rig_status check_basics(const rig_opencl *c, rig_why *why) {
    const char *lack = version_of(c) < 12                       ? "is older than OpenCL 1.2"
                       : !rig_cl_number(c, CL_DEVICE_AVAILABLE) ? "is not available"
                       : !rig_cl_number(c, CL_DEVICE_COMPILER_AVAILABLE) ? "has no compiler"
                       : !rig_cl_number(c, CL_DEVICE_ENDIAN_LITTLE)      ? "is big-endian"
                                                                         : NULL;
    return lack ? rig_fail(why, RIG_UNSUPPORTED, "%.100s (%.100s) %s", c->model, c->version, lack)
                : RIG_OK;
}

static rig_gpu_class class_of(const rig_opencl *c) {
    if (rig_cl_number(c, CL_DEVICE_TYPE) & CL_DEVICE_TYPE_CPU)
        return RIG_GPU_PROCESSOR;
    // Later versions may refuse this question, and a small GPU must not then pass for a card.
    cl_bool is_unified = true;
    if (c->cl.GetDeviceInfo(c->device, CL_DEVICE_HOST_UNIFIED_MEMORY, sizeof is_unified,
                            &is_unified, NULL) == CL_SUCCESS &&
        !is_unified)
        return RIG_GPU_DESKTOP;
    return rig_cl_number(c, CL_DEVICE_LOCAL_MEM_SIZE) <= 16384 ? RIG_GPU_SMALLEST : RIG_GPU_MOBILE;
}

enum { DOTS = RIG_GPU_INTEGER_DOT | RIG_GPU_MIXED_DOT };

// Any device can emulate them.
static uint32_t fast_dots(const rig_opencl *c) {
    enum { PACKED_DOT_ACCELERATION = 0x1075, SIGNED = 0, MIXED = 2 };
    if (has_extension(c, "cl_arm_integer_dot_product_int8"))
        return RIG_GPU_INTEGER_DOT;
    if (version_of(c) < 30 || !has_extension(c, "cl_khr_integer_dot_product"))
        return 0;
    cl_bool are_fast[6] = {true}; // the extension's first version cannot be asked
    c->cl.GetDeviceInfo(c->device, PACKED_DOT_ACCELERATION, sizeof are_fast, are_fast, NULL);
    return (are_fast[SIGNED] ? RIG_GPU_INTEGER_DOT : 0) | (are_fast[MIXED] ? RIG_GPU_MIXED_DOT : 0);
}

static bool has_subgroups(const rig_opencl *c) {
    enum { MAX_NUM_SUB_GROUPS = 0x105c };
    return version_of(c) >= 30 ? rig_cl_number(c, MAX_NUM_SUB_GROUPS) > 0
                               : version_of(c) >= 20 && has_extension(c, "cl_khr_subgroups");
}

static void read_features(rig_opencl *c, rig_gpu_limits *limits) {
    c->later_options = version_of(c) >= 30   ? "-cl-std=CL3.0"
                       : version_of(c) >= 20 ? "-cl-std=CL2.0"
                                             : "";
    limits->features = RIG_GPU_HALF_UNPACKING | RIG_GPU_SHORT_STORES | DOTS;
    if (has_extension(c, "cl_khr_fp16"))
        limits->features |= RIG_GPU_HALF_ARITHMETIC;
    if (has_subgroups(c))
        limits->features |= RIG_GPU_SUBGROUPS;
    limits->is_software = limits->class == RIG_GPU_PROCESSOR;
    limits->slow_features = limits->is_software ? RIG_GPU_HALF_ARITHMETIC | RIG_GPU_SUBGROUPS | DOTS
                                                : DOTS & ~fast_dots(c);
    // A node may read a source and all its arguments from textures.
    if (rig_cl_number(c, CL_DEVICE_IMAGE_SUPPORT) &&
        rig_cl_number(c, CL_DEVICE_MAX_READ_IMAGE_ARGS) > RIG_MAX_ARGS)
        limits->features |= RIG_GPU_TEXTURES;
    limits->likes_textures = strstr(c->model, "Adreno") || strstr(c->version, "Adreno");
}

// Bindings are arguments here: a pointer and an offset, which may be padded to 16 bytes.
static void read_limits(rig_opencl *c) {
    c->memory_size = size_in_bytes(c, CL_DEVICE_GLOBAL_MEM_SIZE);
    c->gpu.limits = (rig_gpu_limits){
        .class = class_of(c),
        .group_threads = (uint32_t)rig_min(small_number(c, CL_DEVICE_MAX_WORK_GROUP_SIZE),
                                           small_number(c, CL_DEVICE_MAX_WORK_ITEM_SIZES)),
        .shared_size = small_number(c, CL_DEVICE_LOCAL_MEM_SIZE),
        .dispatch_groups = 1 << 20,
        .n_bindings = (uint32_t)rig_max(small_number(c, CL_DEVICE_MAX_PARAMETER_SIZE) / 16 - 2L, 4),
        .binding_size = UINT32_MAX,
        .metadata_size = UINT32_MAX,
        .n_allocations = UINT32_MAX,
        .allocation_size = size_in_bytes(c, CL_DEVICE_MAX_MEM_ALLOC_SIZE),
        .texture_side = (uint32_t)rig_min(small_number(c, CL_DEVICE_IMAGE2D_MAX_WIDTH),
                                          small_number(c, CL_DEVICE_IMAGE2D_MAX_HEIGHT)),
        .texture_layers = small_number(c, CL_DEVICE_IMAGE_MAX_ARRAY_SIZE),
        .fetched_quads = small_number(c, CL_DEVICE_IMAGE_MAX_BUFFER_SIZE)};
    read_features(c, &c->gpu.limits);
    rig_apply_quirks("opencl", c->model, &c->gpu.limits);
}

rig_status rig_cl_open(rig_gpu *gpu, int index, rig_device_info *info, rig_why *why) {
    rig_opencl *c = (rig_opencl *)gpu;
    RIG_TRY(rig_cl_find(c, index, why));
    RIG_TRY(read_name(c, CL_DEVICE_NAME, c->model, sizeof c->model, why));
    RIG_TRY(read_name(c, CL_DEVICE_VERSION, c->version, sizeof c->version, why));
    RIG_TRY(read_name(c, CL_DRIVER_VERSION, c->driver_version, sizeof c->driver_version, why));
    RIG_TRY(check_basics(c, why));
    read_limits(c);
    RIG_TRY(rig_settle_limits(&c->gpu.limits, why));
    const cl_context_properties properties[] = {CL_CONTEXT_PLATFORM,
                                                (cl_context_properties)c->platform, 0};
    cl_int result;
    c->context = c->cl.CreateContext(properties, 1, &c->device, NULL, NULL, &result);
    RIG_TRY(rig_cl_check(c, result, "open", why));
    c->queue = c->cl.CreateCommandQueue(c->context, c->device, 0, &result);
    RIG_TRY(rig_cl_check(c, result, "open", why));
    gpu->model = c->model;
    info->textures->packs_channels = true;
    return rig_clblast_open(c, info, why);
}

void rig_cl_close(rig_gpu *gpu) {
    rig_opencl *c = (rig_opencl *)gpu;
    if (c->clblast.has_run) // its cached programs would keep our context alive
        c->clblast.clear_cache();
    if (c->queue)
        c->cl.ReleaseCommandQueue(c->queue);
    if (c->context)
        c->cl.ReleaseContext(c->context);
}
