// Finds an OpenCL library that has devices, and one of those.
#include "drivers/opencl/opencl.h"
#include "os/paths.h"
#include "os/variables.h"
#include "util/util.h"

#include <dlfcn.h>
#include <limits.h>
#include <string.h>

#if UINTPTR_MAX > UINT32_MAX
#define LIB "/lib64"
#else
#define LIB "/lib"
#endif

// Android has no loader of its own, and each vendor keeps its library in a different place.
static const char *const libraries[] = {
    "libOpenCL.so.1",
    "libOpenCL.so",
    "/vendor" LIB "/libOpenCL.so",
    "/system/vendor" LIB "/libOpenCL.so",
    "/system" LIB "/libOpenCL.so",
    "/vendor" LIB "/egl/libGLES_mali.so",
    "/vendor" LIB "/libPVROCL.so",
};

enum { MOST_PLATFORMS = 16, MOST_DEVICES = 64 };

typedef struct candidates {
    cl_platform_id platforms[MOST_DEVICES];
    cl_device_id devices[MOST_DEVICES];
    uint32_t count;
} candidates;

uint64_t rig_cl_number(const rig_opencl *c, uint32_t question) {
    uint64_t numbers[8] = {0}; // a list gives its first, and every host is little-endian
    size_t size = 0;
    if (c->cl.GetDeviceInfo(c->device, question, sizeof numbers, numbers, &size) != CL_SUCCESS)
        return 0;
    return size > sizeof *numbers ? (size_t)numbers[0] : numbers[0];
}

static void list_devices(const cl_functions *cl, candidates *found) {
    cl_platform_id platforms[MOST_PLATFORMS];
    uint32_t n_platforms = 0;
    if (cl->GetPlatformIDs(MOST_PLATFORMS, platforms, &n_platforms) != CL_SUCCESS)
        return;
    for (uint32_t p = 0; p < n_platforms && p < MOST_PLATFORMS; p++) {
        uint32_t room = MOST_DEVICES - found->count, count = 0;
        if (cl->GetDeviceIDs(platforms[p],
                             CL_DEVICE_TYPE_CPU | CL_DEVICE_TYPE_GPU | CL_DEVICE_TYPE_ACCELERATOR,
                             room, found->devices + found->count, &count) != CL_SUCCESS)
            continue;
        for (uint32_t i = 0; i < count && i < room; i++)
            found->platforms[found->count++] = platforms[p];
    }
}

static const char *first_missing(void *library, cl_functions *cl) {
    const char *missing = NULL;
    void *symbol;
#define FIND(name)                                                                                 \
    symbol = dlsym(library, "cl" #name);                                                           \
    memcpy(&cl->name, &symbol, sizeof symbol);                                                     \
    missing = missing || symbol ? missing : "cl" #name;
    CL_FUNCTIONS(FIND)
#undef FIND
    return missing;
}

// Leaves `why` alone if there is no such library. One that loads is never closed: some leave
// threads and exit handlers behind.
static bool has_devices(const char *path, cl_functions *cl, candidates *found, rig_why *why) {
    void *library = dlopen(path, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return false;
    const char *missing = first_missing(library, cl);
    if (missing)
        return rig_decline(why, "%.200s is not OpenCL 1.2: it lacks %s", path, missing);
    list_devices(cl, found);
    return found->count > 0 || rig_decline(why, "%.200s finds no OpenCL device", path);
}

static bool search(cl_functions *cl, candidates *found, rig_why *why) {
    const char *given = rig_variable("OUTRIGGER_OPENCL_LIBRARY");
    rig_say(why, "%.200s is not installed, or cannot be loaded", given ? given : libraries[0]);
    if (given)
        return has_devices(given, cl, found, why);
    for (size_t i = 0; i < RIG_COUNT_OF(libraries); i++) {
        char path[PATH_MAX];
        rig_system_path(libraries[i], path, sizeof path);
        if (has_devices(libraries[i][0] == '/' ? path : libraries[i], cl, found, why))
            return true;
    }
    return false;
}

// Devices are numbered in this order, so that opencl:0 is the best.
enum { DISCRETE, INTEGRATED, OTHER, PROCESSOR, RANK_COUNT };

static int rank_of(const rig_opencl *c) {
    uint64_t type = rig_cl_number(c, CL_DEVICE_TYPE);
    if (type & CL_DEVICE_TYPE_GPU)
        return rig_cl_number(c, CL_DEVICE_HOST_UNIFIED_MEMORY) ? INTEGRATED : DISCRETE;
    return type & CL_DEVICE_TYPE_CPU ? PROCESSOR : OTHER;
}

rig_status rig_cl_find(rig_opencl *c, int index, rig_why *why) {
    candidates found = {.count = 0};
    rig_why reason;
    if (!search(&c->cl, &found, &reason))
        return rig_fail(why, RIG_NOT_FOUND, "%s", reason.text);
    for (int rank = 0, number = 0; rank < RANK_COUNT; rank++) {
        for (uint32_t i = 0; i < found.count; i++) {
            c->platform = found.platforms[i];
            c->device = found.devices[i];
            if (rank_of(c) == rank && number++ == index)
                return RIG_OK;
        }
    }
    return rig_fail(why, RIG_NOT_FOUND, "there is no %s; the last is opencl:%u", c->gpu.name,
                    found.count - 1);
}
