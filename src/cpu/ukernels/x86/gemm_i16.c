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
            if (offset == 0)
                gemm_i16(&tile, SET, height);
            else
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
// A row passes if its squares together reach their bars, which bounds its RMS error. A quarter of
// them must also each reach their own, so that a few large results cannot vouch for the rest. And a
// softmax or a norm may take the row's mean away, so what is left must bear four times the error.
INLINE int find_inexact_rows(const float *tile, const float *squares, int n_rows,
                             const float *largest_scales, int width, int *out_rows) {
    enum { VECTORS = RIG_TILE_WIDTH / LANES };
    const vi lane = {0, 1, 2, 3, 4, 5, 6, 7};
    vf bars[VECTORS], all_bars = {0};
    vi exists[VECTORS];
    int n_rounded = 0; // rows of zeros are exact
    UNROLLED for (int64_t v = 0; v < VECTORS; v++) {
        exists[v] = lane < width - (int)v * LANES;
        vf length = (vf)((vi)vf_load(largest_scales + v * LANES) & exists[v]) * RIG_FULL_LENGTH;
        all_bars += bars[v] = length * length;
        n_rounded += __builtin_popcount(_mm256_movemask_ps((vf)(length > 0.F)));
    }
    float total_bar = vf_sum(all_bars), share = 1 / (float)rig_max(n_rounded, 1);
    int n_inexact = 0;
    for (int64_t r = 0; r < n_rows; r++) {
        float factor = squares[r] * (PRODUCT_VARIANCE / (TOLERANCE * TOLERANCE));
        enum { PLAIN, SQUARES, N_ABOVE };
        vf lanes[4] = {{0}};
        vi n_above = {0};
        UNROLLED for (int64_t v = 0; v < VECTORS; v++) {
            vf result = (vf)((vi)vf_load(tile + r * RIG_TILE_WIDTH + v * LANES) & exists[v]);
            vf square = result * result;
            lanes[PLAIN] += result;
            lanes[SQUARES] += square;
            n_above -= square > bars[v] * factor;
        }
        lanes[N_ABOVE] = vf_from_ints(n_above);
        float sums[4], bar = total_bar * factor;
        vf_sum4(lanes, sums);
        float about_mean = sums[SQUARES] - sums[PLAIN] * sums[PLAIN] * share;
        bool is_exact = sums[SQUARES] >= bar && 16 * about_mean >= bar &&
                        sums[SQUARES] < INFINITY &&
                        (4 * sums[N_ABOVE] >= (float)n_rounded || factor == 0);
        if (!is_exact)
            out_rows[n_inexact++] = (int)r;
    }
    return n_inexact;
}

int ISA(find_inexact_rows)(const float *tile, const float *squares, int n_rows,
                           const float *largest_scales, int width, int *out_rows) {
    if (width == RIG_TILE_WIDTH) // so that the masks fold away
        return find_inexact_rows(tile, squares, n_rows, largest_scales, RIG_TILE_WIDTH, out_rows);
    return find_inexact_rows(tile, squares, n_rows, largest_scales, width, out_rows);
}
