// Each op's rig_shape_rule. They may assume that the required sources are present.
#ifndef RIG_IR_SHAPE_RULES_H
#define RIG_IR_SHAPE_RULES_H

#include "ir/ops.h"

rig_shape_rule rig_shape_as_asked, rig_shape_of_copy, rig_shape_of_matmul, rig_shape_of_matmul_id,
    rig_shape_of_attention, rig_shape_of_norm, rig_shape_of_softmax, rig_shape_of_reduce,
    rig_shape_of_rope, rig_shape_of_gather, rig_shape_of_argsort, rig_shape_of_conv,
    rig_shape_of_unfold, rig_shape_of_pool, rig_shape_of_resize, rig_shape_of_glu,
    rig_shape_of_batch_norm;

// True if a `part`-long axis can repeat, or be grouped, to fill a `whole`-long one.
static inline bool rig_divides(int64_t part, int64_t whole) {
    return part == whole || part == 1 || whole == 0 || (part > 0 && whole % part == 0);
}

#endif
