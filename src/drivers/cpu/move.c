// Copy and gather, whose results are rows of their source.
#include "drivers/cpu/ops.h"

// A transposed source is read in narrow tiles, so that each cache line serves many rows.
enum { WIDE_TILE = 4096, NARROW_TILE = 256 };

// Rows of one element are collected first, so that they share one store.
static void move_elements(rig_job *job, const rig_node *node, rig_tile tile, char *collected) {
    const rig_tensor *source = node->src[0];
    int size = rig_formats[source->type]->block_size;
    int64_t flat = rig_row_number(node->result, tile.row);
    if (node->op == RIG_OP_COPY) {
        rig_job_store_blocks(job, node, flat, rig_row_start(source, tile.row), source->stride[1],
                             tile.n_rows);
        return;
    }
    const char *matrix = rig_row_start(source, (rig_row){0, tile.row.j, tile.row.k});
    const char *ids = rig_row_start(node->src[1], (rig_row){tile.row.j, tile.row.k, 0});
    for (int64_t i = 0; i < tile.n_rows; i++) {
        static const char zeros[sizeof(int64_t)];
        int32_t id = *(const int32_t *)(ids + (tile.row.i + i) * node->src[1]->stride[0]);
        bool is_real = id >= 0 && id < source->shape[1];
        if (!is_real && id != -1)
            job->has_bad_index = true;
        rig_copy_block(collected + i * size, is_real ? matrix + id * source->stride[1] : zeros,
                       size);
    }
    rig_job_store_blocks(job, node, flat, collected, size, tile.n_rows);
}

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
    if (keeps_bytes && source->shape[0] == 1) {
        enum { AT_ONCE = WIDE_TILE * sizeof(float) / sizeof(int64_t) };
        for (int64_t end = tile.row.i + tile.n_rows; tile.row.i < end; tile.row.i += AT_ONCE) {
            tile.n_rows = rig_min(AT_ONCE, end - tile.row.i);
            move_elements(job, node, tile, (char *)values);
        }
        return;
    }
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
