// Checked calls that make and free the library's objects. Each first waits for the lanes to finish,
// since boards have locked up when one met a running matmul.
#ifndef RIG_DRIVERS_RKNPU_VENDOR_H
#define RIG_DRIVERS_RKNPU_VENDOR_H

#include "drivers/rknpu/lanes.h"
#include "drivers/rknpu/pipelines.h"
#include "util/log.h"

typedef struct rig_npu_shape {
    rig_npu_type type;
    int m, k, n;
    int domain; // the context and all three operands are in it
} rig_npu_shape;

// A is [K/a][M][a], B is [N/n][K/k][n][k] and C is [N/c][M][c].
typedef struct rig_npu_tiles {
    int a, n, k, c;
} rig_npu_tiles;

typedef struct rig_npu_memory {
    rknn_tensor_mem *vendor;
    char *bytes;
    int domain;
    uint64_t serial; // unlike its address, never used again
} rig_npu_memory;

typedef struct rig_npu_context {
    rknn_context handle;
    int core, lane; // only that lane uses it
    rknn_tensor_attr operands[RKNN_OPERANDS];
    uint64_t bound[RKNN_OPERANDS];       // serials
    int n_proven_rows, n_proven_columns; // of C, that have been seen to be right
} rig_npu_context;

typedef struct rig_npu_vendor {
    rknn_library calls;
    const rig_services *services;
    const char *driver_name;
    bool sets_cores;
    rig_npu_lanes lanes;
    int active_domain;
    rig_npu_tiles tiles[RIG_NPU_TYPES]; // as the library reported them, once it has

    // Memory must not outlive the context that made it, so each domain has one just for allocating.
    rknn_context anchors[RIG_NPU_DOMAINS];
    unsigned anchored; // a bit mask
    bool holds_lock;
    // A hung NPU makes each call wait six seconds, so after one fails to free we stop asking.
    bool is_abandoned;
    uint64_t n_serials;
} rig_npu_vendor;

// Readies a domain for the calls below. RIG_UNSUPPORTED if it is not ours to use.
rig_status rig_npu_enter_domain(rig_npu_vendor *vendor, int domain, rig_why *why);
void rig_npu_leave_domains(rig_npu_vendor *vendor);
// The NPU works in one domain at a time, so this waits for any work in another.
void rig_npu_turn_to_domain(rig_npu_vendor *vendor, int domain);

rig_status rig_npu_create_context(rig_npu_vendor *vendor, rig_npu_shape shape, int core, int lane,
                                  rig_npu_context *out_context, rig_why *why);
void rig_npu_destroy_context(rig_npu_vendor *vendor, rknn_context handle);

// Sizes and offsets are below 2 GiB. A view must be freed before its whole.
rig_status rig_npu_allocate(rig_npu_vendor *vendor, int domain, size_t size,
                            rig_npu_memory *out_memory, rig_why *why);
rig_status rig_npu_view(rig_npu_vendor *vendor, const rig_npu_memory *whole, size_t offset,
                        size_t size, rig_npu_memory *out_view, rig_why *why);
void rig_npu_free(rig_npu_vendor *vendor, rig_npu_memory *memory); // which may be zeroed
// A hung NPU takes seconds over each refusal, so it must not be mistaken for a full one.
rig_status rig_npu_check_pulse(rig_npu_vendor *vendor, rig_why *why);
// Syncs it to the device. It then counts as new, and so is bound again: the manual asks
// for operands to be filled first.
rig_status rig_npu_send(rig_npu_vendor *vendor, const rig_npu_memory *memory, rig_why *why);

#endif
