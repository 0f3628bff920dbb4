// What all work on the processor shares: scratch memory, reading operands, and finishing a tile.
#ifndef RIG_CPU_JOB_H
#define RIG_CPU_JOB_H

#include "cpu/isa.h"
#include "ir/shapes.h"
#include "util/four.h"
#include "util/util.h"

#include <stdatomic.h>
#include <string.h>

// Floats in each of the registers, which hold an expression's operands when they must be copied.
enum { RIG_REGISTER_LENGTH = 512 };
#define RIG_REGISTERS_SIZE (sizeof(float) * RIG_MAX_TERMS * RIG_REGISTER_LENGTH)

// One kernel's run.
typedef struct rig_job {
    const rig_cpu_isa *isa;
    rig_context *context;
    char *shared, *per_thread;
    size_t thread_stride;
    bool has_own_packing; // so a node's `packed` is not another driver's
    atomic_bool has_bad_index;
} rig_job;

// Sets `shared`, and what rig_job_scratch() gives. False if memory ran out.
bool rig_job_reserve(rig_job *job, size_t shared_size, size_t per_thread_size);
void *rig_job_scratch(const rig_job *job, int thread);
float *rig_job_registers(const rig_job *job, int thread);

// Carves an aligned piece out of scratch memory. Running the same calls with a NULL base first
// measures the whole, and gives pointers that must not be used.
typedef struct rig_carver {
    char *base;
    size_t used;
} rig_carver;

static inline void *rig_carve(rig_carver *carver, size_t size) {
    static const max_align_t nowhere;
    size_t start = carver->used;
    carver->used += rig_align(size);
    return carver->base ? carver->base + start : (void *)&nowhere;
}

static inline char *rig_row_start(const rig_tensor *tensor, rig_row row) {
    return tensor->host + rig_row_offset(tensor, row.i, row.j, row.k);
}

static inline int64_t rig_wrap(int64_t index, int64_t length) {
    if (index < length)
        return index;
    return length == 1 ? 0 : index % length;
}

static inline rig_row rig_repeated_row(const rig_tensor *tensor, rig_row row) {
    return (rig_row){rig_wrap(row.i, tensor->shape[1]), rig_wrap(row.j, tensor->shape[2]),
                     rig_wrap(row.k, tensor->shape[3])};
}

static inline int64_t rig_index_in(const rig_tensor *indices, int64_t column, rig_row row) {
    return rig_index_at(indices->type, rig_row_start(indices, row) + column * indices->stride[0]);
}

static inline bool rig_has_float_rows(const rig_tensor *tensor) {
    return tensor->type == RIG_TYPE_F32 && rig_has_packed_rows(tensor);
}

static inline void rig_fill(float *out, float value, int64_t count) {
    for (; count >= 16; count -= 16, out += 16) {
        rig_f32x4 *to = (rig_f32x4 *)out;
        to[0] = to[1] = to[2] = to[3] = (rig_f32x4){value, value, value, value};
    }
    for (int64_t i = 0; i < count; i++)
        out[i] = value;
}

// Converts part of a row to floats. `column` and `count` are whole blocks.
void rig_job_read(const rig_job *job, const rig_tensor *tensor, rig_row row, int64_t column,
                  int64_t count, float *out);

// A whole row as floats: where it lies if it can be, and otherwise in `spare`.
static inline const float *rig_job_row(const rig_job *job, const rig_tensor *tensor, rig_row row,
                                       float *spare) {
    if (rig_has_float_rows(tensor))
        return (const float *)rig_row_start(tensor, row);
    rig_job_read(job, tensor, row, 0, tensor->shape[0], spare);
    return spare;
}

// Copies `count` items of `size` bytes between two strided arrays.
void rig_copy_strided(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                      int64_t size, int64_t count);

// Blocks in rows, with their distances in bytes.
typedef struct rig_strided {
    char *first;
    int64_t step, pitch;
} rig_strided;

// Copies `n_rows` rows of `count` blocks of `size` bytes, in whichever order suits both.
void rig_copy_blocks(const rig_cpu_isa *isa, rig_strided to, rig_strided from, int size,
                     int64_t count, int64_t n_rows);

// Part of a node's result: rows that follow one another along axis 1.
typedef struct rig_tile {
    rig_row row;
    int64_t n_rows, column, width;
} rig_tile;

// Where a tile of a tensor lies.
static inline rig_strided rig_blocks_of(const rig_tensor *tensor, rig_tile tile) {
    return (rig_strided){rig_row_start(tensor, tile.row) +
                             rig_blocks(tensor->type, tile.column) * tensor->stride[0],
                         tensor->stride[0], tensor->stride[1]};
}

// Converts a tile of a tensor to floats, in rows that are `pitch` apart.
void rig_job_read_tile(const rig_job *job, const rig_tensor *tensor, rig_tile tile, float *out,
                       int64_t pitch);

// Steps 2 and 3 of a node, for a tile whose step 1 gave `values` (anything, for a map). A tile's
// columns must be whole blocks of dst.
void rig_job_epilogue(rig_job *job, const rig_node *node, rig_tile tile, rig_rows values,
                      int thread);
// The same for any rows, which are listed in place of tile.row.
void rig_job_epilogue_rows(rig_job *job, const rig_node *node, const rig_row *rows, rig_tile tile,
                           rig_rows values, int thread);
// Step 3 alone.
void rig_job_store(rig_job *job, const rig_node *node, rig_tile tile, rig_rows values);
// Step 3 for blocks that have dst's type already.
void rig_job_store_blocks(rig_job *job, const rig_node *node, rig_tile tile, rig_strided blocks);
// Where a tile goes. False if its rows are scattered, or are not rows of dst.
bool rig_find_in_dst(const rig_node *node, rig_tile tile, rig_strided *out);
// The same if step 3 only puts rows of floats there; otherwise NULL.
float *rig_floats_of_dst(const rig_node *node, rig_tile tile, int64_t *out_pitch);

typedef void rig_row_fn(rig_job *job, const rig_node *node, rig_row row, float *out, void *data);

// All three steps, where `compute` does step 1 for one row of the tile. Short rows share their
// epilogue, and rows that need none are made in place. `spare` has room for one.
static inline __attribute__((always_inline)) void
rig_job_by_rows(rig_job *job, const rig_node *node, rig_tile tile, rig_row_fn *compute, void *data,
                float *spare, int thread) {
    float batch[2 * RIG_REGISTER_LENGTH];
    int64_t pitch, height = tile.n_rows, end = tile.row.i + tile.n_rows;
    float *in_place = node->n_terms == 0 ? rig_floats_of_dst(node, tile, &pitch) : NULL;
    float *values = in_place;
    if (!in_place) {
        pitch = tile.width;
        height = tile.n_rows > 1 ? rig_max(1, (int64_t)RIG_COUNT_OF(batch) / pitch) : 1;
        values = height > 1 ? batch : spare;
    }
    for (; tile.row.i < end; tile.row.i += height) {
        tile.n_rows = rig_min(height, end - tile.row.i);
        for (int64_t r = 0; r < tile.n_rows; r++)
            compute(job, node, (rig_row){tile.row.i + r, tile.row.j, tile.row.k},
                    values + r * pitch, data);
        if (!in_place)
            rig_job_epilogue(job, node, tile, (rig_rows){values, pitch}, thread);
    }
}

// Calls `compute` on tiles up to `width` wide (0 for any width) that cover a node's result, sharing
// them among the threads if they are worth it; `effort` is the relative cost of one element. Memory
// must be reserved first.
typedef void rig_tile_fn(rig_job *job, const rig_node *node, rig_tile tile, int thread);
void rig_job_for_tiles(rig_job *job, const rig_node *node, int64_t width, int64_t effort,
                       rig_tile_fn *compute);

// Uses result->shape[0] floats of the thread's scratch.
rig_tile_fn rig_norm_tile;

#endif
