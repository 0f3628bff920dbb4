// From a node to launches: which kernels, how many groups, and with what operands.
//
// The same code says whether a node is accepted, so the answer cannot drift from what would run.
#ifndef RIG_GPU_LOWER_H
#define RIG_GPU_LOWER_H

#include "gpu/packing.h"
#include "gpu/recipe.h"
#include "gpu/runtime/gpu.h"

typedef enum rig_home {
    RIG_IN_BLOCK,
    RIG_IN_SCRATCH, // which lasts until the next node that is not joined
    RIG_IN_TABLES,
    RIG_IN_STATUS,
    RIG_HOME_COUNT,
} rig_home;

typedef struct rig_operand {
    rig_type type;
    int64_t shape[RIG_RANK], stride[RIG_RANK];
    rig_home home;
    rig_address address; // with a block only in RIG_IN_BLOCK
    size_t extent;
    bool is_written;
} rig_operand;

// A launch being put together.
typedef struct rig_draft {
    rig_recipe recipe;
    uint32_t numbers[RIG_NUMBER_COUNT];
    float term_numbers[RIG_MAX_TERMS];
    uint32_t most_groups; // that it will need as a cache fills; may be 0
    double operations, bytes;
    double loop_steps; // at most, for one thread, in the loops that grow with the operands
    rig_gemm gemm;     // for the library, with no starts yet
    rig_operand operands[RIG_OPERAND_COUNT]; // set only where the recipe has a record
} rig_draft;

// A launch of the library has a group for each so many tokens, so that it can be cut like any
// other.
#define RIG_GEMM_TOKENS 512

// What pack() makes: a block for each part.
typedef struct rig_packed_weight {
    struct rig_gpu *gpu;
    int n_parts;
    rig_weight_range range;
    void *parts[];
} rig_packed_weight;

// Launches report a bad index in one of several words, so that they need not wait for each other.
// The words are far enough apart for any device to bind them separately.
#define RIG_STATUS_SLOTS 8
#define RIG_STATUS_SPACING 256

typedef struct rig_lowering {
    const rig_gpu_limits *limits;
    const rig_node *node;
    uint32_t node_number;         // from 1
    const rig_recipe *tested;     // in a trial, gives the tile and features
    const rig_matmul_tile *tuned; // what autotuning chose, or NULL
    bool is_bound;                // addresses and node->packed are set
    rig_why *why;

    // Receives each finished draft. May be NULL.
    rig_status (*take)(struct rig_lowering *lowering, const rig_draft *draft);
    // Gives room in RIG_IN_TABLES, good until the next call; NULL if memory ran out. May be NULL.
    uint32_t *(*table)(struct rig_lowering *lowering, size_t size, size_t *out_offset);

    size_t scratch_size; // grows to what the node needs
    // A matmul's activations, if they were rounded into scratch. A matmul that is joined to
    // it starts with these and the size above, and need not round them again.
    rig_operand rounded;
    rig_matmul_arithmetic rounded_for;
    bool wants_packing;
} rig_lowering;

// Watchdogs on small GPUs bite at 500 ms, so a submission is planned to take this long.
#define RIG_SUBMISSION_SECONDS 0.1

// On the slowest device of the class.
double rig_planned_seconds_of(const rig_gpu_limits *limits, const rig_draft *draft);

// RIG_UNSUPPORTED if the node is beyond the schedules or the limits.
rig_status rig_lower(rig_lowering *lowering);

#endif
