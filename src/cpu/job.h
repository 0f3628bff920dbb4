// What all work on the processor shares: scratch memory, reading operands, and finishing a tile.
#ifndef RIG_CPU_JOB_H
#define RIG_CPU_JOB_H

#include "cpu/isa.h"
#include "ir/shapes.h"
#include "util/util.h"

#include <stdatomic.h>
#include <string.h>

// Floats in each of the expression interpreter's registers.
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
    typedef float four __attribute__((vector_size(16), aligned(4), may_alias));
    int64_t i = 0;
    for (; i + 16 <= count; i += 16) {
        four *to = (four *)(out + i);
        to[0] = to[1] = to[2] = to[3] = (four){value, value, value, value};
    }
    for (; i < count; i++)
        out[i] = value;
}

// Converts part of a row to floats. `column` and `count` are whole blocks.
void rig_job_read(const rig_job *job, const rig_tensor *tensor, rig_row row, int64_t column,
                  int64_t count, float *out);
// A whole row as floats: where it lies if it can be, and otherwise in `spare`.
const float *rig_job_row(const rig_job *job, const rig_tensor *tensor, rig_row row, float *spare);

// Constant sizes become single moves.
static inline void rig_copy_block(char *to, const char *from, int size) {
    if (size == 4)
        memmove(to, from, 4);
    else if (size == 2)
        memmove(to, from, 2);
    else
        memmove(to, from, size);
}

// Copies `count` items of `size` bytes between two strided arrays.
void rig_copy_strided(char *to, int64_t to_stride, const char *from, int64_t from_stride, int size,
                      int64_t count);

// Part of a node's result: rows that follow one another along axis 1.
typedef struct rig_tile {
    rig_row row;
    int64_t n_rows, column, width;
} rig_tile;

// Steps 2 and 3 of a node, for a tile whose step 1 gave `values` (anything, for a map). A tile's
// columns must be whole blocks of dst.
void rig_job_epilogue(rig_job *job, const rig_node *node, rig_tile tile, rig_rows values,
                      int thread);
// The same for any rows, which are listed in place of tile.row.
void rig_job_epilogue_rows(rig_job *job, const rig_node *node, const rig_row *rows, rig_tile tile,
                           rig_rows values, int thread);
// Step 3 alone.
void rig_job_store(rig_job *job, const rig_node *node, rig_tile tile, rig_rows values);
// Step 3 for blocks that have dst's type already, starting at element number `flat` of the result.
void rig_job_store_blocks(rig_job *job, const rig_node *node, int64_t flat, const char *blocks,
                          int64_t stride, int64_t count);

// Calls `compute` on tiles up to `width` wide that cover a node's result, sharing them among the
// threads if they are worth it; `effort` is the relative cost of one element. Memory must be
// reserved first.
typedef void rig_tile_fn(rig_job *job, const rig_node *node, rig_tile tile, int thread);
void rig_job_for_tiles(rig_job *job, const rig_node *node, int64_t width, int64_t effort,
                       rig_tile_fn *compute);

// Uses result->shape[0] floats of the thread's scratch.
rig_tile_fn rig_norm_tile;

#endif
