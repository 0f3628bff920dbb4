// Attention, without ever holding all the scores.
//
// A task takes some queries that share their keys and values, so that a group of heads makes one
// pass over the cache, and a stretch of the keys. Many queries sit side by side in vector lanes
// (attention_wide.c); a few use dot products (attention_narrow.c). attention.c shares out the
// tasks and merges the stretches.
#ifndef RIG_DRIVERS_CPU_ATTENTION_H
#define RIG_DRIVERS_CPU_ATTENTION_H

#include "compute/scores.h"
#include "drivers/cpu/ops.h"

enum { RIG_WIDE_QUERIES = RIG_TILE_WIDTH, RIG_KEY_BLOCK = 64 };

typedef struct rig_attention_task {
    rig_job *job;
    const rig_node *node;
    int64_t first_key, end_key;
    const char *keys, *values; // the matrices that these queries use
    const char *cells;         // their batch's row of src[5], or NULL

    int n_queries;
    rig_row queries[RIG_WIDE_QUERIES]; // rows of q

    // For each query: its largest score, its sum of exp(score - largest), and the values weighted
    // likewise.
    float *largest, *sum, *weighted;
} rig_attention_task;

// The row of k and v for a key, or -1 if it has none.
static inline int64_t rig_cell_of(const rig_attention_task *task, int64_t key) {
    if (!task->cells)
        return key;
    int64_t cell = *(const int32_t *)(task->cells + key * task->node->src[5]->stride[0]);
    if (cell < task->node->src[1]->shape[1])
        return cell < 0 ? -1 : cell;
    task->job->has_bad_index = true;
    return -1;
}

// With a NULL carver base these only measure the scratch memory that they need.
void rig_attend_wide(const rig_attention_task *task, rig_carver *carver);
// The queries must all use one row of the mask.
void rig_attend_narrow(const rig_attention_task *task, rig_carver *carver);

#endif
