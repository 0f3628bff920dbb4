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

// Stores single blocks to consecutive rows of one matrix, which share the work of finding it.
static void scatter_blocks(rig_job *job, const rig_node *node, rig_row first, const char *blocks,
                           int64_t stride, int64_t count) {
    const rig_tensor *dst = node->dst, *rows = node->rows;
    const char *indices =
        rig_row_start(rows, rig_repeated_row(rows, (rig_row){first.j, first.k, 0}));
    char *matrix = rig_row_start(dst, (rig_row){0, first.j, first.k});
    int size = rig_formats[dst->type]->block_size;
    for (int64_t i = 0; i < count; i++) {
        int64_t index = rig_index_at(rows->type, indices + (first.i + i) * rows->stride[0]);
        if (index < 0 || index >= dst->shape[1])
            job->has_bad_index = true;
        else
            rig_copy_block(matrix + index * dst->stride[1], blocks + i * stride, size);
    }
}

void rig_job_store_blocks(rig_job *job, const rig_node *node, int64_t flat, const char *blocks,
                          int64_t stride, int64_t count) {
    const rig_tensor *dst = node->dst;
    int size = rig_formats[dst->type]->block_size;
    if (!node->rows && rig_is_packed(dst)) {
        rig_copy_strided(dst->host + rig_row_size(dst->type, flat), size, blocks, stride, size,
                         count);
        return;
    }
    int64_t n_rows = stored_row_count(node), number = flat / dst->shape[0];
    int64_t per_row = rig_blocks(dst->type, dst->shape[0]);
    int64_t first = rig_blocks(dst->type, flat % dst->shape[0]);
    rig_row row = {number % n_rows, number / n_rows % dst->shape[2],
                   number / n_rows / dst->shape[2]};
    for (int64_t done = 0, length; done < count; done += length, first = 0) {
        if (per_row == 1 && node->rows) {
            length = rig_min(count - done, n_rows - row.i);
            scatter_blocks(job, node, row, blocks + done * stride, stride, length);
            row.i += length - 1;
        } else {
            length = rig_min(count - done, per_row - first);
            char *start = stored_row(job, node, row);
            if (!start)
                return;
            rig_copy_strided(start + first * dst->stride[0], dst->stride[0], blocks + done * stride,
                             stride, size, length);
        }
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
