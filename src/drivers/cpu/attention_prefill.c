// Many queries, one to a vector lane. Keys and values are then only ever broadcast, so the cache
// needs no transposing, and the softmax needs no sums across lanes.
#include "drivers/cpu/attention.h"
#include "ir/formulas.h"

#include <string.h>

enum { MOST_PANELS = RIG_MOST_PREFILL_QUERIES / RIG_PANEL };

typedef struct work {
    const rig_attention_tile *tile;
    int64_t key_length, value_length;
    bool is_transposed;        // the values, both in the cache and once decoded
    float *queries, *weighted; // for each panel: a row of RIG_PANEL floats for each element
    float *keys, *values;      // the current block, decoded
    float *spare;
    float (*scores)[RIG_PANEL], (*mask)[RIG_PANEL];
    float slopes[RIG_MOST_PREFILL_QUERIES];
    const char *mask_rows[RIG_MOST_PREFILL_QUERIES];
    rig_running_softmax softmax[MOST_PANELS];

    int64_t first_key;
    int n_keys, n_decoded;
    int64_t cells[RIG_KEY_BLOCK];
    bool has_missing_cell;

    const rig_i16_kernels *i16; // NULL if they are not to be used
    rig_i16_block rounded;
    char *rounded_queries;
    size_t rounded_panel_size;
    float longest_query[MOST_PANELS];
    bool has_rounded_keys, has_rounded_values;
} work;

static float *weighted_of(const work *w, int panel) {
    return w->weighted + panel * w->value_length * RIG_PANEL;
}

// Queries lie a token apart, which is too far for the hardware to follow.
static void prefetch_panel(const work *w, int panel) {
    const rig_tensor *q = w->tile->node->src[0];
    int64_t size = rig_has_packed_rows(q) ? rig_row_size(q->type, w->key_length) : 0;
    for (int i = panel * RIG_PANEL; i < rig_min((panel + 1L) * RIG_PANEL, w->tile->n_queries);
         i++) {
        const char *row = rig_row_start(q, rig_query_of(w->tile, i));
        for (int64_t offset = 0; offset < size; offset += RIG_ALIGNMENT)
            __builtin_prefetch(row + offset);
        __asm__ volatile(""); // GCC removes a function that does nothing but prefetch
    }
}

static void load_panel(work *w, int panel) {
    const rig_attention_tile *tile = w->tile;
    const rig_tensor *q = tile->node->src[0], *mask = tile->node->src[3];
    const rig_score_params *params = &tile->node->params.score;
    for (int lane = 0; lane < RIG_PANEL; lane++) {
        int i = panel * RIG_PANEL + lane;
        // Spare lanes of the last panel repeat the last query.
        rig_row query = rig_query_of(tile, rig_min(i, tile->n_queries - 1));
        float *row = w->keys + lane * w->key_length;
        tile->job->isa->bias(rig_job_row(tile->job, q, query, row), rig_inner_scale(params), NULL,
                             0, row, w->key_length);
        w->slopes[i] = rig_head_slope(params, query.j, q->shape[2]);
        w->mask_rows[i] = mask ? rig_row_start(mask, rig_repeated_row(mask, query)) : NULL;
    }
    tile->job->isa->transpose(w->keys, w->key_length, RIG_PANEL, w->key_length,
                              w->queries + panel * w->key_length * RIG_PANEL, RIG_PANEL);
    if (!w->i16)
        return;
    w->longest_query[panel] = w->i16->round_rows(rig_float_rows(w->keys, w->key_length), RIG_PANEL,
                                                 w->key_length, w->rounded.keys);
    w->i16->interleave(w->rounded.keys, w->key_length,
                       w->rounded_queries + panel * w->rounded_panel_size);
}

typedef enum coverage { HIDDEN, CLEAR, MIXED } coverage;

// Most blocks of a causal mask hold one value throughout, which a comparison of bytes reveals.
static coverage classify(const work *w, int panel) {
    const rig_tensor *mask = w->tile->node->src[3];
    if (!w->mask_rows[(ptrdiff_t)panel * RIG_PANEL])
        return w->has_missing_cell ? MIXED : CLEAR;
    size_t size = rig_formats[mask->type]->block_size;
    const char *const *rows = w->mask_rows + (ptrdiff_t)panel * RIG_PANEL;
    const char *sample = rows[0] + w->first_key * size;
    for (int lane = 0; lane < RIG_PANEL; lane++) { // too many rows for the hardware to follow
        __builtin_prefetch(rows[lane] + (w->first_key + RIG_KEY_BLOCK) * size, 0, 2);
        __builtin_prefetch(rows[lane] + (w->first_key + RIG_KEY_BLOCK) * size + RIG_ALIGNMENT, 0,
                           2);
    }
    if (memcmp(sample, sample + size, (w->n_keys - 1) * size) != 0)
        return MIXED;
    for (int lane = 1; lane < RIG_PANEL; lane++)
        if (rows[lane] != rows[lane - 1] &&
            memcmp(sample, rows[lane] + w->first_key * size, w->n_keys * size) != 0)
            return MIXED;
    float value;
    w->tile->job->isa->dequantize(mask->type, sample, &value, 1);
    if (value == -INFINITY)
        return HIDDEN;
    return value == 0 && !w->has_missing_cell ? CLEAR : MIXED;
}

// Fills w->mask, and returns how many keys there are up to the last that any lane sees.
static int transpose_mask(work *w, int panel) {
    const rig_tensor *mask = w->tile->node->src[3];
    const char *const *rows = w->mask_rows + (ptrdiff_t)panel * RIG_PANEL;
    float by_lane[RIG_PANEL][RIG_KEY_BLOCK], row[RIG_KEY_BLOCK] = {0};
    int n_seen = 0;
    for (int lane = 0; lane < RIG_PANEL; lane++) {
        if (lane == 0 || rows[lane] != rows[lane - 1]) {
            if (mask)
                w->tile->job->isa->dequantize(mask->type,
                                              rows[lane] + rig_row_size(mask->type, w->first_key),
                                              row, w->n_keys);
            for (int key = 0; key < w->n_keys && w->has_missing_cell; key++)
                row[key] = w->cells[key] < 0 ? -INFINITY : row[key];
            int end = w->n_keys;
            while (end > n_seen && row[end - 1] == -INFINITY)
                end--;
            n_seen = end;
        }
        w->tile->job->isa->bias(row, w->slopes[panel * RIG_PANEL + lane], NULL, 0, by_lane[lane],
                                w->n_keys);
    }
    w->tile->job->isa->transpose(by_lane[0], RIG_KEY_BLOCK, RIG_PANEL, w->n_keys, w->mask[0],
                                 RIG_PANEL);
    return n_seen;
}

static void dequantize_row(const work *w, const rig_tensor *cache, const char *matrix, int key,
                           float *rows) {
    float *out = rows + key * cache->shape[0];
    if (w->cells[key] < 0)
        memset(out, 0, cache->shape[0] * sizeof(float));
    else
        w->tile->job->isa->dequantize(cache->type, matrix + w->cells[key] * cache->stride[1], out,
                                      cache->shape[0]);
}

static void dequantize_columns(const work *w) {
    const rig_tensor *v = w->tile->node->src[2];
    const char *first = w->tile->values + w->first_key * v->stride[1];
    for (int64_t d = 0; d < w->value_length; d++)
        w->tile->job->isa->dequantize(v->type, first + d * v->stride[0],
                                      w->values + d * RIG_KEY_BLOCK, w->n_keys);
}

static rig_cache_rows rows_of(const work *w, const rig_tensor *cache, const char *matrix) {
    rig_cache_rows rows = {cache->type,
                           matrix,
                           cache->stride[1],
                           w->cells,
                           matrix + (w->first_key + RIG_KEY_BLOCK) * cache->stride[1],
                           cache->stride[1]};
    return rig_readable_rows(w->tile->job, rows, w->n_keys, cache->shape[0], w->spare);
}

static void round_values(work *w) {
    const rig_tensor *v = w->tile->node->src[2];
    if (!w->is_transposed) {
        w->i16->round_columns(rows_of(w, v, w->tile->values), w->n_keys, w->value_length,
                              w->rounded.values);
        return;
    }
    rig_cache_rows runs = rig_runs_of(v, w->tile->values, w->first_key, RIG_KEY_BLOCK);
    w->i16->round_rows(
        rig_readable_rows(w->tile->job, runs, (int)w->value_length, w->n_keys, w->spare),
        (int)w->value_length, w->n_keys, w->rounded.values);
}

// For a panel that sees the whole block. False if rounding would cost too much.
static bool attend_in_i16(work *w, int panel) {
    w->rounded.n_keys = w->n_keys;
    if (!w->has_rounded_keys)
        w->i16->round_keys(rows_of(w, w->tile->node->src[1], w->tile->keys), w->spare, &w->rounded);
    w->has_rounded_keys = true;
    if (!w->i16->can_score(w->longest_query[panel], w->rounded.longest_key))
        return false;
    if (!w->has_rounded_values) {
        round_values(w);
        w->i16->measure_values(&w->rounded);
    }
    w->has_rounded_values = true;
    return w->i16->attend(&w->rounded, w->rounded_queries + panel * w->rounded_panel_size,
                          w->queries + panel * w->key_length * RIG_PANEL, &w->softmax[panel],
                          weighted_of(w, panel));
}

static void attend_block(work *w, int panel) {
    const rig_attention_tile *tile = w->tile;
    const rig_cpu_isa *isa = tile->job->isa;
    coverage seen = classify(w, panel);
    int n_keys = seen == MIXED ? transpose_mask(w, panel) : w->n_keys;
    if (seen == HIDDEN || n_keys == 0 || (seen == CLEAR && w->i16 && attend_in_i16(w, panel)))
        return;
    if (w->is_transposed && w->n_decoded == 0)
        dequantize_columns(w);
    for (; w->n_decoded < n_keys; w->n_decoded++) {
        dequantize_row(w, tile->node->src[1], tile->keys, w->n_decoded, w->keys);
        if (!w->is_transposed)
            dequantize_row(w, tile->node->src[2], tile->values, w->n_decoded, w->values);
    }
    isa->gemm_panel(w->keys, w->key_length, 1, n_keys,
                    w->queries + panel * w->key_length * RIG_PANEL, (int)w->key_length, NULL,
                    w->scores[0]);
    rig_cap_scores(isa, &tile->node->params.score, w->scores[0], (int64_t)n_keys * RIG_PANEL);
    isa->softmax_panel(w->scores[0], seen == MIXED ? w->mask[0] : NULL, n_keys, &w->softmax[panel]);
    isa->gemm_panel(w->values, w->is_transposed ? RIG_KEY_BLOCK : 1,
                    w->is_transposed ? 1 : w->value_length, (int)w->value_length, w->scores[0],
                    n_keys, w->softmax[panel].rescale, weighted_of(w, panel));
}

static void start_block(work *w, int64_t first_key) {
    w->first_key = first_key;
    w->n_keys = (int)rig_min(RIG_KEY_BLOCK, w->tile->end_key - first_key);
    w->n_decoded = 0;
    w->has_missing_cell = w->has_rounded_keys = w->has_rounded_values = false;
    for (int key = 0; key < w->n_keys; key++) {
        w->cells[key] = rig_cell_of(w->tile, first_key + key);
        w->has_missing_cell |= w->cells[key] < 0;
    }
}

static void attend_panels(work *w, const int *panels, int n_panels) {
    for (int i = 0; i < n_panels; i++) {
        w->softmax[panels[i]] = (rig_running_softmax){.sum = {0}};
        rig_fill(w->softmax[panels[i]].largest, -INFINITY, RIG_PANEL);
        memset(weighted_of(w, panels[i]), 0, RIG_PANEL * w->value_length * sizeof(float));
    }
    for (int64_t first = w->tile->first_key; first < w->tile->end_key; first += RIG_KEY_BLOCK) {
        start_block(w, first);
        for (int i = 0; i < n_panels; i++)
            attend_block(w, panels[i]);
    }
}

static void redo_inexact_panels(work *w, int n_panels) {
    int inexact[MOST_PANELS], n_inexact = 0;
    for (int panel = 0; panel < n_panels; panel++)
        if (!w->i16->ended_exact(&w->softmax[panel], weighted_of(w, panel), w->value_length))
            inexact[n_inexact++] = panel;
    w->i16 = NULL;
    if (n_inexact > 0)
        attend_panels(w, inexact, n_inexact);
}

static void store_partials(const work *w, int panel) {
    const rig_attention_tile *tile = w->tile;
    int64_t first = (int64_t)panel * RIG_PANEL;
    memcpy(tile->largest + first, w->softmax[panel].largest, RIG_PANEL * sizeof(float));
    memcpy(tile->sum + first, w->softmax[panel].sum, RIG_PANEL * sizeof(float));
    tile->job->isa->transpose(w->weighted + first * w->value_length, RIG_PANEL, w->value_length,
                              RIG_PANEL, tile->weighted + first * w->value_length, w->value_length);
}

static rig_i16_rows carve_i16_rows(rig_carver *carver, int64_t n_rows, int64_t length) {
    n_rows = rig_i16_pitch(n_rows);
    int16_t *codes = rig_carve(carver, n_rows * rig_i16_pitch(length) * sizeof(int16_t));
    return (rig_i16_rows){codes, rig_carve(carver, n_rows * sizeof(float))};
}

static void carve_work(work *w, int n_panels, rig_carver *carver) {
    size_t lanes = (size_t)n_panels * RIG_PANEL * sizeof(float),
           block = RIG_KEY_BLOCK * sizeof(float);
    w->queries = rig_carve(carver, lanes * w->key_length);
    w->weighted = rig_carve(carver, lanes * w->value_length);
    w->keys = rig_carve(carver, block * w->key_length);
    w->values = rig_carve(carver, block * w->value_length);
    w->scores = rig_carve(carver, RIG_KEY_BLOCK * sizeof *w->scores);
    w->mask = rig_carve(carver, RIG_KEY_BLOCK * sizeof *w->mask);
    if (!w->i16)
        return;
    w->spare = rig_carve(carver, block * rig_max(w->key_length, w->value_length));
    w->rounded = (rig_i16_block){.key_length = w->key_length, .value_length = w->value_length};
    w->rounded.mean_key = rig_carve(carver, w->key_length * sizeof(float));
    w->rounded.keys = carve_i16_rows(carver, RIG_KEY_BLOCK, w->key_length);
    w->rounded.values = carve_i16_rows(carver, w->value_length, RIG_KEY_BLOCK);
    w->rounded_panel_size =
        RIG_PANEL * (sizeof(float) + rig_i16_pitch(w->key_length) * sizeof(int16_t));
    w->rounded_queries = rig_carve(carver, n_panels * w->rounded_panel_size);
}

void rig_attend_prefill(const rig_attention_tile *tile, rig_carver *carver) {
    const rig_node *node = tile->node;
    work w = {.tile = tile,
              .is_transposed = !rig_has_packed_rows(node->src[2]),
              .key_length = node->src[1]->shape[0],
              .value_length = node->src[2]->shape[0]};
    w.i16 = rig_may_round_attention(node) ? tile->job->isa->i16 : NULL;
    int n_panels = (int)rig_divide_up(tile->n_queries, RIG_PANEL);
    carve_work(&w, n_panels, carver);
    if (!carver->base)
        return;

    int panels[MOST_PANELS] = {0};
    for (int panel = 0; panel < n_panels; panel++) {
        prefetch_panel(&w, panel + 1);
        load_panel(&w, panels[panel] = panel);
    }
    attend_panels(&w, panels, n_panels);
    if (w.i16)
        redo_inexact_panels(&w, n_panels);
    for (int panel = 0; panel < n_panels; panel++)
        store_partials(&w, panel);
}
