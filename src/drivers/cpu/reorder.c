// Moves rows within a cache. A task takes a band of columns of every row that moves, and holds
// them all before it stores any, so no order of ids can overwrite what is still to be read.
#include "drivers/cpu/ops.h"

#include <string.h>

enum { HELD_FLOATS = 16384, NARROWEST_BAND = 16 };

typedef struct reordering {
    rig_job *job;
    const rig_node *node;
    int64_t band;
} reordering;

static int64_t id_of(const rig_node *node, int64_t row) {
    return rig_index_in(node->src[1], row, (rig_row){0});
}

static float *row_of(const rig_tensor *tensor, int64_t row) {
    return (float *)rig_row_start(tensor, (rig_row){row, 0, 0});
}

static bool moves(const rig_node *node, int64_t row) {
    int64_t id = id_of(node, row);
    return id < 0 || row_of(node->src[0], id) != row_of(node->dst, row);
}

static void move_band(void *data, int64_t task, int thread) {
    const reordering *r = data;
    const rig_node *node = r->node;
    int64_t column = task * r->band, n_rows = node->dst->shape[1];
    size_t size = rig_min(r->band, node->dst->shape[0] - column) * sizeof(float);
    char *held = rig_job_scratch(r->job, thread);
    for (int64_t row = 0; row < n_rows; row++) {
        if (id_of(node, row) < 0)
            memset(held + row * size, 0, size);
        else if (moves(node, row))
            memcpy(held + row * size, row_of(node->src[0], id_of(node, row)) + column, size);
    }
    for (int64_t row = 0; row < n_rows; row++)
        if (moves(node, row))
            memcpy(row_of(node->dst, row) + column, held + row * size, size);
}

bool rig_run_reorder(rig_job *job, const rig_node *node) {
    int64_t n_rows = node->dst->shape[1], n_moving = 0;
    for (int64_t row = 0; row < n_rows; row++) {
        if (id_of(node, row) < -1 || id_of(node, row) >= node->src[0]->shape[1]) {
            job->has_bad_index = true;
            return true;
        }
        n_moving += moves(node, row);
    }
    if (n_moving == 0)
        return true;
    reordering r = {job, node,
                    NARROWEST_BAND * rig_divide_up(HELD_FLOATS / NARROWEST_BAND, n_rows)};
    if (!rig_job_reserve(job, 0, r.band * n_rows * sizeof(float)))
        return false;
    job->context->parallel(job->context, rig_divide_up(node->dst->shape[0], r.band), move_band, &r);
    return true;
}
