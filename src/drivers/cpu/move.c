// Copy and gather, whose results are rows of their source.
#include "drivers/cpu/ops.h"

// A transposed source is read in narrow tiles, so that each cache line serves many rows.
enum { WIDE_TILE = 4096, NARROW_TILE = 256 };

static void move_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    const rig_tensor *source = node->src[0];
    bool keeps_bytes = node->n_terms == 0 && source->type == node->dst->type;
    if (!keeps_bytes && node->op == RIG_OP_COPY && rig_has_float_rows(source)) {
        rig_rows values = {(const float *)rig_row_start(source, tile.row) + tile.column,
                           source->stride[1] / (int64_t)sizeof(float)};
        rig_job_epilogue(job, node, tile, values, thread);
        return;
    }
    float *values = rig_job_scratch(job, thread);
    rig_tile one_row = {tile.row, 1, tile.column, tile.width};
    for (; one_row.row.i < tile.row.i + tile.n_rows; one_row.row.i++) {
        rig_row from = one_row.row;
        if (node->op == RIG_OP_GATHER)
            from.i = rig_index_in(node->src[1], from.i, (rig_row){from.j, from.k, 0});
        if (from.i < -1 || from.i >= source->shape[1]) {
            job->has_bad_index = true;
        } else if (keeps_bytes) {
            static const int64_t zeros[RIG_MAX_BLOCK_LENGTH];
            int64_t flat =
                rig_row_number(node->result, one_row.row) * source->shape[0] + tile.column;
            int64_t stride = from.i < 0 ? 0 : source->stride[0];
            const char *blocks = from.i < 0 ? (const char *)zeros : rig_row_start(source, from);
            rig_job_store_blocks(job, node, flat,
                                 blocks + rig_blocks(source->type, tile.column) * stride, stride,
                                 rig_blocks(source->type, tile.width));
        } else {
            if (from.i < 0)
                rig_fill(values, 0, tile.width);
            else
                rig_job_read(job, source, from, tile.column, tile.width, values);
            rig_job_epilogue(job, node, one_row, (rig_rows){values, 0}, thread);
        }
    }
}

bool rig_run_move(rig_job *job, const rig_node *node) {
    if (!rig_job_reserve(job, 0, WIDE_TILE * sizeof(float)))
        return false;
    rig_job_for_tiles(job, node, rig_has_packed_rows(node->src[0]) ? WIDE_TILE : NARROW_TILE, 1,
                      move_tile);
    return true;
}
