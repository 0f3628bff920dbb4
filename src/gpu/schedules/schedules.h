// Each schedule has two halves: the kernel, and the lowering that chooses its tiles and launches
// it. They are one file, but for matmul and attention.
#ifndef RIG_GPU_SCHEDULES_SCHEDULES_H
#define RIG_GPU_SCHEDULES_SCHEDULES_H

#include "gpu/draft.h"

rig_status rig_lower_elements(rig_lowering *lowering);
rig_status rig_lower_move(rig_lowering *lowering);
rig_status rig_lower_quantise(rig_lowering *lowering);
rig_status rig_lower_matmul(rig_lowering *lowering);
rig_status rig_lower_attention(rig_lowering *lowering);
rig_status rig_lower_rows(rig_lowering *lowering);
rig_status rig_lower_rope(rig_lowering *lowering);
rig_status rig_lower_argsort(rig_lowering *lowering);
rig_status rig_lower_conv(rig_lowering *lowering);
rig_status rig_lower_window(rig_lowering *lowering);
rig_status rig_lower_resize(rig_lowering *lowering);
rig_status rig_lower_ssm_conv(rig_lowering *lowering);
rig_status rig_lower_recurrence(rig_lowering *lowering);
rig_status rig_lower_reorder(rig_lowering *lowering);
rig_status rig_lower_iota(rig_lowering *lowering);
rig_status rig_lower_cumsum(rig_lowering *lowering);
rig_status rig_lower_solve_tri(rig_lowering *lowering);
rig_status rig_lower_sinkhorn(rig_lowering *lowering);
rig_status rig_lower_packed_conv(rig_lowering *lowering);
rig_status rig_lower_texels(rig_lowering *lowering);
rig_status rig_lower_for_library(rig_lowering *lowering);

extern const rig_schedule rig_move_schedule, rig_matmul_schedule, rig_matrix_vector_schedule,
    rig_matrix_matmul_schedule, rig_library_schedule, rig_recurrence_schedule,
    rig_attention_schedule, rig_matrix_attention_schedule, rig_shared_rows_schedule;

// Launches a copy of any tensor into a temporary of floats.
rig_status rig_launch_widening(rig_lowering *lowering, const rig_tensor *tensor,
                               rig_operand *out_floats);

// Launches what sorts an indexed matmul's slots by expert. Row e of the result is a count and then
// the slots that use expert e, and there is one more row for those that use none.
rig_status rig_launch_expert_lists(rig_lowering *lowering, rig_operand *out_lists);

#endif
