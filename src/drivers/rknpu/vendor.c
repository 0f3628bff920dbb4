#include "drivers/rknpu/vendor.h"

#include "os/paths.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

static bool divides(uint32_t tile, int length) {
    return tile >= 2 && length % tile == 0;
}

static bool has_dims(const rknn_tensor_attr *attr, uint32_t n_dims, const int dims[4],
                     int64_t size) {
    for (uint32_t i = 0; i < n_dims; i++)
        if (attr->dims[i] != (uint32_t)dims[i])
            return false;
    return attr->n_dims == n_dims && attr->size == size;
}

// The first context of a type says what its tiles are, and every later one must agree.
static bool has_expected_layout(rig_npu_tiles *known, rig_npu_shape s,
                                const rknn_tensor_attr *operands) {
    const rknn_tensor_attr *a = &operands[RKNN_A], *b = &operands[RKNN_B], *c = &operands[RKNN_C];
    if (known->k == 0) {
        if (!divides(a->dims[2], 32) || !divides(b->dims[2], 64) || b->dims[2] < 8 ||
            !divides(b->dims[3], 32) || !divides(c->dims[2], 32))
            return false;
        *known =
            (rig_npu_tiles){(int)a->dims[2], (int)b->dims[2], (int)b->dims[3], (int)c->dims[2]};
    }
    rig_npu_tiles t = *known;
    return has_dims(a, 3, (int[4]){s.k / t.a, s.m, t.a},
                    rig_npu_size_in_a(s.type, (int64_t)s.m * s.k)) &&
           has_dims(b, 4, (int[4]){s.n / t.n, s.k / t.k, t.n, t.k},
                    rig_npu_size_in_b(s.type, (int64_t)s.n * s.k)) &&
           has_dims(c, 3, (int[4]){s.n / t.c, s.m, t.c},
                    rig_npu_size_in_c(s.type, (int64_t)s.m * s.n));
}

static rig_status create(rig_npu_vendor *vendor, rig_npu_shape shape, rig_npu_context *out_context,
                         rig_why *why) {
    rknn_matmul_info info = {.m = shape.m,
                             .k = shape.k,
                             .n = shape.n,
                             .type = rig_npu_types[shape.type].code,
                             .b_layout = RKNN_NATIVE_LAYOUT,
                             .ac_layout = RKNN_NATIVE_LAYOUT,
                             .domain = shape.domain};
    rig_npu_drain(&vendor->lanes);
    memset(out_context, 0, sizeof *out_context);
    return rig_rknn_check(
        vendor->calls.matmul_create(&out_context->handle, &info, out_context->operands),
        "rknn_matmul_create", why);
}

rig_status rig_npu_create_context(rig_npu_vendor *vendor, rig_npu_shape shape, int core, int lane,
                                  rig_npu_context *out_context, rig_why *why) {
    RIG_TRY(create(vendor, shape, out_context, why));
    if (!has_expected_layout(&vendor->tiles[shape.type], shape, out_context->operands)) {
        rig_npu_destroy_context(vendor, out_context->handle);
        return rig_fail(why, RIG_DEVICE_ERROR,
                        "librknnrt lays out an %s matmul of %d x %d x %d in a way that is unknown",
                        rig_npu_types[shape.type].name, shape.m, shape.k, shape.n);
    }
    out_context->core = core;
    out_context->lane = lane;
    // If this is refused the library chooses a core for each run, which is as right.
    if (vendor->sets_cores)
        vendor->calls.matmul_set_core_mask(out_context->handle, 1 << core);
    return RIG_OK;
}

static void check_freeing(rig_npu_vendor *vendor, int code, const char *call) {
    rig_why why;
    if (rig_rknn_check(code, call, &why) == RIG_OK)
        return;
    vendor->is_abandoned = true;
    rig_warn(vendor->services, "%.200s, so the NPU's memory is left until the program ends",
             why.text);
}

void rig_npu_destroy_context(rig_npu_vendor *vendor, rknn_context handle) {
    rig_npu_drain(&vendor->lanes);
    if (!vendor->is_abandoned)
        check_freeing(vendor, vendor->calls.matmul_destroy(handle), "rknn_matmul_destroy");
}

// Two processes that use IOMMU domains other than 0 at once can panic the kernel, so only one may.
// A process may lock several times, and unlocks as often.
static int lock_file = -1, n_holders;

// Any user must be able to open it, and a sticky folder refuses O_CREAT on another's file.
static int open_shared(const char *path) {
    const int flags = O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK;
    int file = open(path, flags | O_CREAT | O_EXCL, 0644);
    if (file >= 0)
        fchmod(file, 0644);
    return file >= 0 ? file : open(path, flags);
}

static void unlock_domains(void) {
    if (--n_holders == 0 && lock_file >= 0)
        close(lock_file);
}

static rig_status lock_domains(const char *driver_name, rig_why *why) {
    if (n_holders++ > 0)
        return RIG_OK;
    char folder[PATH_MAX], path[PATH_MAX + 64];
    rig_system_path("/run/lock", folder, sizeof folder);
    if (access(folder, F_OK) != 0)
        rig_system_path("/tmp", folder, sizeof folder);
    snprintf(path, sizeof path, "%s/outrigger-%s-domains.lock", folder, driver_name);
    lock_file = open_shared(path);
    if (lock_file >= 0 && flock(lock_file, LOCK_EX | LOCK_NB) == 0)
        return RIG_OK;

    int error = errno;
    unlock_domains();
    if (error == EWOULDBLOCK)
        return rig_fail(why, RIG_UNSUPPORTED,
                        "another process holds %.140s, and only one may use domains other than 0",
                        path);
    return rig_fail(why, RIG_UNSUPPORTED, "domains other than 0 need a lock on %.140s: %s", path,
                    strerror(error));
}

rig_status rig_npu_enter_domain(rig_npu_vendor *vendor, int domain, rig_why *why) {
    if (vendor->anchored >> domain & 1)
        return RIG_OK;
    if (domain != 0 && !vendor->holds_lock) {
        RIG_TRY(lock_domains(vendor->driver_name, why));
        vendor->holds_lock = true;
    }
    rig_npu_context anchor;
    RIG_TRY(create(vendor, (rig_npu_shape){RIG_NPU_F16, 1, 32, 32, domain}, &anchor, why));
    vendor->anchors[domain] = anchor.handle;
    vendor->anchored |= 1U << domain;
    return RIG_OK;
}

void rig_npu_leave_domains(rig_npu_vendor *vendor) {
    for (int domain = 0; domain < RIG_NPU_DOMAINS; domain++)
        if (vendor->anchored >> domain & 1)
            rig_npu_destroy_context(vendor, vendor->anchors[domain]);
    if (vendor->holds_lock && !vendor->is_abandoned)
        unlock_domains();
}

void rig_npu_turn_to_domain(rig_npu_vendor *vendor, int domain) {
    if (domain != vendor->active_domain)
        rig_npu_drain(&vendor->lanes);
    vendor->active_domain = domain;
}

rig_status rig_npu_allocate(rig_npu_vendor *vendor, int domain, size_t size,
                            rig_npu_memory *out_memory, rig_why *why) {
    rig_npu_drain(&vendor->lanes);
    rknn_tensor_mem *made = vendor->calls.create_mem(vendor->anchors[domain], (uint32_t)size);
    *out_memory = (rig_npu_memory){made, made ? made->address : NULL, domain, ++vendor->n_serials};
    if (out_memory->bytes)
        return RIG_OK;
    rig_npu_free(vendor, out_memory);
    return rig_fail(why, RIG_DEVICE_ERROR, "rknn_create_mem could not give %zu KiB in domain %d",
                    size >> 10, domain);
}

rig_status rig_npu_check_pulse(rig_npu_vendor *vendor, rig_why *why) {
    rig_npu_memory page;
    RIG_TRY(rig_npu_allocate(vendor, __builtin_ctz(vendor->anchored), 4096, &page, why));
    rig_npu_free(vendor, &page);
    return RIG_OK;
}

rig_status rig_npu_view(rig_npu_vendor *vendor, const rig_npu_memory *whole, size_t offset,
                        size_t size, rig_npu_memory *out_view, rig_why *why) {
    rig_npu_drain(&vendor->lanes);
    rknn_tensor_mem *made =
        vendor->calls.create_mem_from_fd(vendor->anchors[whole->domain], whole->vendor->fd,
                                         whole->bytes, (uint32_t)size, (int32_t)offset);
    *out_view = (rig_npu_memory){made, whole->bytes + offset, whole->domain, ++vendor->n_serials};
    return made ? RIG_OK : rig_fail(why, RIG_DEVICE_ERROR, "rknn_create_mem_from_fd failed");
}

void rig_npu_free(rig_npu_vendor *vendor, rig_npu_memory *memory) {
    if (!memory->vendor)
        return;
    rig_npu_drain(&vendor->lanes);
    if (!vendor->is_abandoned)
        check_freeing(vendor,
                      vendor->calls.destroy_mem(vendor->anchors[memory->domain], memory->vendor),
                      "rknn_destroy_mem");
    *memory = (rig_npu_memory){0};
}

rig_status rig_npu_send(rig_npu_vendor *vendor, const rig_npu_memory *memory, rig_why *why) {
    rig_npu_turn_to_domain(vendor, memory->domain);
    ((rig_npu_memory *)memory)->serial = ++vendor->n_serials;
    return rig_rknn_check(vendor->calls.mem_sync(vendor->anchors[memory->domain], memory->vendor,
                                                 RKNN_SYNC_TO_DEVICE),
                          "rknn_mem_sync", why);
}
