// The register tile behind every product of floats: a few rows against one panel.
#ifndef RIG_CPU_UKERNELS_GENERIC_TILE_F32_H
#define RIG_CPU_UKERNELS_GENERIC_TILE_F32_H

#include "cpu/ukernels/generic/simd.h"

#if defined(RIG_WITH_AVX2)
enum { TILE_ROWS = 6 }; // 12 of 16 registers hold sums
#elif defined(RIG_WITH_NEON)
enum { TILE_ROWS = 5 }; // 20 of 32, leaving one for each row's element
#else
enum { TILE_ROWS = 2 };
#endif

typedef enum tile_start { FROM_ZERO, FROM_OUT, FROM_RESCALED_OUT } tile_start;

typedef struct float_tile {
    const float *rows[TILE_ROWS];
    int64_t step; // between a row's elements
    const float *panel;
    int length;
    const float *rescale;
    float *out;
    int64_t pitch;
} float_tile;

INLINE void gemm_fixed_tile(const float_tile *tile, tile_start start, int n_rows) {
    vf sums[TILE_ROWS][PANEL_VECTORS];
    const float *rows[TILE_ROWS];
    UNROLLED for (int r = 0; r < n_rows; r++) {
        rows[r] = tile->rows[r];
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) sums[r][v] = vf_all(0);
    }
    const float *panel = tile->panel, *end = panel + (ptrdiff_t)tile->length * RIG_PANEL;
    int64_t at = 0;
#if defined(RIG_WITH_NEON) // which can multiply by any lane, so one load serves four steps
    for (; tile->step == 1 && at + LANES <= tile->length; at += LANES) {
        vf elements[TILE_ROWS];
        UNROLLED for (int r = 0; r < n_rows; r++) elements[r] = vf_load(rows[r] + at);
        UNROLLED for (int i = 0; i < LANES; i++, panel += RIG_PANEL) {
            vf lanes[PANEL_VECTORS];
            UNROLLED for (int64_t v = 0; v < PANEL_VECTORS; v++) lanes[v] =
                vf_load(panel + v * LANES);
            UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
                UNROLLED for (int r = 0; r < n_rows; r++) sums[r][v] += lanes[v] * elements[r][i];
            }
        }
    }
#endif
    _Pragma("GCC unroll 2") for (; panel < end; panel += RIG_PANEL, at += tile->step) {
        vf lanes[PANEL_VECTORS];
        UNROLLED for (int64_t v = 0; v < PANEL_VECTORS; v++) lanes[v] = vf_load(panel + v * LANES);
        UNROLLED for (int r = 0; r < n_rows; r++) {
            UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) sums[r][v] += lanes[v] * rows[r][at];
        }
    }
    // Earlier sums are added last, or each product would be rounded beside them.
    UNROLLED for (int r = 0; r < n_rows; r++) {
        UNROLLED for (int64_t v = 0; v < PANEL_VECTORS; v++) {
            float *out = tile->out + r * tile->pitch + v * LANES;
            if (start == FROM_OUT)
                sums[r][v] += vf_load(out);
            if (start == FROM_RESCALED_OUT)
                sums[r][v] += vf_load(out) * vf_load(tile->rescale + v * LANES);
            vf_store(out, sums[r][v]);
        }
    }
}

INLINE void gemm_tile(const float_tile *tile, tile_start start, int n_rows) {
    UNROLLED for (int fixed = TILE_ROWS; fixed > 0; fixed--) if (n_rows == fixed)
        gemm_fixed_tile(tile, start, fixed);
}

#endif
