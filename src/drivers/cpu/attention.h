// Attention, without ever holding all the scores.
//
// A tile is some queries that share their keys and values, so that a group of heads makes one pass
// over the cache, and a stretch of the keys. Many queries sit side by side in vector lanes
// (attention_prefill.c); a few use dot products (attention_decode.c). attention.c shares out the
// tiles and merges the stretches.
#ifndef RIG_DRIVERS_CPU_ATTENTION_H
#define RIG_DRIVERS_CPU_ATTENTION_H

#include "cpu/scores.h"
#include "drivers/cpu/ops.h"

enum { RIG_MOST_PREFILL_QUERIES = 512, RIG_MOST_DECODE_TILES = 16 };

typedef struct rig_attention_tile {
    rig_job *job;
    const rig_node *node;
    int64_t first_key, end_key;
    const char *keys, *values; // the matrices that these queries use
    const char *cells;         // their batch's row of src[5], or NULL

    // The queries of `group` heads from `head` on are numbered head first, so that a tile spans
    // few rows of the mask.
    rig_row head;
    int64_t group, first_query;
    int n_queries;

    // For each query: its largest score, its sum of exp(score - largest), and the values weighted
    // likewise.
    float *largest, *sum, *weighted;
} rig_attention_tile;

// The row of q.
static inline rig_row rig_query_of(const rig_attention_tile *tile, int64_t query) {
    int64_t number = tile->first_query + query;
    return (rig_row){number / tile->group, tile->head.j + number % tile->group, tile->head.k};
}

// The row of k and v for a key, or -1 if it has none.
static inline int64_t rig_cell_of(const rig_attention_tile *tile, int64_t key) {
    if (!tile->cells)
        return key;
    int64_t cell = *(const int32_t *)(tile->cells + key * tile->node->src[5]->stride[0]);
    if (cell < tile->node->src[1]->shape[1])
        return cell < 0 ? -1 : cell;
    tile->job->has_bad_index = true;
    return -1;
}

// Runs of a transposed cache from `key` on, to be followed by those from `key + step`.
static inline rig_cache_rows rig_runs_of(const rig_tensor *v, const char *matrix, int64_t key,
                                         int64_t step) {
    const char *first = matrix + key * v->stride[1];
    return (rig_cache_rows){v->type,     first, v->stride[0], NULL, first + step * v->stride[1],
                            v->stride[0]};
}

// Whoever keeps a cache in F32 wants more digits than 16-bit integers have.
static inline bool rig_may_round_attention(const rig_node *node) {
    const rig_tensor *k = node->src[1], *v = node->src[2];
    return node->params.score.softcap == 0 && k->shape[0] > 0 && k->type != RIG_TYPE_F32 &&
           v->type != RIG_TYPE_F32;
}

// The rows in a type that the kernels read: where they lie, or else decoded in `spare`.
rig_cache_rows rig_readable_rows(const rig_job *job, rig_cache_rows rows, int n_rows,
                                 int64_t length, float *spare);

// With a NULL carver base these only measure the scratch memory that they need.
void rig_attend_prefill(const rig_attention_tile *tile, rig_carver *carver);
// Each tile's queries must all use one row of the mask, and the tiles one stretch of keys.
void rig_attend_decode(const rig_attention_tile *tiles, int n_tiles, rig_carver *carver);

#endif
