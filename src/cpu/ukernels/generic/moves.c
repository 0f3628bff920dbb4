// Kernels that put floats in another order.
#include "cpu/ukernels/generic/simd.h"

// Three or four rows of three or four floats.
INLINE void transpose_small(const float *x, int64_t pitch, int n_rows, int width, float *out,
                            int64_t out_pitch) {
    rig_f32x4 rows[4] = {{0}};
    UNROLLED for (int r = 0; r < n_rows; r++, x += pitch) rows[r] =
        width == 4 ? *(const rig_f32x4 *)x : (rig_f32x4){x[0], x[1], x[2], x[2]};
    rig_transpose_four(rows);
    UNROLLED for (int c = 0; c < width; c++, out += out_pitch) {
        if (n_rows == 4)
            *(rig_f32x4 *)out = rows[c];
        UNROLLED for (int r = 0; r < 3 && n_rows == 3; r++) out[r] = rows[c][r];
    }
}

// For a strip that is too narrow, or too low, for whole vectors.
static void transpose_strip(const float *x, int64_t pitch, int64_t n_rows, int64_t width,
                            float *out, int64_t out_pitch) {
    int64_t whole_rows = n_rows & -4, whole_width = width & -4;
    for (int64_t r = 0; r < whole_rows; r += 4) {
        for (int64_t c = 0; c < whole_width; c += 4)
            transpose_small(x + r * pitch + c, pitch, 4, 4, out + c * out_pitch + r, out_pitch);
        if (width % 4 == 3)
            transpose_small(x + r * pitch + whole_width, pitch, 4, 3,
                            out + whole_width * out_pitch + r, out_pitch);
    }
    for (int64_t c = 0; c < whole_width && n_rows % 4 == 3; c += 4)
        transpose_small(x + whole_rows * pitch + c, pitch, 3, 4, out + c * out_pitch + whole_rows,
                        out_pitch);
    for (int64_t c = whole_width; c < width; c++)
        for (int64_t r = width % 4 == 3 ? whole_rows : 0; r < n_rows; r++)
            out[c * out_pitch + r] = x[r * pitch + c];
    for (int64_t r = whole_rows; r < n_rows && n_rows % 4 != 3; r++)
        for (int64_t c = 0; c < whole_width; c++)
            out[c * out_pitch + r] = x[r * pitch + c];
}

void BASE(transpose)(const float *x, int64_t pitch, int64_t n_rows, int64_t width, float *out,
                     int64_t out_pitch) {
    enum { LINE = 16 }; // rows that are taken together, to fill cache lines of `out`
    int64_t whole_rows = n_rows - n_rows % LANES, whole_width = width - width % LANES;
    for (int64_t first = 0; first < whole_rows && whole_width > 0; first += LINE) {
        for (int64_t c = 0; c < whole_width; c += LANES) {
            for (int64_t r = first; r < first + LINE && r < whole_rows; r += LANES) {
                vf square[LANES];
                UNROLLED for (int i = 0; i < LANES; i++) square[i] =
                    vf_load(x + (r + i) * pitch + c);
                vf_transpose(square);
                UNROLLED for (int i = 0; i < LANES; i++)
                    vf_store(out + (c + i) * out_pitch + r, square[i]);
            }
        }
    }
    if (whole_width < width)
        transpose_strip(x + whole_width, pitch, whole_rows, width - whole_width,
                        out + whole_width * out_pitch, out_pitch);
    if (whole_rows < n_rows)
        transpose_strip(x + whole_rows * pitch, pitch, n_rows - whole_rows, width, out + whole_rows,
                        out_pitch);
}

void BASE(take_every)(const float *x, int64_t step, float *out, int64_t count) {
    int64_t i = 0;
    for (; step == 1 && i + LANES <= count; i += LANES)
        vf_store(out + i, vf_load(x + i));
    for (; step == 2 && i + LANES < count;
         i += LANES) // reads one float past the last that it takes
        vf_store(out + i, vf_evens(vf_load(x + 2 * i), vf_load(x + 2 * i + LANES)));
    for (; i + LANES <= count; i += LANES) {
        vf taken = {0};
        UNROLLED for (int lane = 0; lane < LANES; lane++) taken[lane] = x[(i + lane) * step];
        vf_store(out + i, taken);
    }
    for (; i < count; i++)
        out[i] = x[i * step];
}

void BASE(pick)(const float *x, const int32_t *at, const float *weights, int n_taps, float *out,
                int64_t count) {
    if (!weights) {
        _Pragma("GCC unroll 8") for (int64_t i = 0; i < count; i++) out[i] = x[at[i]];
        return;
    }
    for (int64_t i = 0; i < count; i += LANES) {
        vf sum = {0};
        for (int64_t tap = i; tap < n_taps * count; tap += count) {
            vf picked = {0};
            if (i + LANES <= count) {
                UNROLLED for (int lane = 0; lane < LANES; lane++) picked[lane] = x[at[tap + lane]];
            } else {
                for (int lane = 0; lane < count - i; lane++)
                    picked[lane] = x[at[tap + lane]];
            }
            sum += vf_load_some(weights + tap, count - i, 0) * picked;
        }
        vf_store_some(out + i, sum, count - i);
    }
}

// Counts the keys that come before each of these, a vector of them at a time.
void BASE(rank)(const int32_t *keys, int count, int32_t *out_ranks) {
    vi lanes;
    UNROLLED for (int i = 0; i < LANES; i++) lanes[i] = i;
    for (int first = 0; first < count; first += LANES) {
        vi own = (vi)vf_load_some((const float *)keys + first, count - first, 0);
        vi n_before = (vi){0} + first, more = {0};
        for (int i = 0; i < first; i += 4) {
            UNROLLED for (int j = 0; j < 4; j += 2) {
                n_before += keys[i + j] > own;
                more += keys[i + j + 1] > own;
            }
        }
        int i = first;
        for (; i < first + LANES && i < count; i++)
            more -= (own > keys[i]) | ((own == keys[i]) & (lanes > i - first));
        _Pragma("GCC unroll 4") for (; i < count; i++) n_before -= own > keys[i];
        vf_store_some((float *)out_ranks + first, (vf)(n_before + more), count - first);
    }
}
