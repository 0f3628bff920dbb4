// A region as launches, their metadata, and the recordings that run them.
//
// Binding rewrites the metadata. The recordings stand for as long as every launch keeps its kernel,
// still fits its dispatch, and finds its operands inside the windows that were bound.
#ifndef RIG_GPU_RUNTIME_PROGRAM_H
#define RIG_GPU_RUNTIME_PROGRAM_H

#include "gpu/lower.h"
#include "gpu/runtime/kernels.h"

// The bytes behind one binding. Its block may since have been freed, as the serial shows.
typedef struct rig_gpu_window {
    rig_home home;
    rig_gpu_block *block;
    uint64_t serial;
    size_t offset, size;
    bool is_written;
} rig_gpu_window;

typedef struct rig_launch {
    rig_gpu_kernel *kernel;
    int node;                         // its place in the region
    size_t metadata;                  // bytes into the program's
    uint32_t n_groups, n_busy_groups; // as recorded, and how many of those have work
    double seconds, recorded_seconds; // on the slowest device of the class
    rig_gpu_window windows[RIG_MAX_BINDINGS];
    rig_gemm gemm; // for the library
} rig_launch;

typedef struct rig_bytes {
    char *bytes;
    size_t size, capacity;
} rig_bytes;

typedef struct rig_plan_metadata {
    struct rig_plan_metadata *next;
    const rig_region *nodes; // which tells the plan from others
    int n_users;
    rig_gpu_block *block;
    size_t used;
} rig_plan_metadata;

typedef struct rig_gpu_program {
    rig_gpu *gpu;
    const rig_region *region;
    rig_launch *launches;
    int n_launches, launch_capacity;
    bool checks_indices;

    // The program's share of its plan's one buffer, and what belongs there.
    rig_plan_metadata *plan;
    size_t share_offset, share_size;
    rig_bytes metadata, previous; // the second is from the bind before
    uint64_t uploaded_to;         // the serial of the block that has it, or 0

    rig_submission *submissions;
    int n_submissions;
    bool is_recorded, is_node_by_node;
    // The time that it takes, over its launches' `seconds`. It is 1 until it has been measured.
    double pace, recorded_pace;
    uint64_t recorded_scratch, recorded_metadata; // serials
} rig_gpu_program;

// Lowers every node, and finds memory for the metadata and scratch. Compiles nothing. A self-test
// gives the recipe whose tile and features are `tested`.
rig_status rig_lay_out(rig_gpu_program *program, const rig_recipe *tested, rig_why *why);

// Starts a compiled kernel with no work to do, since a refusal in the middle of a graph would come
// too late to place the graph afresh. RIG_UNSUPPORTED if the device refuses. `why` is not NULL.
rig_status rig_rehearse(const rig_gpu_program *program, const rig_launch *launch, rig_why *why);

// How far a run has got. It starts zeroed.
typedef struct rig_progress {
    int n_launches;
    uint32_t n_groups; // of the next launch
    int n_nodes_told;  // to the context
    double planned;    // the launches' `seconds` in the latest stretch
} rig_progress;

// Records the next stretch of the program, which is all of it unless that would take seconds. A
// recording of the whole is kept for as long as it stands.
rig_status rig_record_stretch(rig_gpu_program *program, bool is_node_by_node,
                              rig_progress *progress, rig_why *why);
void rig_forget_recordings(rig_gpu_program *program);

// ---- The plan's metadata buffer ---------------------------------------------------------------

// Makes the program's share large enough for its metadata.
rig_status rig_house_metadata(rig_gpu_program *program, rig_why *why);
// Does nothing if the buffer is up to date.
rig_status rig_upload_metadata(rig_gpu_program *program, rig_why *why);
void rig_release_metadata(rig_gpu_program *program);

// Appends `size` zeros at a multiple of `alignment`. NULL if memory ran out.
void *rig_append_bytes(rig_bytes *bytes, size_t size, size_t alignment, size_t *out_offset);

#endif
