// Stores a node's result: converted, reshaped and scattered as its dst asks.
#include "cpu/job.h"

static int64_t stored_row_count(const rig_node *node) {
    return node->rows ? node->rows->shape[0] : node->dst->shape[1];
}

static bool keeps_rows(const rig_node *node) {
    return node->dst->shape[0] == node->result->shape[0] &&
           stored_row_count(node) == node->result->shape[1] &&
           node->dst->shape[2] == node->result->shape[2];
}

bool rig_find_in_dst(const rig_node *node, rig_tile tile, rig_strided *out) {
    const rig_tensor *dst = node->dst, *result = node->result;
    if (node->rows)
        return false;
    if (keeps_rows(node)) {
        *out = rig_blocks_of(dst, tile);
        return true;
    }
    const rig_format *format = rig_formats[dst->type];
    if (!rig_is_packed(dst) || result->shape[0] % format->block_length != 0)
        return false;
    int64_t flat = rig_row_number(result, tile.row) * result->shape[0] + tile.column;
    *out = (rig_strided){dst->host + rig_row_size(dst->type, flat), format->block_size,
                         rig_row_size(dst->type, result->shape[0])};
    return true;
}

float *rig_floats_of_dst(const rig_node *node, rig_tile tile, int64_t *out_pitch) {
    rig_strided to;
    if (node->dst->type != RIG_TYPE_F32 || !rig_find_in_dst(node, tile, &to) ||
        (to.step != sizeof(float) && tile.width > 1))
        return NULL;
    *out_pitch = to.pitch / (int64_t)sizeof(float);
    return (float *)to.first;
}

// Rows of one element, as a transposed cache has. False if an index is out of range.
static inline __attribute__((always_inline)) bool
scatter_elements(rig_strided to, int64_t n_places, rig_strided from, int size, rig_type index_type,
                 const char *indices, int64_t index_stride, int64_t count) {
    for (int64_t i = 0; i < count; i++) {
        int64_t index = rig_index_at(index_type, indices + i * index_stride);
        if ((uint64_t)index >= (uint64_t)n_places)
            return false;
        memcpy(to.first + index * to.pitch, from.first + i * from.pitch, size);
    }
    return true;
}

// Here the tile is one of dst's, before its rows are scattered.
static void scatter(rig_job *job, const rig_node *node, rig_tile tile, rig_strided from) {
    const rig_tensor *dst = node->dst, *rows = node->rows;
    const char *indices =
        rig_row_start(rows, rig_repeated_row(rows, (rig_row){tile.row.j, tile.row.k, 0})) +
        tile.row.i * rows->stride[0];
    tile.row.i = 0;
    rig_strided to = rig_blocks_of(dst, tile);
    int size = rig_formats[dst->type]->block_size;
    int64_t count = rig_blocks(dst->type, tile.width);
    bool is_in_range = true;
    if (tile.width == 1 && size == 2) {
        is_in_range = scatter_elements(to, dst->shape[1], from, 2, rows->type, indices,
                                       rows->stride[0], tile.n_rows);
    } else if (tile.width == 1 && size == 4) {
        is_in_range = scatter_elements(to, dst->shape[1], from, 4, rows->type, indices,
                                       rows->stride[0], tile.n_rows);
    } else {
        for (int64_t r = 0; r < tile.n_rows && is_in_range; r++) {
            int64_t index = rig_index_at(rows->type, indices + r * rows->stride[0]);
            is_in_range = index >= 0 && index < dst->shape[1];
            if (is_in_range)
                rig_copy_strided(to.first + index * to.pitch, to.step, from.first + r * from.pitch,
                                 from.step, size, count);
        }
    }
    if (!is_in_range)
        job->has_bad_index = true;
}

// Stores elements from number `flat` of the result on, in as many of dst's rows as they reach.
static void store_reshaped(rig_job *job, const rig_node *node, int64_t flat, char *blocks,
                           int64_t step, int64_t count) {
    const rig_tensor *dst = node->dst;
    int64_t n_rows = stored_row_count(node), length = dst->shape[0];
    while (count > 0) {
        int64_t number = flat / length, matrix = number / n_rows;
        rig_tile tile = {{number % n_rows, matrix % dst->shape[2], matrix / dst->shape[2]},
                         1,
                         flat % length,
                         rig_min(count, length - flat % length)};
        if (tile.width == length)
            tile.n_rows = rig_min(count / length, n_rows - tile.row.i);
        rig_strided from = {blocks, step, rig_blocks(dst->type, tile.width) * step};
        if (node->rows)
            scatter(job, node, tile, from);
        else
            rig_copy_blocks(job->isa, rig_blocks_of(dst, tile), from,
                            rig_formats[dst->type]->block_size, rig_blocks(dst->type, tile.width),
                            tile.n_rows);
        blocks += tile.n_rows * from.pitch;
        flat += tile.n_rows * tile.width;
        count -= tile.n_rows * tile.width;
    }
}

void rig_job_store_blocks(rig_job *job, const rig_node *node, rig_tile tile, rig_strided blocks) {
    const rig_tensor *result = node->result;
    int64_t count = rig_blocks(node->dst->type, tile.width);
    rig_strided to;
    if (rig_find_in_dst(node, tile, &to)) {
        rig_copy_blocks(job->isa, to, blocks, rig_formats[node->dst->type]->block_size, count,
                        tile.n_rows);
        return;
    }
    if (node->rows && keeps_rows(node)) {
        scatter(job, node, tile, blocks);
        return;
    }
    int64_t flat = rig_row_number(result, tile.row) * result->shape[0] + tile.column;
    if (count == 1)
        blocks.step = blocks.pitch;
    if (tile.width == result->shape[0] && blocks.pitch == count * blocks.step) {
        tile.width *= tile.n_rows;
        tile.n_rows = 1;
    }
    for (int64_t r = 0; r < tile.n_rows; r++)
        store_reshaped(job, node, flat + r * result->shape[0], blocks.first + r * blocks.pitch,
                       blocks.step, tile.width);
}

// Long rows are converted straight into their places. False if this one's is not in one piece.
static bool convert_in_place(rig_job *job, const rig_node *node, rig_tile row,
                             const float *values) {
    const rig_tensor *dst = node->dst;
    rig_strided to;
    if (node->rows && keeps_rows(node)) {
        rig_row at = rig_repeated_row(node->rows, (rig_row){row.row.j, row.row.k, 0});
        row.row.i = rig_index_in(node->rows, row.row.i, at);
        if (row.row.i < 0 || row.row.i >= dst->shape[1])
            return false;
        to = rig_blocks_of(dst, row);
    } else if (!rig_find_in_dst(node, row, &to)) {
        return false;
    }
    if (to.step != rig_formats[dst->type]->block_size)
        return false;
    job->isa->quantize(dst->type, values, to.first, row.width);
    return true;
}

// At most a register's worth.
static void convert_and_store(rig_job *job, const rig_node *node, rig_tile tile, rig_rows values) {
    rig_type type = node->dst->type;
    float encoded[RIG_REGISTER_LENGTH]; // no encodable type is wider than a float
    if (values.pitch != tile.width && tile.n_rows > 1) {
        float packed[RIG_REGISTER_LENGTH];
        int64_t size = tile.width * (int64_t)sizeof(float);
        rig_copy_strided((char *)packed, size, (const char *)values.first,
                         values.pitch * (int64_t)sizeof(float), size, tile.n_rows);
        job->isa->quantize(type, packed, encoded, tile.n_rows * tile.width);
    } else {
        job->isa->quantize(type, values.first, encoded, tile.n_rows * tile.width);
    }
    rig_strided blocks = {(char *)encoded, rig_formats[type]->block_size,
                          rig_row_size(type, tile.width)};
    rig_job_store_blocks(job, node, tile, blocks);
}

void rig_job_store(rig_job *job, const rig_node *node, rig_tile tile, rig_rows values) {
    if (node->dst->type == RIG_TYPE_F32) {
        rig_strided blocks = {(char *)values.first, sizeof(float),
                              values.pitch * (int64_t)sizeof(float)};
        rig_job_store_blocks(job, node, tile, blocks);
        return;
    }
    bool is_long = tile.width > RIG_REGISTER_LENGTH / 2;
    int64_t height = is_long ? 1 : RIG_REGISTER_LENGTH / tile.width;
    for (int64_t r = 0; r < tile.n_rows; r += height) {
        rig_tile piece = {{tile.row.i + r, tile.row.j, tile.row.k},
                          rig_min(height, tile.n_rows - r),
                          tile.column,
                          tile.width};
        const float *first = values.first + r * values.pitch;
        if (is_long && convert_in_place(job, node, piece, first))
            continue;
        for (int64_t c = 0; c < tile.width; c += RIG_REGISTER_LENGTH) {
            piece.column = tile.column + c;
            piece.width = rig_min(RIG_REGISTER_LENGTH, tile.width - c);
            convert_and_store(job, node, piece, (rig_rows){first + c, values.pitch});
        }
    }
}
