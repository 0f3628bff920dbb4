// What attention's kernels and its lowering share.
//
// A group takes a few queries that share a KV head, and passes over the keys a tile at a time.
// Where there are too few queries to fill the device, several groups take turns at the tiles, and a
// second kernel merges their shares.
#ifndef RIG_GPU_SCHEDULES_ATTENTION_H
#define RIG_GPU_SCHEDULES_ATTENTION_H

#include "gpu/schedules/scores.h"

enum {
    RIG_Q = RIG_SRC,
    RIG_KEYS,
    RIG_VALUES,
    RIG_MASK,
    RIG_SINKS,
    RIG_CELLS,
    RIG_SHARES = RIG_EXTRA
};
enum { RIG_KEY_COUNT = RIG_AFTER_SCORE_NUMBERS, RIG_SIBLING_COUNT, RIG_SHARE_COUNT };

// The tile's `tokens` are the group's queries, and its `depth` the keys that it takes at a time.
typedef struct rig_attention_group {
    val first_query, end_query, first_head, batch, share;
    val keys, values; // their first rows
} rig_attention_group;

rig_attention_group rig_attention_group_of(rig_kernel *k);
// The token, head and batch of the group's query `n`. Those beyond the last repeat it.
rig_point rig_query_point(rig_kernel *k, const rig_attention_group *group, val n);

// A query's sums over the group's keys: the weights, relative to the `largest` score.
typedef struct rig_softmax_sums {
    val largest, sum;
} rig_softmax_sums;

// Finishes `count` columns of a query, which is one or an aligned four, or leaves them for merging.
void rig_put_columns(rig_kernel *k, const rig_attention_group *group, rig_point query, val column,
                     rig_softmax_sums sums, val *totals, int count);

extern const rig_schedule rig_merge_schedule;

// In bytes of shared memory.
size_t rig_attention_size(const rig_recipe *recipe);
size_t rig_matrix_attention_size(const rig_recipe *recipe);

#endif
