// Tensors taken four channels, or four filters, at a time. A point here counts blocks of four along
// that axis. Each operand is read or written as its own layout and scope require.
#ifndef RIG_GPU_SCHEDULES_TEXELS_H
#define RIG_GPU_SCHEDULES_TEXELS_H

#include "gpu/lower.h"
#include "gpu/schedules/operands.h"

// Four floats of a packed operand. `is_inside` is no value, or gives zeros where it is false.
val rig_read_texel(rig_kernel *k, rig_operand_id id, rig_point point, val is_inside);
// As rig_epilogue(), for four floats.
void rig_epilogue_texel(rig_kernel *k, rig_point point, val floats);

// Finishes a draft, with a thread for each texel of the result.
rig_status rig_launch_texels(rig_lowering *lowering, rig_draft *draft);

static inline val blocks_in(rig_kernel *k, val length) {
    return shr_n(k, add_n(k, length, 3), 2);
}

#endif
