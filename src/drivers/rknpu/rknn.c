#include "drivers/rknpu/rknn.h"

#include "util/util.h"

#include <dlfcn.h>
#include <string.h>

#define ENTRY(name)                                                                                \
    { "rknn_" #name, offsetof(rknn_library, name) }

static const struct {
    const char *symbol;
    size_t offset;
} entries[] = {ENTRY(matmul_create),      ENTRY(matmul_set_core_mask),
               ENTRY(matmul_set_io_mem),  ENTRY(matmul_run),
               ENTRY(matmul_destroy),     ENTRY(create_mem),
               ENTRY(create_mem_from_fd), ENTRY(mem_sync),
               ENTRY(destroy_mem),        ENTRY(sim_mark),
               ENTRY(sim_work),           ENTRY(sim_seconds)};

// This symbol came with librknnrt 2.1.0. Earlier releases have the same calls, with other layouts.
static const char mark_of_a_recent_library[] = "rknn_matmul_create_dynamic_shape";

static rig_status too_old(const char *name, const char *symbol, rig_why *why) {
    return rig_fail(why, RIG_UNSUPPORTED,
                    "%.120s is too old: it has no %s; install librknnrt 2.1.0 or later", name,
                    symbol);
}

rig_status rig_rknn_load(const char *name, const rig_services *services, rknn_library *out_library,
                         rig_why *why) {
    void *library = dlopen(name, RTLD_NOW | RTLD_LOCAL);
    if (!library)
        return rig_fail(why, RIG_UNSUPPORTED,
                        "cannot load the NPU's library, which comes with %s: %.200s",
                        strchr(name, '/') ? "Outrigger" : "Rockchip's rknn-toolkit2", dlerror());
    void *mark = dlsym(library, mark_of_a_recent_library);
    if (!mark)
        return too_old(name, mark_of_a_recent_library, why);
    for (size_t i = 0; i < RIG_COUNT_OF(entries); i++) {
        void *function = dlsym(library, entries[i].symbol);
        if (!function && entries[i].offset < offsetof(rknn_library, sim_mark))
            return too_old(name, entries[i].symbol, why);
        memcpy((char *)out_library + entries[i].offset, &function, sizeof function);
    }
    Dl_info found;
    out_library->path = dladdr(mark, &found) ? found.dli_fname : "unknown";

    union {
        void *pointer;
        void (*call)(void (*count)(const char *name, uint64_t amount));
    } count_with = {dlsym(library, "rknn_sim_count_with")};
    if (count_with.pointer)
        count_with.call(services->count);
    return RIG_OK;
}

rig_status rig_rknn_check(int code, const char *call, rig_why *why) {
    static const char *const meanings[] = {[1] = "failed",
                                           [2] = "timed out",
                                           [3] = "found no device",
                                           [4] = "ran out of memory",
                                           [5] = "refused its arguments",
                                           [7] = "refused its context",
                                           [10] = "does not match the kernel's driver"};
    if (code == 0)
        return RIG_OK;
    bool is_known = code < 0 && code > -(int)RIG_COUNT_OF(meanings) && meanings[-code];
    return rig_fail(why, RIG_DEVICE_ERROR, "%s %s (%d)", call,
                    is_known ? meanings[-code] : "failed", code);
}
