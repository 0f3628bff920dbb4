#include "codegen/lower.h"

#include "base/types.h"
#include "codegen/schedules/schedules.h"

static rig_status (*const lowerers[RIG_OP_COUNT])(rig_lowering *) = {
    [RIG_OP_MAP] = rig_lower_elements,     [RIG_OP_COPY] = rig_lower_elements,
    [RIG_OP_GATHER] = rig_lower_elements,  [RIG_OP_MATMUL] = rig_lower_matmul,
    [RIG_OP_MATMUL_ID] = rig_lower_matmul, [RIG_OP_ATTENTION] = rig_lower_attention,
    [RIG_OP_NORM] = rig_lower_rows,        [RIG_OP_SOFTMAX] = rig_lower_rows,
    [RIG_OP_REDUCE] = rig_lower_rows,      [RIG_OP_ROPE] = rig_lower_rope,
    [RIG_OP_ARGSORT] = rig_lower_argsort,  [RIG_OP_CONV] = rig_lower_conv,
    [RIG_OP_UNFOLD] = rig_lower_window,    [RIG_OP_POOL] = rig_lower_window,
    [RIG_OP_RESIZE] = rig_lower_resize,
};

rig_status rig_lower(rig_lowering *lowering) {
    const rig_node *node = lowering->node;
    if (node->op >= RIG_OP_COUNT || !lowerers[node->op])
        return rig_fail(lowering->why, RIG_UNSUPPORTED, "the GPU has no schedule for this op");
    if (rig_elements(node->result) == 0)
        return RIG_OK;
    bool only_moves = (node->op == RIG_OP_COPY || node->op == RIG_OP_GATHER) && node->n_terms == 0;
    if (only_moves && node->src[0]->type == node->dst->type)
        return rig_lower_move(lowering);
    if (!rig_is_quantised(node->dst->type))
        return lowerers[node->op](lowering);
    if (only_moves && node->op == RIG_OP_COPY)
        return rig_lower_quantise(lowering);
    return rig_fail(lowering->why, RIG_UNSUPPORTED,
                    "the result is stored as %s, which the GPU does only in a plain copy",
                    rig_types[node->dst->type].name);
}
