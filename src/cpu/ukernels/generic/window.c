// A window slid along a row of pixels, each of which is a panel of channels.
#include "cpu/ukernels/generic/simd.h"

#include <float.h>

enum { PIXELS = IS_TUNED ? 4 : 1 };

INLINE vf add_tap(rig_window_kind kind, vf so_far, vf x, const float *weights) {
    if (kind == RIG_WINDOW_WEIGHTED)
        return so_far + x * vf_load(weights);
    if (kind == RIG_WINDOW_MEAN)
        return so_far + x;
    return vf_or_nan_of(x, vf_max(x, so_far));
}

INLINE void slide_over(rig_window_kind kind, int n_pixels, const rig_taps *taps, const float *x,
                       float *out, int64_t out_pitch) {
    vf sums[PIXELS][PANEL_VECTORS];
    UNROLLED for (int i = 0; i < n_pixels * PANEL_VECTORS; i++)
        sums[i / PANEL_VECTORS][i % PANEL_VECTORS] = vf_all(kind == RIG_WINDOW_MAX ? -FLT_MAX : 0);
    for (int64_t down = 0; down < taps->count[1]; down++) {
        const float *tap = x + down * taps->step[1];
        const float *weights = kind == RIG_WINDOW_WEIGHTED ? taps->weights : x;
        weights += kind == RIG_WINDOW_WEIGHTED ? down * taps->weights_pitch : 0;
        for (int64_t across = 0; across < taps->count[0]; across++, tap += taps->step[0]) {
            UNROLLED for (int64_t v = 0; v < PANEL_VECTORS; v++) {
                UNROLLED for (int i = 0; i < n_pixels; i++) sums[i][v] =
                    add_tap(kind, sums[i][v], vf_load(tap + i * taps->stride + v * LANES),
                            weights + across * RIG_PANEL + v * LANES);
            }
        }
    }
    UNROLLED for (int i = 0; i < n_pixels; i++) {
        UNROLLED for (int64_t v = 0; v < PANEL_VECTORS; v++)
            vf_store(out + i * out_pitch + v * LANES,
                     kind == RIG_WINDOW_MEAN ? sums[i][v] / taps->divisor : sums[i][v]);
    }
}

INLINE void slide(rig_window_kind kind, const rig_taps *taps, const float *x, int64_t count,
                  float *out, int64_t out_pitch) {
    int64_t i = 0;
    for (; i + PIXELS <= count; i += PIXELS)
        slide_over(kind, PIXELS, taps, x + i * taps->stride, out + i * out_pitch, out_pitch);
    for (; i < count && PIXELS > 1; i++)
        slide_over(kind, 1, taps, x + i * taps->stride, out + i * out_pitch, out_pitch);
}

void BASE(slide)(const rig_taps *taps, const float *x, int64_t count, float *out,
                 int64_t out_pitch) {
    if (taps->kind == RIG_WINDOW_WEIGHTED)
        slide(RIG_WINDOW_WEIGHTED, taps, x, count, out, out_pitch);
    else if (taps->kind == RIG_WINDOW_MEAN)
        slide(RIG_WINDOW_MEAN, taps, x, count, out, out_pitch);
    else
        slide(RIG_WINDOW_MAX, taps, x, count, out, out_pitch);
}
