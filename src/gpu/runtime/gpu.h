// All of a GPU driver but its API. A driver gives rig_gpu_open() a rig_gpu_api, keeps a rig_gpu
// first in its own state, and puts RIG_GPU_DRIVER_ENTRIES in its table.
#ifndef RIG_GPU_RUNTIME_GPU_H
#define RIG_GPU_RUNTIME_GPU_H

#include "gpu/limits.h"
#include "util/log.h"

#include <stdatomic.h>

typedef struct rig_gpu rig_gpu;

// The start of each of a driver's blocks. The generator fills it in.
typedef struct rig_gpu_block {
    size_t size;
    uint64_t serial; // tells it from an earlier block at the same address
} rig_gpu_block;

typedef enum rig_block_use {
    RIG_FOR_DATA,
    RIG_FOR_METADATA, // also bound as data, for the tables in it
    RIG_FOR_READING,  // in host memory, since the host reads it often
} rig_block_use;

typedef struct rig_binding {
    rig_gpu_block *block;
    size_t offset, size;
} rig_binding;

// An F32 matmul for the driver's library. Bindings 0 to 2 hold the weight, the activations and the
// result, each of which has packed rows.
typedef struct rig_gemm {
    uint32_t n_rows, n_tokens, length;
    uint32_t start[3], stride[3]; // floats into the binding, and from one row to the next
} rig_gemm;

typedef struct rig_dispatch {
    void *pipeline; // NULL for the library
    rig_gemm gemm;
    uint32_t first_group, n_groups;
    bool waits; // for all the dispatches before it; otherwise it may overlap them
    uint32_t n_bindings;
    rig_binding metadata, bindings[RIG_MAX_BINDINGS];
} rig_dispatch;

typedef struct rig_submission {
    void *recording;
    int n_dispatches;
    int n_nodes_done; // once it has run
} rig_submission;

// The seconds to wait for even the smallest work, which a driver may compile only when it is run.
#define RIG_GPU_PATIENCE 120.0

// Calls come one at a time, and each sees the effects of those before it.
typedef struct rig_gpu_api {
    const char *name;
    size_t size; // of the driver's state
    // Finds the device, and sets the rig_gpu's `model`, `limits` and `identity`. close() follows
    // even if it fails.
    rig_status (*open)(rig_gpu *gpu, int index, rig_device_info *info, rig_why *why);
    void (*close)(rig_gpu *gpu);

    rig_status (*alloc)(rig_gpu *gpu, size_t size, rig_block_use use, rig_gpu_block **out_block,
                        rig_why *why);
    // Only with RIG_GPU_TEXTURES. RIG_UNSUPPORTED if the device refuses.
    rig_status (*alloc_texture)(rig_gpu *gpu, const rig_texture_size *size,
                                rig_gpu_block **out_block, rig_why *why);
    // Likewise. Readies a block to be fetched from, if it is not yet.
    rig_status (*make_fetchable)(rig_gpu *gpu, rig_gpu_block *block, rig_why *why);
    void (*free)(rig_gpu *gpu, rig_gpu_block *block);
    rig_status (*upload)(void *gpu, rig_address to, const void *from, size_t size, rig_why *why);
    rig_status (*download)(void *gpu, void *to, rig_address from, size_t size, rig_why *why);

    // RIG_UNSUPPORTED if the device's compiler fails on this kernel.
    rig_status (*compile)(rig_gpu *gpu, rig_kernel *kernel, void **out_pipeline, rig_why *why);
    void (*free_pipeline)(rig_gpu *gpu, void *pipeline);
    bool (*spills)(rig_gpu *gpu, void *pipeline); // optional: it is known to be short of registers
    void (*save_pipelines)(rig_gpu *gpu);         // optional: there are new ones

    // A recording is one submission. It keeps no pointer to `dispatches`, and is only freed once
    // one of its blocks has been.
    rig_status (*record)(rig_gpu *gpu, const rig_dispatch *dispatches, int count,
                         void **out_recording, rig_why *why);
    // Queues one or more, and then waits once. The device is lost if they outlast `most_seconds`.
    rig_status (*replay)(rig_gpu *gpu, const rig_submission *submissions, int count,
                         double most_seconds, rig_why *why);
    void (*free_recording)(rig_gpu *gpu, void *recording);
    // A kernel that has compiled may yet get RIG_UNSUPPORTED from record() or replay().
    bool may_refuse_kernels;
} rig_gpu_api;

// A kind of node whose kernel has failed. It gets plain kernels, and if they fail too is declined.
typedef struct rig_blocked_kernel {
    uint64_t kind;
    atomic_bool is_declined;
    rig_why first, second;
} rig_blocked_kernel;

#define RIG_MAX_TROUBLES 256

// The seconds that one matmul took in our kernel and in the library. Zeros until it has been run.
typedef struct rig_library_trial {
    double ours, theirs;
} rig_library_trial;

// Starts zeroed.
struct rig_gpu {
    const rig_gpu_api *api;
    const rig_services *services;
    char name[24];
    const char *model;     // what the device calls itself
    rig_gpu_limits limits; // settled
    uint64_t identity;     // of the device and its compiler, for the cache on disk

    rig_wish library_wish; // for a driver that has a dispatch table

    // The rest is the generator's own.
    rig_gpu_limits plain_limits;
    const char *dump; // the folder that gets each kernel, or NULL
    bool runs_self_tests, autotunes;
    double tuning_seconds; // spent so far
    struct rig_tuned *tuned;
    uint64_t n_blocks;
    rig_gpu_block *scratch, *status, *codebooks[RIG_TYPE_COUNT];
    struct rig_plan_metadata *plans;
    struct rig_gpu_kernel *kernels[1024];
    bool has_new_kernels;
    rig_library_trial library_trials[RIG_TYPE_BF16 + 1]; // by the type of the weight
    atomic_bool refuses_textures;
    atomic_int n_blocked;
    rig_blocked_kernel blocklist[RIG_MAX_TROUBLES];
};

// For a driver's open(). It also tests the device, and takes away the features that fail.
rig_status rig_gpu_open(const rig_gpu_api *api, const rig_services *services, int index,
                        void **out_device, rig_device_info *info, rig_why *why);

// For the generator's own blocks. Freeing NULL does nothing.
rig_status rig_gpu_new_block(rig_gpu *gpu, size_t size, rig_block_use use,
                             rig_gpu_block **out_block, rig_why *why);
rig_status rig_gpu_new_texture(rig_gpu *gpu, const rig_texture_size *size,
                               rig_gpu_block **out_block, rig_why *why);

// Records one dispatch, and replays it once.
rig_status rig_gpu_dispatch(rig_gpu *gpu, const rig_dispatch *dispatch, rig_why *why);

// For a driver's compile(): leaves the code in OUTRIGGER_DUMP, if that is set.
void rig_gpu_dump(const rig_gpu *gpu, const rig_kernel *kernel, const char *extension,
                  const void *code, size_t size);

// The condition of a "matmul" row in a dispatch table, whose launches reach record() as rig_gemm.
bool rig_gpu_prefers_library(void *device, const rig_region *chain, rig_why *why);

// Entries for a rig_driver.
void rig_gpu_close(void *device);
bool rig_gpu_accept(void *device, const rig_node *node, rig_offer *offer, rig_why *why);
rig_status rig_gpu_alloc(void *device, size_t size, void **out_block, rig_why *why);
void rig_gpu_free(void *device, void *block);
rig_status rig_gpu_pack(void *device, rig_context *context, const rig_node *node, uint32_t layout,
                        void **out_packed, rig_why *why);
void rig_gpu_free_packed(void *freed);
rig_status rig_gpu_prepare(void *device, const rig_region *region, void **out_program,
                           rig_why *why);
rig_status rig_gpu_bind(void *device, const rig_region *region, void *program, rig_why *why);
rig_status rig_gpu_run(void *device, const rig_region *region, void *prepared, rig_context *context,
                       rig_why *why);
void rig_gpu_release(void *device, void *released);
void rig_gpu_describe(void *device, const rig_node *node, rig_choices *choices);
void rig_gpu_introduce(void *device, FILE *page);

#define RIG_GPU_DRIVER_ENTRIES                                                                     \
    .version = RIG_DRIVER_VERSION, .close = rig_gpu_close, .accept = rig_gpu_accept,               \
    .alloc = rig_gpu_alloc, .free = rig_gpu_free, .pack = rig_gpu_pack,                            \
    .free_packed = rig_gpu_free_packed, .prepare = rig_gpu_prepare, .bind = rig_gpu_bind,          \
    .run = rig_gpu_run, .release = rig_gpu_release, .describe = rig_gpu_describe

#endif
