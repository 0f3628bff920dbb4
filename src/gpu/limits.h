// What a device can do, how it likes its work cut up, and the clamps that make one device pass for
// a smaller one.
#ifndef RIG_GPU_LIMITS_H
#define RIG_GPU_LIMITS_H

#include "gpu/kir/kernel.h"
#include "outrigger/ext/dispatch.h"
#include "outrigger/ext/textures.h"

typedef enum rig_gpu_class {
    RIG_GPU_SMALLEST, // whose kernels are also what any device falls back on
    RIG_GPU_MOBILE,
    RIG_GPU_DESKTOP,
    RIG_GPU_SOFTWARE,  // a CPU that runs a group's threads in the lanes of its vectors
    RIG_GPU_PROCESSOR, // one that runs them in turn
    RIG_GPU_CLASS_COUNT,
} rig_gpu_class;

// A class of device's preferred sizes, which the schedules cut down to the limits. Counts are
// powers of two.
typedef struct rig_gpu_tuning {
    uint32_t group_threads;
    uint32_t busy_threads; // how many keep the whole device busy
    uint32_t row_threads;  // that share a long row
    // Of a matmul: the rows and tokens whose sums one thread keeps.
    uint32_t tile_rows, tile_tokens;
    uint32_t attention_threads, attention_queries;
    uint32_t is_compact; // its compiler is slow, or chokes on long kernels
    // The slowest that a device of the class is expected to be, for keeping inside its watchdog.
    double operations_per_second, bytes_per_second;
} rig_gpu_tuning;

typedef struct rig_gpu_limits {
    const char *clamp; // its name, or NULL
    rig_gpu_class class;
    uint32_t features;
    uint32_t slow_features;   // present but emulated, so used only where a clamp asks for them
    uint32_t faulty_features; // known to go wrong here, so used only where the user asks for them
    uint32_t matrix_side, matrix_threads; // the second is the size of the subgroup that holds one

    uint32_t group_threads, shared_size, dispatch_groups;
    uint32_t n_bindings, binding_size, binding_alignment;
    uint32_t metadata_size, metadata_alignment; // of one launch's
    uint32_t n_allocations;
    size_t allocation_size;
    uint32_t texture_side, texture_layers, fetched_quads;
    // The iterations, of all its loops together, after which a thread's loops silently end, as
    // they do on Mesa 22's lavapipe; 0 for no limit. A probe clears it if the device goes on.
    uint32_t loop_steps;

    bool is_software;      // whatever class a clamp gives it
    bool may_flush_halves; // their subnormals, and it is then not at fault
    bool shares_memory;    // the host can use the device's memory in place
    bool likes_textures;   // they are known to be faster than its buffers
    bool is_last_resort;   // these are the limits for nodes whose own kernels have failed
} rig_gpu_limits;

const rig_gpu_tuning *rig_tuning_of(const rig_gpu_limits *limits);

// A setting that is auto, on or off.
typedef enum rig_wish { RIG_NEVER, RIG_IF_BETTER, RIG_ALWAYS } rig_wish;

rig_status rig_read_wish(const char *name, rig_wish *out_wish, rig_why *why);

// In quirks.c. Allows for what is known to be wrong with the device that calls itself `model`.
void rig_apply_quirks(const char *api, const char *model, rig_gpu_limits *limits);

// Turns what a device reports into what we may use of it, which OUTRIGGER_LIMITS,
// OUTRIGGER_GPU_FEATURES and OUTRIGGER_TEXTURES may change.
rig_status rig_settle_limits(rig_gpu_limits *limits, rig_why *why);

// Takes those features away, and any that rest on them.
void rig_drop_features(rig_gpu_limits *limits, uint32_t features);

// A device may well put up with more than a clamp allows, so we check for ourselves. This fails,
// naming `what`, if `used` is over `limit`.
rig_status rig_check_limit(const rig_gpu_limits *limits, const char *what, size_t used,
                           size_t limit, rig_why *why);
rig_status rig_check_kernel(const rig_gpu_limits *limits, const rig_kernel *kernel, rig_why *why);

// By the number of a feature's bit.
extern const char *const rig_gpu_feature_names[RIG_GPU_FEATURE_COUNT];

#endif
