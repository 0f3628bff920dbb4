// Panels of 16-bit integers, for the weights that are too wide for products of bytes.

#include "cpu/ukernels/x86/i16.h"

void ISA(pack_i16)(rig_weights weights, int length, void *panel) {
    alignas(32) int16_t codes[LANES * RIG_GROUP];
    for (int side = 0; side < PANEL_VECTORS; side++) {
        const char *rows[LANES]; // spare ones repeat the last, and their results are never read
        for (int r = 0; r < LANES; r++)
            rows[r] = weights.first + rig_min(side * LANES + r, weights.count - 1) * weights.stride;
        ((i16_panel *)panel)->scales[side] = ISA(round_rows)(weights.type, rows, length, codes);
        ISA(interleave)(codes, length, side, panel);
    }
}

void ISA(gemm_i16)(const char *const *x, int n_rows, int64_t offset, const void *panels,
                   int n_panels, int length, float *out) {
    i16_tile tile = {.length = length, .pitch = RIG_TILE_WIDTH};
    for (int64_t first = 0; first < n_rows; first += I16_TILE_ROWS) {
        int height = (int)rig_min(I16_TILE_ROWS, n_rows - first);
        for (int r = 0; r < height; r++) {
            const rig_i16_group *group = (const void *)(x[first + r] + offset);
            tile.rows[r] = group->codes;
            tile.scales[r] = &group->scale;
        }
        for (int64_t panel = 0; panel < n_panels; panel++) {
            tile.panel = (const void *)((const char *)panels + panel * I16_PANEL_SIZE);
            tile.out = out + first * RIG_TILE_WIDTH + panel * RIG_PANEL;
            gemm_i16(&tile, ADD, height);
        }
    }
}

void ISA(raise_scales)(const void *panels, int n_panels, float *largest_scales) {
    for (int64_t i = 0; i < (int64_t)n_panels * PANEL_VECTORS; i++) {
        const i16_panel *panel =
            (const void *)((const char *)panels + i / PANEL_VECTORS * I16_PANEL_SIZE);
        float *largest = largest_scales + i * LANES;
        vf_store(largest, vf_max(panel->scales[i % PANEL_VECTORS], vf_load(largest)));
    }
}

// A result's variance is at most PRODUCT_VARIANCE times the squared lengths of its row of
// activations and of its weights' longest group. Its bar is the least square that can bear that.
//
// A row passes if its squares together reach their bars, which bounds its RMS error. Its mean does
// not count, since a softmax or a norm may take that away. A quarter of the squares must also each
// reach their own bar, so that a few large results cannot vouch for the rest.
int ISA(find_inexact_rows)(const float *tile, const float *squares, int n_rows,
                           const float *largest_scales, int width, int *out_rows) {
    enum { VECTORS = RIG_TILE_WIDTH / LANES };
    const vi lane = {0, 1, 2, 3, 4, 5, 6, 7};
    vf bars[VECTORS], all_bars = {0};
    vi exists[VECTORS];
    int n_rounded = 0; // rows of zeros are exact
    for (int64_t v = 0; v < VECTORS; v++) {
        exists[v] = lane < width - (int)v * LANES;
        vf length = (vf)((vi)vf_load(largest_scales + v * LANES) & exists[v]) * RIG_FULL_LENGTH;
        all_bars += bars[v] = length * length;
        n_rounded += __builtin_popcount(_mm256_movemask_ps((vf)(length > 0.F)));
    }
    float total_bar = vf_sum(all_bars), share = 1 / (float)rig_max(n_rounded, 1);
    int n_inexact = 0;
    for (int64_t r = 0; r < n_rows; r++) {
        float factor = squares[r] * (PRODUCT_VARIANCE / (TOLERANCE * TOLERANCE));
        vf sum = {0}, sum_of_squares = {0};
        vi n_above = {0};
        UNROLLED for (int64_t v = 0; v < VECTORS; v++) {
            vf result = (vf)((vi)vf_load(tile + r * RIG_TILE_WIDTH + v * LANES) & exists[v]);
            sum += result;
            sum_of_squares += result * result;
            n_above -= result * result > bars[v] * factor;
        }
        float plain = vf_sum(sum), total = vf_sum(sum_of_squares) - plain * plain * share;
        bool is_exact = total >= total_bar * factor && total < INFINITY &&
                        (4 * (int)vf_sum(vf_from_ints(n_above)) >= n_rounded || factor == 0);
        out_rows[n_inexact] = (int)r;
        n_inexact += !is_exact;
    }
    return n_inexact;
}
