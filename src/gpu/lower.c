#include "gpu/lower.h"

#include "formats/formats.h"
#include "gpu/packing.h"
#include "gpu/schedules/schedules.h"

static rig_status (*const lowerers[RIG_OP_COUNT])(rig_lowering *) = {
    [RIG_OP_MAP] = rig_lower_elements,
    [RIG_OP_COPY] = rig_lower_elements,
    [RIG_OP_GATHER] = rig_lower_elements,
    [RIG_OP_MATMUL] = rig_lower_matmul,
    [RIG_OP_MATMUL_ID] = rig_lower_matmul,
    [RIG_OP_ATTENTION] = rig_lower_attention,
    [RIG_OP_NORM] = rig_lower_rows,
    [RIG_OP_SOFTMAX] = rig_lower_rows,
    [RIG_OP_REDUCE] = rig_lower_rows,
    [RIG_OP_ROPE] = rig_lower_rope,
    [RIG_OP_ARGSORT] = rig_lower_argsort,
    [RIG_OP_CONV] = rig_lower_conv,
    [RIG_OP_UNFOLD] = rig_lower_window,
    [RIG_OP_POOL] = rig_lower_window,
    [RIG_OP_RESIZE] = rig_lower_resize,
    [RIG_OP_SSM_CONV] = rig_lower_ssm_conv,
    [RIG_OP_RECURRENCE] = rig_lower_recurrence,
    [RIG_OP_REORDER] = rig_lower_reorder,
    [RIG_OP_IOTA] = rig_lower_iota,
    [RIG_OP_CUMSUM] = rig_lower_cumsum,
    [RIG_OP_SOLVE_TRI] = rig_lower_solve_tri,
    [RIG_OP_SINKHORN] = rig_lower_sinkhorn,
};

double rig_planned_seconds_of(const rig_gpu_limits *limits, const rig_draft *draft) {
    const rig_gpu_tuning *tuning = rig_tuning_of(limits);
    return fmax(draft->operations / tuning->operations_per_second,
                draft->bytes / tuning->bytes_per_second);
}

static rig_status lower_in_texels(rig_lowering *lowering) {
    rig_op op = lowering->node->op;
    if (rig_is_quantised(lowering->node->dst->type))
        return rig_fail(lowering->why, RIG_UNSUPPORTED, "its result is stored quantised");
    if (lowering->node->dst->layout == RIG_LAYOUT_OIHW4O &&
        (op != RIG_OP_COPY || lowering->node->n_terms > 0 || lowering->node->src[0]->layout))
        return rig_fail(lowering->why, RIG_UNSUPPORTED, "filters are packed only by a plain copy");
    if (op == RIG_OP_CONV)
        return rig_lower_packed_conv(lowering);
    if (op == RIG_OP_POOL && lowering->node->src[0]->layout)
        return rig_lower_window(lowering);
    if (op == RIG_OP_MAP || op == RIG_OP_COPY)
        return rig_lower_texels(lowering);
    return rig_fail(lowering->why, RIG_UNSUPPORTED, "the GPU has no packed schedule for this op");
}

rig_status rig_lower(rig_lowering *lowering) {
    const rig_node *node = lowering->node;
    if (node->op >= RIG_OP_COUNT || !lowerers[node->op])
        return rig_fail(lowering->why, RIG_UNSUPPORTED, "the GPU has no schedule for this op");
    if (rig_elements(node->result) == 0) {
        // A prompt's first batches ask for no logits, so the output matmul is empty. Its weight is
        // packed all the same, or it would get a plain copy on the device too.
        bool is_matmul = node->op == RIG_OP_MATMUL || node->op == RIG_OP_MATMUL_ID;
        lowering->wants_packing =
            is_matmul && rig_packing_of(node->src[0], lowering->limits->binding_size).n_parts > 0;
        return RIG_OK;
    }
    if (lowering->limits->is_last_resort && (node->rule || rig_has_packed_layout(node)))
        return rig_fail(lowering->why, RIG_UNSUPPORTED, "%s has failed on this device",
                        node->rule ? node->rule->provider : "a kernel like this one");
    if (node->rule)
        return rig_lower_for_library(lowering);
    if (rig_has_packed_layout(node))
        return lower_in_texels(lowering);
    bool only_moves = (node->op == RIG_OP_COPY || node->op == RIG_OP_GATHER) && node->n_terms == 0;
    if (only_moves && node->src[0]->type == node->dst->type)
        return rig_lower_move(lowering);
    if (!rig_is_quantised(node->dst->type))
        return lowerers[node->op](lowering);
    if (only_moves && node->op == RIG_OP_COPY)
        return rig_lower_quantise(lowering);
    return rig_fail(lowering->why, RIG_UNSUPPORTED,
                    "the result is stored as %s, which the GPU does only in a plain copy",
                    rig_formats[node->dst->type]->name);
}
