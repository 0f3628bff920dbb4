// How a schedule puts a launch together.
#ifndef RIG_GPU_DRAFT_H
#define RIG_GPU_DRAFT_H

#include "gpu/lower.h"
#include "gpu/packing.h"

// `n_threads` is cut down to the limit.
void rig_begin_draft(const rig_lowering *lowering, rig_draft *draft, const rig_schedule *schedule,
                     uint32_t n_threads);

rig_operand rig_operand_of(const rig_tensor *tensor);
// Adds a tensor as an operand. Does nothing if it is NULL.
void rig_draft_tensor(rig_draft *draft, rig_operand_id id, const rig_tensor *tensor);
void rig_draft_operand(rig_draft *draft, rig_operand_id id, const rig_operand *operand);
// Makes the first source one part of its packed copy.
void rig_draft_packed_part(const rig_lowering *lowering, const rig_packing *packing, int part,
                           rig_draft *draft);
// Adds what rig_epilogue() needs: the node's expression and store.
void rig_draft_epilogue(const rig_lowering *lowering, rig_draft *draft);
// Adds what rig_report_bad_index() needs.
void rig_draft_status(const rig_lowering *lowering, rig_draft *draft);
bool rig_has_whole_quads(const rig_operand *operand); // of floats, in each row
// Lets the kernel load an operand by quads, if its layout allows.
void rig_draft_wide_loads(rig_draft *draft, rig_operand_id id);
// Likewise for the arguments and the store, after rig_draft_epilogue().
void rig_draft_wide_epilogue(rig_draft *draft);
// For a kernel that uses cooperative matrices.
void rig_take_matrices(const rig_gpu_limits *limits, rig_recipe *recipe);

// Begins a draft, and adds every source and the epilogue, for a launch that does the whole of the
// node.
void rig_draft_node(const rig_lowering *lowering, rig_draft *draft, const rig_schedule *schedule,
                    uint32_t n_threads);

// Packed words, for one of the node's launches to write and a later one to read.
rig_operand rig_temporary(rig_lowering *lowering, const int64_t shape[RIG_RANK]);
// Makes RIG_EXTRA a table for the caller to fill. *out_words is NULL if it need not.
rig_status rig_draft_table(rig_lowering *lowering, rig_draft *draft, int64_t n_words,
                           uint32_t **out_words);

// How many `loop_steps` a draft may have. Leaving a loop counts as one more step of it.
double rig_most_loop_steps(const rig_gpu_limits *limits);

// Finish a draft, with a group or else a thread for each point of `grid`.
rig_status rig_launch_groups(rig_lowering *lowering, rig_draft *draft,
                             const int64_t grid[RIG_RANK]);
rig_status rig_launch_threads(rig_lowering *lowering, rig_draft *draft,
                              const int64_t grid[RIG_RANK]);

static inline uint32_t rig_power_above(int64_t n) {
    uint32_t power = 1;
    while (power < n && power < 1U << 30)
        power *= 2;
    return power;
}

static inline uint32_t rig_power_below(int64_t n) {
    return n > 1 ? rig_power_above(n + 1) / 2 : 1;
}

#endif
