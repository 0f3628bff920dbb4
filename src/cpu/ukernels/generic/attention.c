#include "cpu/ukernels/generic/tile_f32.h"
#include "cpu/ukernels/generic/vmath.h"

void BASE(gemm_panel)(const float *a, int64_t row_step, int64_t step, int n_rows,
                      const float *panel, int length, const float *rescale, float *out) {
    float_tile tile = {
        .step = step, .panel = panel, .length = length, .rescale = rescale, .pitch = RIG_PANEL};
    for (int64_t first = 0; first < n_rows; first += TILE_ROWS) {
        int height = (int)rig_min(TILE_ROWS, n_rows - first);
        for (int r = 0; r < height; r++)
            tile.rows[r] = a + (first + r) * row_step;
        tile.out = out + first * RIG_PANEL;
        if (rescale)
            gemm_tile(&tile, FROM_RESCALED_OUT, height);
        else
            gemm_tile(&tile, FROM_ZERO, height);
    }
}

void BASE(softmax_panel)(float *scores, const float *mask, int n_keys, rig_running_softmax *state) {
    int64_t end = (int64_t)n_keys * RIG_PANEL;
    for (int64_t i = 0; mask && i < end; i += LANES) {
        vf bias = vf_load(mask + i); // a hidden key stays hidden even if its score is NaN
        vf_store(scores + i, vf_select(bias == -INFINITY, bias, vf_load(scores + i) + bias));
    }
    vf largest[PANEL_VECTORS], origin[PANEL_VECTORS], sum[PANEL_VECTORS] = {0};
    UNROLLED for (int64_t v = 0; v < PANEL_VECTORS; v++) largest[v] =
        vf_load(state->largest + v * LANES);
    for (int64_t i = 0; i < end; i += RIG_PANEL) {
        UNROLLED for (int64_t v = 0; v < PANEL_VECTORS; v++) largest[v] =
            vf_max(vf_load(scores + i + v * LANES), largest[v]);
    }
    UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) origin[v] =
        vf_select(largest[v] == -INFINITY, vf_all(0), largest[v]);
    for (int64_t i = 0; i < end; i += RIG_PANEL) {
        vf weights[PANEL_VECTORS];
        UNROLLED for (int64_t v = 0; v < PANEL_VECTORS; v++) weights[v] =
            vf_attention_weight(vf_load(scores + i + v * LANES) - origin[v]);
        UNROLLED for (int64_t v = 0; v < PANEL_VECTORS; v++) {
            vf_store(scores + i + v * LANES, weights[v]);
            sum[v] += weights[v];
        }
    }
    UNROLLED for (int64_t v = 0; v < PANEL_VECTORS; v++) {
        int64_t lane = v * LANES;
        vf rescale = vf_attention_weight(vf_load(state->largest + lane) - origin[v]);
        vf_store(state->largest + lane, largest[v]);
        vf_store(state->rescale + lane, rescale);
        vf_store(state->sum + lane, vf_load(state->sum + lane) * rescale + sum[v]);
        vf_store(state->noise + lane, vf_load(state->noise + lane) * rescale * rescale);
        vf_store(state->signal + lane, vf_load(state->signal + lane) * rescale * rescale);
    }
}

// Four keys' scores for each of a few queries.
INLINE void score_four(rig_type type, int n_queries, const char *const keys[4],
                       const float *queries, int64_t length, float *scores, int64_t pitch) {
    vf sums[RIG_DECODE_QUERIES][4] = {{{0}}};
    int64_t i = 0;
    for (; i + LANES <= length; i += LANES) {
        vf query[RIG_DECODE_QUERIES];
        UNROLLED for (int q = 0; q < n_queries; q++) query[q] = vf_load(queries + q * length + i);
        UNROLLED for (int k = 0; k < 4; k++) {
            vf key = vf_load_typed(type, keys[k], i);
            UNROLLED for (int q = 0; q < n_queries; q++) sums[q][k] += key * query[q];
        }
    }
    UNROLLED for (int q = 0; q < n_queries; q++) vf_sum4(sums[q], scores + q * pitch);
}

INLINE void score_fixed(rig_type type, int n_queries, rig_cache_rows rows, int n_keys,
                        const float *queries, int64_t length, float *scores, int64_t pitch) {
    int at_once = n_queries == 4 && LANES == 8 ? 2 : n_queries; // as many as the registers hold
    for (int key = 0; key < n_keys; key += 4) {
        const char *keys[4];
        UNROLLED for (int k = 0; k < 4; k++) keys[k] =
            rig_cache_row(rows, rig_min(key + k, n_keys - 1));
        for (int64_t offset = 0; offset < length * (type == RIG_TYPE_F32 ? 4 : 2); offset += 64) {
            UNROLLED for (int k = 0; k < 4; k++)
                __builtin_prefetch(rows.later + (key + k) * rows.later_stride + offset);
        }
        UNROLLED for (int q = 0; q < n_queries; q += at_once) score_four(
            type, at_once, keys, queries + q * length, length, scores + q * pitch + key, pitch);
    }
    int64_t left_over = length % LANES, whole = length - left_over;
    for (int key = 0; key < n_keys && left_over > 0; key++)
        for (int q = 0; q < n_queries; q++)
            scores[q * pitch + key] +=
                vf_sum(vf_load_typed_tail(type, rig_cache_row(rows, key), whole, left_over) *
                       vf_load_some(queries + q * length + whole, left_over, 0));
}

// Adds to `n_vectors` vectors of each query's output, from element `i` on.
INLINE void add_strip(rig_type type, int n_queries, int n_vectors, rig_cache_rows rows, int n_keys,
                      const float *scores, int64_t pitch, int64_t length, int64_t i, float *out) {
    vf sums[RIG_DECODE_QUERIES][4] = {{{0}}};
    int64_t size = type == RIG_TYPE_F32 ? 4 : 2, skipped = i * size;
    bool is_consecutive = rows.later_stride == length * size; // then it is best fetched in order
    const char *later = rows.later + skipped * (is_consecutive ? n_keys : 1);
    int64_t later_step = is_consecutive ? size * n_vectors * LANES : rows.later_stride;
    for (int key = 0; key < n_keys; key++) {
        const char *row = rig_cache_row(rows, key) + skipped;
        prefetch_row(type, later + key * later_step, (int64_t)n_vectors * LANES);
        UNROLLED for (int64_t v = 0; v < n_vectors; v++) {
            vf value = vf_load_typed(type, row, v * LANES);
            UNROLLED for (int q = 0; q < n_queries; q++) sums[q][v] +=
                value * scores[q * pitch + key];
        }
    }
    UNROLLED for (int q = 0; q < n_queries; q++) {
        UNROLLED for (int64_t v = 0; v < n_vectors; v++) {
            float *to = out + q * length + i + v * LANES;
            vf_store(to, vf_load(to) + sums[q][v]);
        }
    }
}

INLINE void add_fixed(rig_type type, int n_queries, rig_cache_rows rows, int n_keys,
                      const float *scores, int64_t pitch, int64_t length, float *out) {
    int n_vectors = n_queries == 4 && LANES == 8 ? 2 : 4; // as many as the registers hold
    int64_t i = 0, strip = (int64_t)n_vectors * LANES;
    for (; i + strip <= length; i += strip)
        add_strip(type, n_queries, n_vectors, rows, n_keys, scores, pitch, length, i, out);
    for (; i + LANES <= length; i += LANES)
        add_strip(type, n_queries, 1, rows, n_keys, scores, pitch, length, i, out);
    for (; i < length; i++)
        for (int key = 0; key < n_keys; key++)
            for (int q = 0; q < n_queries; q++)
                out[q * length + i] += vf_load_typed_tail(type, rig_cache_row(rows, key), i, 1)[0] *
                                       scores[q * pitch + key];
}

void BASE(score_keys)(rig_cache_rows rows, int n_keys, const float *queries, int n_queries,
                      int64_t length, float *scores, int64_t pitch) {
    UNROLLED for (int fixed = 1; fixed <= RIG_DECODE_QUERIES; fixed++) {
        if (n_queries == fixed && rows.type == RIG_TYPE_F16)
            score_fixed(RIG_TYPE_F16, fixed, rows, n_keys, queries, length, scores, pitch);
        else if (n_queries == fixed)
            score_fixed(RIG_TYPE_F32, fixed, rows, n_keys, queries, length, scores, pitch);
    }
}

void BASE(add_values)(rig_cache_rows rows, int n_keys, const float *scores, int64_t pitch,
                      int n_queries, int64_t length, float *out) {
    UNROLLED for (int fixed = 1; fixed <= RIG_DECODE_QUERIES; fixed++) {
        if (n_queries == fixed && rows.type == RIG_TYPE_F16)
            add_fixed(RIG_TYPE_F16, fixed, rows, n_keys, scores, pitch, length, out);
        else if (n_queries == fixed)
            add_fixed(RIG_TYPE_F32, fixed, rows, n_keys, scores, pitch, length, out);
    }
}
