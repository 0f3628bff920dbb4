#include "cpu/job.h"

#include <string.h>

// Less work than this, in elements, is done sooner than another thread can fetch it.
enum { TASK_ELEMENTS = 8192 };

bool rig_job_reserve(rig_job *job, size_t shared_size, size_t per_thread_size) {
    job->thread_stride = RIG_REGISTERS_SIZE + rig_align(per_thread_size);
    size_t all_threads = job->thread_stride * job->context->n_threads;
    job->per_thread = job->context->workspace(job->context, all_threads + shared_size);
    job->shared = job->per_thread ? job->per_thread + all_threads : NULL;
    return job->per_thread != NULL;
}

float *rig_job_registers(const rig_job *job, int thread) {
    return (float *)(job->per_thread + thread * job->thread_stride);
}

void *rig_job_scratch(const rig_job *job, int thread) {
    return job->per_thread + thread * job->thread_stride + RIG_REGISTERS_SIZE;
}

static inline void copy_each(char *to, int64_t to_stride, const char *from, int64_t from_stride,
                             int size, int64_t count) {
    for (int64_t i = 0; i < count; i++)
        memmove(to + i * to_stride, from + i * from_stride, size);
}

void rig_copy_strided(char *to, int64_t to_stride, const char *from, int64_t from_stride, int size,
                      int64_t count) {
    if (count > 1 && to_stride == size && from_stride == size)
        memmove(to, from, count * size);
    else if (size == 4) // constant sizes become single moves
        copy_each(to, to_stride, from, from_stride, 4, count);
    else if (size == 2)
        copy_each(to, to_stride, from, from_stride, 2, count);
    else
        copy_each(to, to_stride, from, from_stride, size, count);
}

void rig_job_read(const rig_job *job, const rig_tensor *tensor, rig_row row, int64_t column,
                  int64_t count, float *out) {
    rig_type type = tensor->type;
    const char *first = rig_row_start(tensor, row) + rig_blocks(type, column) * tensor->stride[0];
    if (rig_has_packed_rows(tensor)) {
        job->isa->dequantize(type, first, out, count);
        return;
    }
    int64_t packed[RIG_MAX_BLOCK_LENGTH];
    int size = rig_formats[type]->block_size;
    for (int64_t done = 0; done < count; done += RIG_MAX_BLOCK_LENGTH) {
        int64_t length = rig_min(RIG_MAX_BLOCK_LENGTH, count - done);
        rig_copy_strided((char *)packed, size, first + rig_blocks(type, done) * tensor->stride[0],
                         tensor->stride[0], size, rig_blocks(type, length));
        job->isa->dequantize(type, packed, out + done, length);
    }
}

const float *rig_job_row(const rig_job *job, const rig_tensor *tensor, rig_row row, float *spare) {
    if (rig_has_float_rows(tensor))
        return (const float *)rig_row_start(tensor, row);
    rig_job_read(job, tensor, row, 0, tensor->shape[0], spare);
    return spare;
}

typedef struct tiling {
    rig_job *job;
    const rig_node *node;
    rig_tile_fn *compute;
    int64_t width, height;
    int64_t across, down, n_tiles, tiles_per_task;
} tiling;

static void run_tiles(void *data, int64_t task, int thread) {
    const tiling *t = data;
    const int64_t *shape = t->node->result->shape;
    int64_t end = rig_min((task + 1) * t->tiles_per_task, t->n_tiles);
    for (int64_t number = task * t->tiles_per_task; number < end; number++) {
        int64_t band = number / t->across, matrix = band / t->down;
        rig_tile tile = {.row = {band % t->down * t->height, matrix % shape[2], matrix / shape[2]},
                         .column = number % t->across * t->width};
        tile.n_rows = rig_min(t->height, shape[1] - tile.row.i);
        tile.width = rig_min(t->width, shape[0] - tile.column);
        t->compute(t->job, t->node, tile, thread);
    }
}

void rig_job_for_tiles(rig_job *job, const rig_node *node, int64_t width, int64_t effort,
                       rig_tile_fn *compute) {
    const int64_t *shape = node->result->shape;
    tiling t = {.job = job, .node = node, .compute = compute, .width = rig_min(width, shape[0])};
    int64_t rows_per_task = rig_divide_up(TASK_ELEMENTS, t.width * rig_max(effort, 1));
    t.height = rig_min(rows_per_task, shape[1]);
    t.across = rig_divide_up(shape[0], t.width);
    t.down = rig_divide_up(shape[1], t.height);
    t.n_tiles = t.across * t.down * shape[2] * shape[3];
    t.tiles_per_task = rows_per_task / t.height;
    job->context->parallel(job->context, rig_divide_up(t.n_tiles, t.tiles_per_task), run_tiles, &t);
}

void rig_norm_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    float *values = rig_job_scratch(job, thread);
    for (rig_row row = tile.row; row.i < tile.row.i + tile.n_rows; row.i++) {
        job->isa->normalise(node->params.norm, rig_job_row(job, node->src[0], row, values), values,
                            tile.width);
        rig_job_epilogue(job, node, (rig_tile){row, 1, 0, tile.width}, (rig_rows){values, 0},
                         thread);
    }
}
