// The expression interpreter, as a driver's context offers it.
#include "cpu/job.h"
#include "runtime/session.h"

typedef struct epilogue {
    rig_job job; // first, so that a tile can find the values
    const float *values;
} epilogue;

static void run_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    const float *values = ((const epilogue *)job)->values;
    int64_t pitch = node->result->shape[0];
    int64_t first = rig_row_number(node->result, tile.row) * pitch + tile.column;
    rig_job_epilogue(job, node, tile, (rig_rows){values ? values + first : NULL, pitch}, thread);
}

static bool is_on_host(const rig_node *node) {
    bool is_there = node->dst->host && (!node->rows || node->rows->host);
    for (int i = 0; i < node->n_args; i++)
        is_there = is_there && node->arg[i]->host;
    return is_there && !rig_has_packed_layout(node);
}

rig_status rig_session_epilogue(rig_context *context, const rig_node *node, const float *values,
                                rig_why *why) {
    if (rig_elements(node->result) == 0)
        return RIG_OK;
    if (!is_on_host(node) || (!values && node->op != RIG_OP_MAP))
        return rig_fail(why, RIG_INVALID,
                        "the epilogue of %s needs its op's result, and plain tensors on the host",
                        node->name);
    if (!rig_can_quantize(node->dst->type))
        return rig_fail(why, RIG_UNSUPPORTED, "the epilogue of %s cannot store floats as %s",
                        node->name, rig_formats[node->dst->type]->name);
    // The registers cannot be in the workspace, since `values` may be.
    rig_session *session = (rig_session *)context;
    if (!rig_scratch_reserve(&session->registers, RIG_REGISTERS_SIZE * context->n_threads))
        return rig_fail(why, RIG_NO_MEMORY, "no memory for the epilogue of %s", node->name);
    epilogue e = {{.isa = session->target.devices[RIG_ON_CPU]->state,
                   .context = context,
                   .per_thread = session->registers.bytes,
                   .thread_stride = RIG_REGISTERS_SIZE},
                  values};
    rig_job_for_tiles(&e.job, node, 0, 1, run_tile);
    return e.job.has_bad_index ? rig_fail(why, RIG_INVALID,
                                          "%s was given an index that is out of range", node->name)
                               : RIG_OK;
}
