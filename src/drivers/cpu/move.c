// Copy and gather, whose results are rows of their source.
#include "drivers/cpu/axes.h"
#include "drivers/cpu/ops.h"

enum { BATCH = 4 * RIG_REGISTER_LENGTH, WIDE_TILE = 4 * BATCH };

static bool keeps_bytes(const rig_node *node) {
    return node->n_terms == 0 && node->src[0]->type == node->dst->type;
}

static void convert_piece(rig_job *job, const rig_node *node, rig_tile piece, rig_row from,
                          int thread) {
    const rig_tensor *source = node->src[0];
    rig_tile read = {from, piece.n_rows, piece.column, piece.width};
    if (rig_has_float_rows(source)) {
        rig_rows values = {(const float *)rig_blocks_of(source, read).first,
                           source->stride[1] / (int64_t)sizeof(float)};
        rig_job_epilogue(job, node, piece, values, thread);
        return;
    }
    int64_t pitch;
    float *in_place = node->n_terms == 0 ? rig_floats_of_dst(node, piece, &pitch) : NULL;
    if (in_place) {
        rig_job_read_tile(job, source, read, in_place, pitch);
        return;
    }
    float *values = rig_job_scratch(job, thread);
    int64_t height = rig_max(1, BATCH / piece.width), end = piece.row.i + piece.n_rows;
    for (; piece.row.i < end; piece.row.i += height, read.row.i += height) {
        read.n_rows = piece.n_rows = rig_min(height, end - piece.row.i);
        rig_job_read_tile(job, source, read, values, piece.width);
        rig_job_epilogue(job, node, piece, (rig_rows){values, piece.width}, thread);
    }
}

static void copy_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    if (keeps_bytes(node))
        rig_job_store_blocks(job, node, tile, rig_blocks_of(node->src[0], tile));
    else
        convert_piece(job, node, tile, tile.row, thread);
}

// -1, which gives zeros, if the id is out of range.
static int64_t id_of(rig_job *job, const rig_node *node, const char *ids, int64_t row) {
    int32_t id = *(const int32_t *)(ids + row * node->src[1]->stride[0]);
    if (id >= -1 && id < node->src[0]->shape[1])
        return id;
    job->has_bad_index = true;
    return -1;
}

// Copies a tile's rows, or with `converts` makes floats of them.
static void collect(rig_job *job, const rig_node *node, rig_tile tile, const char *ids,
                    bool converts, rig_strided to) {
    const rig_tensor *table = node->src[0];
    int size = rig_formats[table->type]->block_size;
    int64_t count = rig_blocks(table->type, tile.width);
    int64_t row_size = converts ? tile.width * (int64_t)sizeof(float) : count * size;
    rig_strided from =
        rig_blocks_of(table, (rig_tile){{0, tile.row.j, tile.row.k}, 0, tile.column, 0});
    for (int64_t r = 0; r < tile.n_rows; r++, to.first += to.pitch) {
        int64_t id = id_of(job, node, ids, tile.row.i + r);
        if (id < 0)
            memset(to.first, 0, row_size);
        else if (converts)
            job->isa->dequantize(table->type, from.first + id * from.pitch, (float *)to.first,
                                 tile.width);
        else if (row_size == 4) // constant sizes become single moves
            memcpy(to.first, from.first + id * from.pitch, 4);
        else if (row_size == 2)
            memcpy(to.first, from.first + id * from.pitch, 2);
        else if (from.step == size)
            memcpy(to.first, from.first + id * from.pitch, row_size);
        else
            rig_copy_strided(to.first, size, from.first + id * from.pitch, from.step, size, count);
    }
}

// Short rows are collected first, so that they share one conversion and one store.
static void gather_short_rows(rig_job *job, const rig_node *node, rig_tile tile, const char *ids,
                              int thread) {
    const rig_tensor *table = node->src[0];
    int size = rig_formats[table->type]->block_size;
    int64_t collected[RIG_REGISTER_LENGTH];
    rig_strided rows = {(char *)collected, size, tile.width * size};
    collect(job, node, tile, ids, false, rows);
    if (keeps_bytes(node)) {
        rig_job_store_blocks(job, node, tile, rows);
        return;
    }
    float *values = rig_job_scratch(job, thread);
    job->isa->dequantize(table->type, collected, values, tile.n_rows * tile.width);
    rig_job_epilogue(job, node, tile, (rig_rows){values, tile.width}, thread);
}

static void gather_row(rig_job *job, const rig_node *node, rig_tile row, int64_t id, int thread) {
    static const int64_t zeros[RIG_MAX_BLOCK_LENGTH];
    rig_tile from = {{id, row.row.j, row.row.k}, 1, row.column, row.width};
    if (keeps_bytes(node)) {
        rig_job_store_blocks(job, node, row,
                             id < 0 ? (rig_strided){(char *)zeros, 0, 0}
                                    : rig_blocks_of(node->src[0], from));
    } else if (id < 0) {
        float *values = rig_job_scratch(job, thread);
        rig_fill(values, 0, row.width);
        rig_job_epilogue(job, node, row, (rig_rows){values, 0}, thread);
    } else {
        convert_piece(job, node, row, from.row, thread);
    }
}

static void gather_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    const char *ids = rig_row_start(node->src[1], (rig_row){tile.row.j, tile.row.k, 0});
    bool converts = node->dst->type == RIG_TYPE_F32 && !keeps_bytes(node) &&
                    tile.width > RIG_CHUNK && node->n_terms == 0 &&
                    rig_has_packed_rows(node->src[0]);
    rig_strided to;
    if ((converts || keeps_bytes(node)) && rig_find_in_dst(node, tile, &to) &&
        to.step == rig_formats[node->dst->type]->block_size) {
        collect(job, node, tile, ids, converts, to);
        return;
    }
    bool is_short = tile.width <= RIG_CHUNK && !rig_is_quantised(node->src[0]->type);
    int64_t height = is_short ? RIG_REGISTER_LENGTH / tile.width : 1;
    for (int64_t end = tile.row.i + tile.n_rows; tile.row.i < end; tile.row.i += height) {
        tile.n_rows = rig_min(height, end - tile.row.i);
        if (is_short)
            gather_short_rows(job, node, tile, ids, thread);
        else
            gather_row(job, node, tile, id_of(job, node, ids, tile.row.i), thread);
    }
}

bool rig_run_move(rig_job *job, const rig_node *node) {
    rig_simplified room;
    room.is_transposed = false;
    if (node->op == RIG_OP_COPY)
        node = rig_simplify_axes(node, &room);
    int64_t width = room.is_transposed ? RIG_CHUNK : WIDE_TILE;
    if (!rig_job_reserve(job, 0, WIDE_TILE * sizeof(float)))
        return false;
    rig_job_for_tiles(job, node, width, 1, node->op == RIG_OP_COPY ? copy_tile : gather_tile);
    return true;
}
