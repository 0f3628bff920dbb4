// Stores a node's result: converted, reshaped and scattered as its dst asks.
#include "cpu/job.h"

// NULL if a row index is out of range.
static inline char *stored_row(rig_job *job, const rig_node *node, rig_row row) {
    if (node->rows) {
        row.i = rig_index_in(node->rows, row.i,
                             rig_repeated_row(node->rows, (rig_row){row.j, row.k, 0}));
        if (row.i < 0 || row.i >= node->dst->shape[1]) {
            job->has_bad_index = true;
            return NULL;
        }
    }
    return rig_row_start(node->dst, row);
}

static int64_t stored_row_count(const rig_node *node) {
    return node->rows ? node->rows->shape[0] : node->dst->shape[1];
}

void rig_job_store_blocks(rig_job *job, const rig_node *node, int64_t flat, const char *blocks,
                          int64_t stride, int64_t count) {
    const rig_tensor *dst = node->dst;
    int64_t n_rows = stored_row_count(node), number = flat / dst->shape[0];
    int64_t per_row = rig_blocks(dst->type, dst->shape[0]);
    int64_t first = rig_blocks(dst->type, flat % dst->shape[0]);
    rig_row row = {number % n_rows, number / n_rows % dst->shape[2],
                   number / n_rows / dst->shape[2]};
    for (int64_t done = 0, length; done < count; done += length, first = 0) {
        length = rig_min(count - done, per_row - first);
        char *start = stored_row(job, node, row);
        if (!start)
            return;
        rig_copy_strided(start + first * dst->stride[0], dst->stride[0], blocks + done * stride,
                         stride, rig_formats[dst->type]->block_size, length);
        if (++row.i < n_rows)
            continue;
        row =
            row.j + 1 < dst->shape[2] ? (rig_row){0, row.j + 1, row.k} : (rig_row){0, 0, row.k + 1};
    }
}

static void store_reshaped(rig_job *job, const rig_node *node, int64_t flat, const float *values,
                           int64_t count) {
    rig_type type = node->dst->type;
    float encoded[RIG_REGISTER_LENGTH]; // no encodable type is wider than a float
    for (int64_t done = 0; done < count; done += RIG_REGISTER_LENGTH) {
        int64_t length = rig_min(RIG_REGISTER_LENGTH, count - done);
        job->isa->quantize(type, values + done, encoded, length);
        rig_job_store_blocks(job, node, flat + done, (const char *)encoded,
                             rig_formats[type]->block_size, rig_blocks(type, length));
    }
}

void rig_job_store(rig_job *job, const rig_node *node, rig_tile tile, rig_rows values) {
    const rig_tensor *dst = node->dst, *result = node->result;
    bool keeps_rows = rig_has_packed_rows(dst) && dst->shape[0] == result->shape[0] &&
                      stored_row_count(node) == result->shape[1] &&
                      dst->shape[2] == result->shape[2];
    int64_t offset = rig_row_size(dst->type, tile.column);
    for (int64_t r = 0; r < tile.n_rows; r++, tile.row.i++) {
        const float *from = values.first + r * values.pitch;
        if (!keeps_rows) {
            int64_t flat = rig_row_number(result, tile.row) * result->shape[0] + tile.column;
            store_reshaped(job, node, flat, from, tile.width);
            continue;
        }
        char *start = stored_row(job, node, tile.row);
        if (start)
            job->isa->quantize(dst->type, from, start + offset, tile.width);
    }
}
