// All of a GPU driver but its API. A driver finds its device, fills in a rig_gpu, which it keeps
// first in its own state, and puts the functions at the end of this file in its table.
#ifndef RIG_CODEGEN_GPU_H
#define RIG_CODEGEN_GPU_H

#include "codegen/limits.h"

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

typedef struct rig_dispatch {
    void *pipeline;
    uint32_t first_group, n_groups;
    bool waits; // for all the dispatches before it; otherwise it may overlap them
    uint32_t n_bindings;
    rig_binding metadata, bindings[RIG_MAX_BINDINGS];
} rig_dispatch;

// Calls come one at a time, and each sees the effects of those before it.
typedef struct rig_gpu_api {
    rig_status (*alloc)(rig_gpu *gpu, size_t size, rig_block_use use, rig_gpu_block **out_block,
                        rig_why *why);
    void (*free)(rig_gpu *gpu, rig_gpu_block *block);
    rig_status (*upload)(void *gpu, rig_address to, const void *from, size_t size, rig_why *why);
    rig_status (*download)(void *gpu, void *to, rig_address from, size_t size, rig_why *why);

    // RIG_UNSUPPORTED if the device's compiler fails on this kernel.
    rig_status (*compile)(rig_gpu *gpu, rig_kernel *kernel, void **out_pipeline, rig_why *why);
    void (*free_pipeline)(rig_gpu *gpu, void *pipeline);
    void (*save_pipelines)(rig_gpu *gpu); // some have been compiled since last time

    // A recording is one submission. It keeps no pointer to `dispatches`, and is only freed once
    // one of its blocks has been.
    rig_status (*record)(rig_gpu *gpu, const rig_dispatch *dispatches, int count,
                         void **out_recording, rig_why *why);
    rig_status (*replay)(rig_gpu *gpu, void *recording, rig_why *why); // and wait for it
    void (*free_recording)(rig_gpu *gpu, void *recording);
} rig_gpu_api;

// A kind of node whose kernel has failed. It gets plain kernels, and if they fail too is declined.
typedef struct rig_trouble {
    uint64_t kind;
    atomic_bool is_declined;
    rig_why first, second;
} rig_trouble;

#define RIG_MAX_TROUBLES 256

// Starts zeroed.
struct rig_gpu {
    const rig_gpu_api *api;
    const rig_services *services;
    const char *name;
    rig_gpu_limits limits; // settled

    // The rest is the generator's own.
    rig_gpu_limits plain_limits;
    uint64_t n_blocks;
    rig_gpu_block *scratch, *status;
    struct rig_plan_metadata *plans;
    struct rig_gpu_kernel *kernels[1024];
    bool has_new_kernels;
    atomic_int n_troubles;
    rig_trouble troubles[RIG_MAX_TROUBLES];
};

// Tests the device, takes away the features that fail, and fills in `info`. `model` is what the
// device calls itself. Whether or not it succeeds, it is undone by rig_gpu_stop().
rig_status rig_gpu_start(rig_gpu *gpu, const char *model, rig_device_info *info, rig_why *why);
void rig_gpu_stop(rig_gpu *gpu);

// For the generator's own blocks. Freeing NULL does nothing.
rig_status rig_gpu_new_block(rig_gpu *gpu, size_t size, rig_block_use use,
                             rig_gpu_block **out_block, rig_why *why);

// Entries for a rig_driver.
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

#endif
