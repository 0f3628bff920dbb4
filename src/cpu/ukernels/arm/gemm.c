// Rows of activations against panels. A tile's sums stay in registers for a whole group.
#include "cpu/ukernels/arm/panel.h"
#include "util/util.h"

typedef struct tile_rows {
    const quantised_group *x[TILE_ROWS];
    float *out[TILE_ROWS];
    staged_rows staged;
} tile_rows;

// The weights' offsets times the activations' sums: a small product of floats.
INLINE void add_offsets(int n_rows, const tile_rows *rows, const panel *weights, int64_t first_quad,
                        int n_blocks, vf sums[TILE_QUADS][TILE_ROWS]) {
    for (int i = 0; i < weights->n_offsets; i++) {
        const vf *offsets = &weights->offsets[i][0][first_quad];
        for (int64_t block = 0; block < n_blocks; block++, offsets += PANEL_VECTORS) {
            UNROLLED for (int r = 0; r < n_rows; r++) {
                float sum = (i ? rows->x[r]->first_half_sum : rows->x[r]->sum)[block];
                UNROLLED for (int q = 0; q < TILE_QUADS; q++) sums[q][r] += offsets[q] * sum;
            }
        }
    }
}

INLINE void gemm_tile(code_range range, int n_rows, const tile_rows *rows, const panel *weights,
                      int64_t first_quad, int n_blocks, int64_t column) {
    vf sums[TILE_QUADS][TILE_ROWS] = {{{0}}};
    UNROLLED for (int r = 0; r < n_rows; r++) {
        UNROLLED for (int64_t q = 0; q < TILE_QUADS; q++) sums[q][r] =
            vf_load(rows->out[r] + column + q * QUAD);
    }
    add_offsets(n_rows, rows, weights, first_quad, n_blocks, sums);
    UNROLLED for (int q = 0; q < TILE_QUADS; q++) swap_layout(n_rows, sums[q]);
    const char *w = (const char *)weights->quads[first_quad];
    int run_size = ((is_by_halves(range) ? QUAD : 2 * QUAD) + SCALE_VECTORS) * (int)sizeof(vb);
    x_cursors at = first_block(rows->x, &rows->staged);
    const staged_block *staged = rows->staged.blocks, *end = staged + n_blocks;
    do {
        x_block x = take_block(n_rows, &at);
        UNROLLED for (int q = 0; q < TILE_QUADS; q++) {
            int own = q * (int)sizeof weights->quads[0];
            add_products(range, 0, n_rows, &x, staged, w, own, sums[q]);
            if (is_by_halves(range))
                add_products(range, 1, n_rows, &x, staged, w, own + run_size, sums[q]);
        }
        w += (ptrdiff_t)run_size << is_by_halves(range);
    } while (++staged < end);
    UNROLLED for (int q = 0; q < TILE_QUADS; q++) swap_layout(n_rows, sums[q]);
    UNROLLED for (int r = 0; r < n_rows; r++) {
        float *out = rows->out[r] + column;
        UNROLLED for (int64_t q = 0; q < TILE_QUADS; q++) vf_store(out + q * QUAD, sums[q][r]);
    }
}

INLINE void gemm_panels(code_range range, int n_rows, const tile_rows *rows, const panel *panels,
                        int n_panels, int n_blocks) {
    for (int64_t i = 0; i < n_panels; i++)
        for (int64_t quad = 0; quad < PANEL_VECTORS; quad += TILE_QUADS)
            gemm_tile(range, n_rows, rows, &panels[i], quad, n_blocks, i * RIG_PANEL + quad * QUAD);
}

INLINE void gemm_rows(int n_rows, const tile_rows *rows, const panel *panels, int n_panels,
                      int n_blocks) {
    if (panels->range == HALVED)
        gemm_panels(HALVED, n_rows, rows, panels, n_panels, n_blocks);
#if !defined(RIG_WITH_DOT)
    else if (panels->range == WIDE_HALVES)
        gemm_panels(WIDE_HALVES, n_rows, rows, panels, n_panels, n_blocks);
    else if (panels->range == NARROW)
        gemm_panels(NARROW, n_rows, rows, panels, n_panels, n_blocks);
#endif
    else
        gemm_panels(WIDE, n_rows, rows, panels, n_panels, n_blocks);
}

void ISA(gemm)(const char *const *x, int n_rows, int64_t offset, const void *panels, int n_panels,
               int length, float *tile) {
    tile_rows rows;
    for (int64_t first = 0; first < n_rows; first += TILE_ROWS) {
        UNROLLED for (int r = 0; r < TILE_ROWS; r++) {
            int64_t row = rig_min(first + r, n_rows - 1);
            rows.x[r] = (const quantised_group *)(x[row] + offset);
            rows.out[r] = tile + row * RIG_TILE_WIDTH;
        }
        stage(rows.x, &rows.staged);
        int64_t height = rig_divide_up(n_rows - first, ROW_STEP) * ROW_STEP;
        if (height >= 4)
            gemm_rows(4, &rows, panels, n_panels, length / BLOCK);
        else if (height == 2)
            gemm_rows(2, &rows, panels, n_panels, length / BLOCK);
        else if (ROW_STEP == 1 && height == 3)
            gemm_rows(3, &rows, panels, n_panels, length / BLOCK);
        else if (ROW_STEP == 1)
            gemm_rows(1, &rows, panels, n_panels, length / BLOCK);
    }
}
