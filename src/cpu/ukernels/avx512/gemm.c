// Panels of floats and of 16-bit integers. Either has four bytes of each of sixteen rows in a
// vector, so one register tile serves both: six rows of activations by a whole tile of weights.
#include "cpu/ukernels/x86/i16.h"
#include "cpu/ukernels/x86/wide.h"
#include "formats/formats.h"

enum { TILE_ROWS = 6, STEP_SIZE = 4, F32_PANEL_SIZE = STEP_SIZE * RIG_GROUP * RIG_PANEL };

typedef wide_bits tile_sums[TILE_ROWS][RIG_TILE_PANELS];

INLINE wide_bits add_step(rig_form form, wide_bits sums, wide_bits weights, wide_bits x) {
    if (form == RIG_FORM_I16)
        return _mm512_dpwssd_epi32(sums, weights, x);
    return (wide_bits)((wide_f32)sums + (wide_f32)weights * (wide_f32)x);
}

INLINE void sum_products(rig_form form, int n_rows, const char *const *x, int64_t offset,
                         const char *const lines[RIG_TILE_PANELS], int64_t n_steps,
                         tile_sums sums) {
    const char *rows[TILE_ROWS];
    UNROLLED for (int r = 0; r < n_rows; r++) {
        rows[r] = x[r] + offset;
        UNROLLED for (int i = 0; i < RIG_TILE_PANELS; i++) sums[r][i] = _mm512_setzero_si512();
    }
    for (int64_t at = 0; at < n_steps * STEP_SIZE; at += STEP_SIZE) {
        wide_bits weights[RIG_TILE_PANELS];
        UNROLLED for (int i = 0; i < RIG_TILE_PANELS; i++) weights[i] =
            wide_load(lines[i] + at * RIG_PANEL);
        UNROLLED for (int r = 0; r < n_rows; r++) {
            wide_bits everywhere = wide_everywhere(rows[r] + at);
            UNROLLED for (int i = 0; i < RIG_TILE_PANELS; i++) sums[r][i] =
                add_step(form, sums[r][i], weights[i], everywhere);
        }
    }
}

INLINE void gemm_rows(rig_form form, int n_rows, const char *const *x, int64_t offset,
                      const char *const lines[RIG_TILE_PANELS], int length, float *tile) {
    tile_sums sums;
    sum_products(form, n_rows, x, offset, lines, form == RIG_FORM_I16 ? (length + 1) / 2 : length,
                 sums);
    UNROLLED for (int64_t r = 0; r < n_rows; r++) {
        UNROLLED for (int64_t i = 0; i < RIG_TILE_PANELS; i++) {
            float *out = tile + r * RIG_TILE_WIDTH + i * RIG_PANEL;
            wide_f32 products = (wide_f32)sums[r][i];
            if (form == RIG_FORM_I16)
                products = wide_floats((wide_i32)sums[r][i]) *
                           ((const rig_i16_group *)(x[r] + offset))->scale *
                           (wide_f32)wide_load(lines[i] - offsetof(i16_panel, pairs));
            if (form != RIG_FORM_I16 || offset > 0)
                products += (wide_f32)wide_load(out);
            wide_store(out, products);
        }
    }
}

// Spare panels repeat the last, and their results are never read.
INLINE void gemm(rig_form form, const char *const *x, int n_rows, int64_t offset, const char *first,
                 int64_t pitch, int n_panels, int length, float *tile) {
    const char *lines[RIG_TILE_PANELS];
    UNROLLED for (int i = 0; i < RIG_TILE_PANELS; i++) lines[i] =
        first + rig_min(i, n_panels - 1) * pitch;
    int64_t size = (int64_t)length * (form == RIG_FORM_I16 ? 2 : 4);
    for (int64_t r = 0, height; r < n_rows; r += height) {
        height = n_rows - r >= TILE_ROWS ? TILE_ROWS : rig_min(n_rows - r, 2);
        for (int64_t next = r + height; next < rig_min(n_rows, r + 2 * height); next++)
            for (int64_t at = 0; at < size; at += RIG_ALIGNMENT)
                __builtin_prefetch(x[next] + offset + at, 0, 2);
        float *out = tile + r * RIG_TILE_WIDTH;
        if (height == TILE_ROWS)
            gemm_rows(form, TILE_ROWS, x + r, offset, lines, length, out);
        else if (height == 2)
            gemm_rows(form, 2, x + r, offset, lines, length, out);
        else
            gemm_rows(form, 1, x + r, offset, lines, length, out);
    }
}

void ISA(gemm_i16)(const char *const *x, int n_rows, int64_t offset, const void *panels,
                   int n_panels, int length, float *tile) {
    gemm(RIG_FORM_I16, x, n_rows, offset, (const char *)panels + offsetof(i16_panel, pairs),
         I16_PANEL_SIZE, n_panels, length, tile);
}

static void gemm_f32(const char *const *x, int n_rows, int64_t offset, const void *panels,
                     int n_panels, int length, float *tile) {
    gemm(RIG_FORM_F32, x, n_rows, offset, panels, F32_PANEL_SIZE, n_panels, length, tile);
}

const rig_matmul_kernel ISA(float_kernels)[] = FLOAT_KERNELS(gemm_f32);
