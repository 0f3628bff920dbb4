#include "cpu/job.h"

// Less work than this, in elements, is done sooner than another thread can fetch it.
enum { LEAST_TASK = 8192, LARGEST_TASK = 8 * LEAST_TASK, TASKS_PER_THREAD = 8 };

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
    effort = rig_max(effort, 1);
    int64_t share =
        rig_elements(node->result) / ((int64_t)TASKS_PER_THREAD * job->context->n_threads);
    int64_t task_size = LEAST_TASK * rig_max(1, rig_min(share, LARGEST_TASK) / LEAST_TASK);
    tiling t = {job, node, compute, .width = rig_min(width ? width : task_size, shape[0])};
    int64_t rows_per_task = rig_divide_up(task_size, t.width * effort);
    t.height = rig_min(rows_per_task, shape[1]);
    t.across = rig_divide_up(shape[0], t.width);
    t.down = rig_divide_up(shape[1], t.height);
    t.n_tiles = t.across * t.down * shape[2] * shape[3];
    t.tiles_per_task = rows_per_task / t.height;
    job->context->parallel(job->context, rig_divide_up(t.n_tiles, t.tiles_per_task), run_tiles, &t);
}

static void normalise_row(rig_job *job, const rig_node *node, rig_row row, float *out,
                          void *spare) {
    job->isa->normalise(node->params.norm, rig_job_row(job, node->src[0], row, spare), out,
                        node->result->shape[0]);
}

void rig_norm_tile(rig_job *job, const rig_node *node, rig_tile tile, int thread) {
    float *spare = rig_job_scratch(job, thread);
    rig_job_by_rows(job, node, tile, normalise_row, spare, spare, thread);
}
