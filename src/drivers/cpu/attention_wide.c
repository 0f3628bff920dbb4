// Many queries, one to a vector lane. Keys and values are then only ever broadcast, so the cache
// needs no transposing, and the softmax needs no sums across lanes.
#include "base/formulas.h"
#include "drivers/cpu/attention.h"

#include <string.h>

typedef struct work {
    const rig_attention_task *task;
    int64_t key_length, value_length;
    bool is_transposed;        // the values, both in the cache and once decoded
    float *queries, *weighted; // for each panel: a row of RIG_PANEL floats for each element
    float *keys, *values;      // the current block, decoded
    float (*scores)[RIG_PANEL], (*mask)[RIG_PANEL];
    float slopes[RIG_WIDE_QUERIES];
    const char *mask_rows[RIG_WIDE_QUERIES];
    rig_running_softmax softmax[RIG_TILE_PANELS];

    int64_t first_key;
    int n_keys, n_decoded;
    int64_t cells[RIG_KEY_BLOCK];
    bool has_missing_cell;
} work;

static void load_queries(work *w) {
    const rig_attention_task *task = w->task;
    const rig_tensor *q = task->node->src[0], *mask = task->node->src[3];
    const rig_score_params *params = &task->node->params.score;
    float scale = rig_inner_scale(params);
    // Spare lanes of the last panel repeat the last query.
    for (int i = 0; i < rig_divide_up(task->n_queries, RIG_PANEL) * RIG_PANEL; i++) {
        rig_row query = task->queries[rig_min(i, task->n_queries - 1)];
        int panel = i / RIG_PANEL, lane = i % RIG_PANEL;
        const float *row = rig_job_row(task->job, q, query, w->keys);
        for (int64_t d = 0; d < w->key_length; d++)
            w->queries[(panel * w->key_length + d) * RIG_PANEL + lane] = scale * row[d];
        w->slopes[i] = rig_head_slope(params, query.j, q->shape[2]);
        w->mask_rows[i] = mask ? rig_row_start(mask, rig_repeated_row(mask, query)) : NULL;
        w->softmax[panel].largest[lane] = -INFINITY;
        w->softmax[panel].sum[lane] = 0;
    }
}

typedef enum coverage { HIDDEN, CLEAR, MIXED } coverage;

// Most blocks of a causal mask hold one value throughout, which a comparison of bytes reveals.
static coverage classify(const work *w, int panel) {
    const rig_tensor *mask = w->task->node->src[3];
    if (!w->mask_rows[(ptrdiff_t)panel * RIG_PANEL])
        return w->has_missing_cell ? MIXED : CLEAR;
    size_t size = rig_types[mask->type].block_size;
    const char *const *rows = w->mask_rows + (ptrdiff_t)panel * RIG_PANEL;
    const char *sample = rows[0] + w->first_key * size;
    if (memcmp(sample, sample + size, (w->n_keys - 1) * size) != 0)
        return MIXED;
    for (int lane = 1; lane < RIG_PANEL; lane++)
        if (rows[lane] != rows[lane - 1] &&
            memcmp(sample, rows[lane] + w->first_key * size, w->n_keys * size) != 0)
            return MIXED;
    float value;
    w->task->job->isa->decode(mask->type, sample, &value, 1);
    if (value == -INFINITY)
        return HIDDEN;
    return value == 0 && !w->has_missing_cell ? CLEAR : MIXED;
}

// Fills w->mask, and returns how many keys there are up to the last that any lane sees.
static int transpose_mask(work *w, int panel) {
    const rig_tensor *mask = w->task->node->src[3];
    const char *const *rows = w->mask_rows + (ptrdiff_t)panel * RIG_PANEL;
    float row[RIG_KEY_BLOCK] = {0};
    int n_seen = 0;
    for (int lane = 0; lane < RIG_PANEL; lane++) {
        if (lane == 0 || rows[lane] != rows[lane - 1]) {
            if (mask)
                w->task->job->isa->decode(mask->type,
                                          rows[lane] + rig_row_size(mask->type, w->first_key), row,
                                          w->n_keys);
            for (int key = 0; key < w->n_keys && w->has_missing_cell; key++)
                row[key] = w->cells[key] < 0 ? -INFINITY : row[key];
            int end = w->n_keys;
            while (end > n_seen && row[end - 1] == -INFINITY)
                end--;
            n_seen = end;
        }
        float slope = w->slopes[panel * RIG_PANEL + lane];
        for (int key = 0; key < w->n_keys; key++)
            w->mask[key][lane] = slope * row[key];
    }
    return n_seen;
}

static void decode_row(const work *w, const rig_tensor *cache, const char *matrix, int key,
                       float *rows) {
    float *out = rows + key * cache->shape[0];
    if (w->cells[key] < 0)
        memset(out, 0, cache->shape[0] * sizeof(float));
    else
        w->task->job->isa->decode(cache->type, matrix + w->cells[key] * cache->stride[1], out,
                                  cache->shape[0]);
}

static void decode_columns(const work *w) {
    const rig_tensor *v = w->task->node->src[2];
    const char *first = w->task->values + w->first_key * v->stride[1];
    for (int64_t d = 0; d < w->value_length; d++)
        w->task->job->isa->decode(v->type, first + d * v->stride[0], w->values + d * RIG_KEY_BLOCK,
                                  w->n_keys);
}

static void attend_block(work *w, int panel) {
    const rig_attention_task *task = w->task;
    const rig_cpu_isa *isa = task->job->isa;
    coverage seen = classify(w, panel);
    int n_keys = seen == MIXED ? transpose_mask(w, panel) : w->n_keys;
    if (seen == HIDDEN || n_keys == 0)
        return;
    if (w->is_transposed && w->n_decoded == 0)
        decode_columns(w);
    for (; w->n_decoded < n_keys; w->n_decoded++) {
        decode_row(w, task->node->src[1], task->keys, w->n_decoded, w->keys);
        if (!w->is_transposed)
            decode_row(w, task->node->src[2], task->values, w->n_decoded, w->values);
    }
    isa->multiply_panel(w->keys, w->key_length, 1, n_keys,
                        w->queries + panel * w->key_length * RIG_PANEL, (int)w->key_length, NULL,
                        w->scores[0]);
    rig_cap_scores(isa, &task->node->params.score, w->scores[0], (int64_t)n_keys * RIG_PANEL);
    isa->softmax_panel(w->scores[0], seen == MIXED ? w->mask[0] : NULL, n_keys, &w->softmax[panel]);
    isa->multiply_panel(w->values, w->is_transposed ? RIG_KEY_BLOCK : 1,
                        w->is_transposed ? 1 : w->value_length, (int)w->value_length, w->scores[0],
                        n_keys, w->softmax[panel].rescale,
                        w->weighted + panel * w->value_length * RIG_PANEL);
}

static void start_block(work *w, int64_t first_key) {
    w->first_key = first_key;
    w->n_keys = (int)rig_min(RIG_KEY_BLOCK, w->task->end_key - first_key);
    w->n_decoded = 0;
    w->has_missing_cell = false;
    for (int key = 0; key < w->n_keys; key++) {
        w->cells[key] = rig_cell_of(w->task, first_key + key);
        w->has_missing_cell |= w->cells[key] < 0;
    }
}

static void store_partials(const work *w) {
    const rig_attention_task *task = w->task;
    for (int i = 0; i < task->n_queries; i++) {
        int panel = i / RIG_PANEL, lane = i % RIG_PANEL;
        task->largest[i] = w->softmax[panel].largest[lane];
        task->sum[i] = w->softmax[panel].sum[lane];
        for (int64_t d = 0; d < w->value_length; d++)
            task->weighted[i * w->value_length + d] =
                w->weighted[(panel * w->value_length + d) * RIG_PANEL + lane];
    }
}

void rig_attend_wide(const rig_attention_task *task, rig_carver *carver) {
    work w = {.task = task,
              .is_transposed = !rig_has_packed_rows(task->node->src[2]),
              .key_length = task->node->src[1]->shape[0],
              .value_length = task->node->src[2]->shape[0]};
    size_t weighted_size = RIG_WIDE_QUERIES * w.value_length * sizeof(float);
    w.queries = rig_carve(carver, RIG_WIDE_QUERIES * w.key_length * sizeof(float));
    w.weighted = rig_carve(carver, weighted_size);
    w.keys = rig_carve(carver, RIG_KEY_BLOCK * w.key_length * sizeof(float));
    w.values = rig_carve(carver, RIG_KEY_BLOCK * w.value_length * sizeof(float));
    w.scores = rig_carve(carver, RIG_KEY_BLOCK * sizeof *w.scores);
    w.mask = rig_carve(carver, RIG_KEY_BLOCK * sizeof *w.mask);
    if (!carver->base)
        return;

    load_queries(&w);
    memset(w.weighted, 0, weighted_size);
    for (int64_t first = task->first_key; first < task->end_key; first += RIG_KEY_BLOCK) {
        start_block(&w, first);
        for (int panel = 0; panel * RIG_PANEL < task->n_queries; panel++)
            attend_block(&w, panel);
    }
    store_partials(&w);
}
