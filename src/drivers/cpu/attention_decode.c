// A few queries of one token: the case of decoding, which is bound by reading the cache.
#include "drivers/cpu/attention.h"
#include "ir/formulas.h"

#include <string.h>

// Short blocks keep what has been prefetched near. A transposed cache is read along the keys, and
// needs longer runs of them.
enum { SHORT_BLOCK = RIG_KEY_BLOCK / 2, LONG_BLOCK = 4 * RIG_KEY_BLOCK };

typedef struct block {
    bool is_transposed;
    const rig_attention_tile *first_tile, *last_tile;
    int64_t first_key, length; // the keys that it spans
    float *spare;
    int n_keys; // that the mask lets through, or with a transposed cache that lie between those
    int64_t cells[LONG_BLOCK];
    float mask[LONG_BLOCK];

    float scores[RIG_DECODE_QUERIES][LONG_BLOCK];
    float runs[RIG_DECODE_QUERIES * LONG_BLOCK], sums[RIG_DECODE_QUERIES][RIG_KEY_BLOCK];
} block;

static void choose_keys(const rig_attention_tile *tile, block *b) {
    int64_t first = b->first_key, count = rig_min(b->length, tile->end_key - first);
    const rig_tensor *mask = tile->node->src[3];
    if (mask)
        rig_job_read(tile->job, mask, rig_repeated_row(mask, rig_query_of(tile, 0)), first, count,
                     b->mask);
    else
        rig_fill(b->mask, 0, count);
    while (count > 0 && b->mask[count - 1] == -INFINITY)
        count--;
    int n_keys = 0;
    if (!tile->cells && count > 0 && b->mask[0] != -INFINITY &&
        memcmp(b->mask, b->mask + 1, (count - 1) * sizeof(float)) == 0) {
        for (; n_keys < count; n_keys++)
            b->cells[n_keys] = first + n_keys;
    }
    for (int64_t i = n_keys; i < count; i++) {
        bool is_skipped = b->mask[i] == -INFINITY && !(b->is_transposed && n_keys > 0);
        int64_t cell = is_skipped ? -1 : rig_cell_of(tile, first + i);
        b->cells[n_keys] = cell;
        b->mask[n_keys] = b->mask[i];
        n_keys += cell >= 0;
    }
    b->n_keys = n_keys;
}

// If the tiles' heads make up whole cells between them, from `first` to `last`, each prefetches a
// consecutive share of the next block rather than its own scattered rows.
static rig_cache_rows rows_of(const rig_job *job, const rig_tensor *cache, const char *matrix,
                              const char *first, const char *last, const block *b) {
    int64_t stride = cache->stride[1], size = rig_row_size(cache->type, cache->shape[0]);
    int64_t next = (b->first_key + b->length) * stride;
    rig_cache_rows rows = {cache->type, matrix, stride, b->cells, matrix + next, stride};
    if (last + size - first == stride) {
        rows.later = first + next + (matrix - first) * b->length;
        rows.later_stride = size;
    }
    return rig_readable_rows(job, rows, b->n_keys, cache->shape[0], b->spare);
}

// Each element of the result is a dot product with a run of the cache, just as a score is.
static void add_transposed_values(const rig_attention_tile *tile, block *b) {
    const rig_cpu_isa *isa = tile->job->isa;
    const rig_tensor *v = tile->node->src[2];
    for (int64_t q = 0; q < tile->n_queries; q++)
        memcpy(b->runs + q * b->n_keys, b->scores[q], b->n_keys * sizeof(float));
    for (int64_t done = 0; done < v->shape[0]; done += RIG_KEY_BLOCK) {
        int count = (int)rig_min(RIG_KEY_BLOCK, v->shape[0] - done);
        rig_cache_rows runs =
            rig_runs_of(v, tile->values + done * v->stride[0], b->cells[0], b->length);
        isa->score_keys(rig_readable_rows(tile->job, runs, count, b->n_keys, b->spare), count,
                        b->runs, tile->n_queries, b->n_keys, b->sums[0], RIG_KEY_BLOCK);
        for (int q = 0; q < tile->n_queries; q++) {
            float *out = tile->weighted + q * v->shape[0] + done;
            isa->bias(b->sums[q], 1, out, 1, out, count);
        }
    }
}

static void weigh(const rig_attention_tile *tile, int query, float slope, block *b) {
    const rig_cpu_isa *isa = tile->job->isa;
    int64_t length = tile->node->result->shape[0];
    float *scores = b->scores[query], *weighted = tile->weighted + query * length;
    rig_cap_scores(isa, &tile->node->params.score, scores, b->n_keys);
    float largest = isa->bias(scores, 1, b->mask, slope, scores, b->n_keys);
    if (largest > tile->largest[query]) {
        float rescale = expf(tile->largest[query] - largest);
        tile->largest[query] = largest;
        tile->sum[query] *= rescale;
        isa->bias(weighted, rescale, NULL, 0, weighted, length);
    }
    tile->sum[query] += isa->exponentiate(scores, rig_finite_or_zero(tile->largest[query]),
                                          RIG_NEGLIGIBLE_SCORE, b->n_keys);
}

// What a tile keeps from block to block.
typedef struct queries {
    const char *mask_row;
    float slopes[RIG_DECODE_QUERIES];
    float *scaled;
} queries;

static void load_queries(const rig_attention_tile *tile, queries *out) {
    const rig_tensor *q = tile->node->src[0], *mask = tile->node->src[3];
    const rig_score_params *params = &tile->node->params.score;
    out->mask_row =
        mask ? rig_row_start(mask, rig_repeated_row(mask, rig_query_of(tile, 0))) : NULL;
    for (int i = 0; i < tile->n_queries; i++) {
        rig_row row = rig_query_of(tile, i);
        float *query = out->scaled + i * q->shape[0];
        tile->job->isa->bias(rig_job_row(tile->job, q, row, query), rig_inner_scale(params), NULL,
                             0, query, q->shape[0]);
        out->slopes[i] = rig_head_slope(params, row.j, q->shape[2]);
        tile->largest[i] = -INFINITY;
        tile->sum[i] = 0;
    }
    memset(tile->weighted, 0, tile->n_queries * tile->node->src[2]->shape[0] * sizeof(float));
}

static void attend_block(const rig_attention_tile *tile, const queries *own, block *b) {
    const rig_cpu_isa *isa = tile->job->isa;
    const rig_tensor *k = tile->node->src[1], *v = tile->node->src[2];
    isa->score_keys(rows_of(tile->job, k, tile->keys, b->first_tile->keys, b->last_tile->keys, b),
                    b->n_keys, own->scaled, tile->n_queries, k->shape[0], b->scores[0], LONG_BLOCK);
    for (int i = 0; i < tile->n_queries; i++)
        weigh(tile, i, own->slopes[i], b);
    if (b->is_transposed)
        add_transposed_values(tile, b);
    else
        isa->add_values(
            rows_of(tile->job, v, tile->values, b->first_tile->values, b->last_tile->values, b),
            b->n_keys, b->scores[0], LONG_BLOCK, tile->n_queries, v->shape[0], tile->weighted);
}

void rig_attend_decode(const rig_attention_tile *tiles, int n_tiles, rig_carver *carver) {
    const rig_tensor *k = tiles->node->src[1], *v = tiles->node->src[2];
    queries each[RIG_MOST_DECODE_TILES] = {{0}};
    for (int i = 0; i < n_tiles; i++)
        each[i].scaled = rig_carve(carver, RIG_DECODE_QUERIES * k->shape[0] * sizeof(float));
    float *spare =
        rig_carve(carver, LONG_BLOCK * rig_max(rig_max(k->shape[0], v->shape[0]), RIG_KEY_BLOCK) *
                              sizeof(float));
    block *b = rig_carve(carver, sizeof *b);
    if (!carver->base)
        return;

    for (int i = 0; i < n_tiles; i++)
        load_queries(&tiles[i], &each[i]);
    b->spare = spare;
    b->first_tile = tiles;
    b->last_tile = tiles + n_tiles - 1;
    b->is_transposed = !rig_has_packed_rows(v);
    b->length = b->is_transposed ? LONG_BLOCK : SHORT_BLOCK;
    for (b->first_key = tiles->first_key; b->first_key < tiles->end_key;
         b->first_key += b->length) {
        for (int i = 0; i < n_tiles; i++) {
            if (i == 0 || each[i].mask_row != each[i - 1].mask_row ||
                tiles[i].cells != tiles[i - 1].cells)
                choose_keys(&tiles[i], b);
            if (b->n_keys > 0)
                attend_block(&tiles[i], &each[i], b);
        }
    }
}
