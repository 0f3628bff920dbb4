// Panels of 16-bit integers, for the weights that are too wide for products of bytes.

#include "compute/kernels/x86/shorts.h"

void ISA(pack_shorts)(rig_weights weights, int length, void *panel) {
    alignas(32) int16_t codes[LANES * RIG_GROUP];
    for (int side = 0; side < PANEL_VECTORS; side++) {
        const char *rows[LANES]; // spare ones repeat the last, and their results are never read
        for (int r = 0; r < LANES; r++)
            rows[r] = weights.first + rig_min(side * LANES + r, weights.count - 1) * weights.stride;
        ((short_panel *)panel)->scales[side] = ISA(round_rows)(weights.type, rows, length, codes);
        ISA(interleave)(codes, length, side, panel);
    }
}

void ISA(multiply_shorts)(const char *const *x, int n_rows, int64_t offset, const void *panels,
                          int n_panels, int length, float *out) {
    short_tile tile = {.length = length, .pitch = RIG_TILE_WIDTH};
    for (int64_t first = 0; first < n_rows; first += SHORT_TILE_ROWS) {
        int height = (int)rig_min(SHORT_TILE_ROWS, n_rows - first);
        for (int r = 0; r < height; r++) {
            const rig_short_group *group = (const void *)(x[first + r] + offset);
            tile.rows[r] = group->codes;
            tile.scales[r] = &group->scale;
        }
        for (int64_t panel = 0; panel < n_panels; panel++) {
            tile.panel = (const void *)((const char *)panels + panel * SHORT_PANEL_SIZE);
            tile.out = out + first * RIG_TILE_WIDTH + panel * RIG_PANEL;
            multiply_shorts(&tile, ADD, height);
        }
    }
}
