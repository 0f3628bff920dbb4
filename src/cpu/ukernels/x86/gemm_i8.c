// Many rows of activations against panels of bytes.
#include "cpu/ukernels/x86/tile_i8.h"

INLINE void gemm_rows(rig_type like, int n_rows, const char *const *x, const char *const *next,
                      int64_t offset, const void *panels, int n_panels, int n_blocks, float *tile) {
    tile_groups groups;
    UNROLLED for (int r = 0; r < n_rows; r++) groups[r] = (const i8_group *)(x[r] + offset);
    for (int i = 0; i < n_panels; i += SIDE_PANELS) {
        // Panel i fetches row i of the next tile.
        lookahead ahead = {next[i] + offset, next[i + SIDE_PANELS - 1] - next[i], SIDE_PANELS - 1,
                           SIDE_PANELS * I8_GROUP_SIZE / GROUP_BLOCKS, 0};
        add_group((source){like, false}, n_rows, groups,
                  sides_from(panels, sizeof(panel), i, n_panels), n_blocks, ahead,
                  tile + (ptrdiff_t)i * RIG_PANEL);
    }
}

INLINE void gemm(rig_type like, const char *const *x, int n_rows, int64_t offset,
                 const void *panels, int n_panels, int length, float *tile) {
    for (int64_t first = 0, height; first < n_rows; first += height) {
        height = n_rows - first < TILE_ROWS ? 1 : TILE_ROWS;
        const char *next[RIG_TILE_PANELS];
        UNROLLED for (int i = 0; i < RIG_TILE_PANELS; i++) next[i] =
            x[rig_min(first + TILE_ROWS + i, n_rows - 1)];
        if (height == 1)
            gemm_rows(like, 1, x + first, next, offset, panels, n_panels, length / BLOCK,
                      tile + first * RIG_TILE_WIDTH);
        else
            gemm_rows(like, TILE_ROWS, x + first, next, offset, panels, n_panels, length / BLOCK,
                      tile + first * RIG_TILE_WIDTH);
    }
}

#define DEFINE_GEMM(NAME)                                                                          \
    void ISA(gemm_like_##NAME)(const char *const *x, int n_rows, int64_t offset,                   \
                               const void *panels, int n_panels, int length, float *tile) {        \
        gemm(RIG_TYPE_##NAME, x, n_rows, offset, panels, n_panels, length, tile);                  \
    }
EACH_PANEL_KIND(DEFINE_GEMM)
