// Matmul in floats, for float weights and for any weights whose activations must not be rounded.
#include "cpu/ukernels/generic/streams.h"
#include "cpu/ukernels/generic/tile_f32.h"
#include "formats/formats.h"
#include "util/util.h"

enum { PANEL_FLOATS = RIG_GROUP * RIG_PANEL, GEMV_BATCH = IS_TUNED ? 3 : 2, LONGEST_RUN = 1 << 16 };

// Spare rows repeat the last, and their results are never read.
INLINE const char *row_or_last(rig_weights weights, int row) {
    return weights.first + rig_min(row, weights.count - 1) * weights.stride;
}

// A row from each stream, against up to GEMV_BATCH of activations.
INLINE void gemv_tile(rig_type type, int n_rows, const streams *s, const char *const *x,
                      int64_t length, float *out) {
    // Portable code takes so many instructions to widen a float that unrolling gains nothing.
    int64_t size = float_size(type), line = IS_TUNED || size == 4 ? 64 / size : 2 * (int64_t)LANES;
    const char *const *rows = s->rows;
    // A lone row alternates between two sets of sums, or each addition would wait for the last.
    vf sums[GEMV_BATCH][STREAMS] = {{{0}}};
    int64_t i = 0;
    for (; i + line <= length; i += line) {
        // Several rows of activations leave no room in the nearest cache.
        UNROLLED for (int w = 0; w < STREAMS; w++) {
            if (n_rows == 1)
                prefetch_stream(s, rows[w] + i * size, 1);
            else
                __builtin_prefetch(rows[w] + i * size + s->ahead, 0, 2);
        }
#if defined(RIG_WITH_NEON)
        UNROLLED for (int64_t at = 0; at < line; at += 2 * (int64_t)LANES) {
            vf_pair pairs[STREAMS];
            UNROLLED for (int w = 0; w < STREAMS; w++) pairs[w] =
                vf_load_two_typed(type, rows[w], i + at);
            UNROLLED for (int64_t v = 0; v < 2; v++) {
                UNROLLED for (int r = 0; r < n_rows; r++) {
                    vf activations = vf_load((const float *)x[r] + i + at + v * LANES);
                    UNROLLED for (int w = 0; w < STREAMS; w++) sums[n_rows == 1 ? v : r][w] +=
                        pairs[w].val[v] * activations;
                }
            }
        }
#else
        int64_t per_load = type == RIG_TYPE_F8_E4M3 ? 2 : 1;
        UNROLLED for (int64_t at = 0; at < line; at += per_load * LANES) {
            vf activations[2][GEMV_BATCH];
            UNROLLED for (int64_t i_x = 0; i_x < per_load * n_rows; i_x++) {
                int64_t v = i_x / n_rows, r = i_x % n_rows;
                activations[v][r] = vf_held(vf_load((const float *)x[r] + i + at + v * LANES));
            }
            UNROLLED for (int w = 0; w < STREAMS; w++) {
                vf_pair lanes = per_load == 2 ? vf_load_two_typed(type, rows[w], i + at)
                                              : (vf_pair){{vf_load_typed(type, rows[w], i + at)}};
                UNROLLED for (int64_t v = 0; v < per_load; v++) {
                    vf weights = n_rows > 1 ? vf_held(lanes.val[v]) : lanes.val[v];
                    UNROLLED for (int r = 0; r < n_rows; r++) {
                        vf *sum = &sums[n_rows == 1 ? (at / LANES + v) % 2 : r][w];
                        *sum = vf_held(*sum + weights * activations[v][r]);
                    }
                }
            }
        }
#endif
    }
    UNROLLED for (int w = 0; w < STREAMS; w++) if (n_rows == 1) sums[0][w] += sums[1][w];
    UNROLLED for (int n = 0; n < n_rows * STREAMS; n++) if (type == RIG_TYPE_F8_E4M3)
        sums[n / STREAMS][n % STREAMS] *= RIG_E4M3_OVER_F16;
    for (; i < length; i += LANES) {
        int64_t count = rig_min(LANES, length - i);
        vf lanes[STREAMS];
        UNROLLED for (int w = 0; w < STREAMS; w++) lanes[w] =
            count == LANES ? vf_load_typed(type, rows[w], i)
                           : vf_load_typed_tail(type, rows[w], i, count);
        UNROLLED for (int r = 0; r < n_rows; r++) {
            vf activations = vf_load_some((const float *)x[r] + i, count, 0);
            UNROLLED for (int w = 0; w < STREAMS; w++) sums[r][w] += activations * lanes[w];
        }
    }
    UNROLLED for (int64_t r = 0; r < n_rows; r++)
        store_sums(s, sums[r], out + r * s->weights.count);
}

INLINE void gemv_typed(rig_type type, rig_weights weights, const char *const *x, int n_rows,
                       int64_t length, float *out) {
    for (streams s = first_of_streams(weights); s.row < s.n_rows; s.row++) {
        find_rows(&s);
        for (int64_t r = 0; r < n_rows; r += GEMV_BATCH, s.ahead = 0) {
            UNROLLED for (int fixed = 1; fixed <= GEMV_BATCH; fixed++) {
                if (rig_min(GEMV_BATCH, n_rows - r) == fixed)
                    gemv_tile(type, fixed, &s, x + r, length, out + r * weights.count);
            }
        }
    }
}

static void gemv_run(rig_weights weights, const char *const *x, int n_rows, int64_t length,
                     float *out) {
    if (weights.type == RIG_TYPE_F16)
        gemv_typed(RIG_TYPE_F16, weights, x, n_rows, length, out);
    else if (weights.type == RIG_TYPE_BF16)
        gemv_typed(RIG_TYPE_BF16, weights, x, n_rows, length, out);
    else if (weights.type == RIG_TYPE_F8_E4M3)
        gemv_typed(RIG_TYPE_F8_E4M3, weights, x, n_rows, length, out);
    else
        gemv_typed(RIG_TYPE_F32, weights, x, n_rows, length, out);
}

// With one row of weights, the activations take the streams' place.
static void gemv_swapped(const char *row, const char *const *x, int n_rows, int64_t length,
                         float *out) {
    for (int first = 0; first < n_rows; first += STREAMS) {
        streams s = {.weights.count = (int)rig_min(STREAMS, n_rows - first), .n_rows = 1};
        UNROLLED for (int i = 0; i < STREAMS; i++) s.rows[i] = x[rig_min(first + i, n_rows - 1)];
        gemv_tile(RIG_TYPE_F32, 1, &s, &row, length, out + first);
    }
}

// A sum in F32 stops growing once it dwarfs its terms, so long rows are added in runs, in F64.
static void gemv_long(rig_weights weights, const char *x, int64_t length, float *out) {
    double sums[STREAMS] = {0};
    for (int64_t done = 0; done < length; done += LONGEST_RUN) {
        float run[STREAMS] = {0};
        gemv_run(weights, &x, 1, rig_min(LONGEST_RUN, length - done), run);
        for (int i = 0; i < weights.count; i++)
            out[i] = (float)(sums[i] += run[i]);
        weights.first += rig_row_size(weights.type, LONGEST_RUN);
        x += LONGEST_RUN * sizeof(float);
    }
}

void BASE(gemv_f32)(rig_weights weights, const char *const *x, int n_rows, int64_t group_stride,
                    int64_t length, float *out) {
    (void)group_stride;
    if (length <= LONGEST_RUN && weights.count == 1 && weights.type == RIG_TYPE_F32) {
        gemv_swapped(weights.first, x, n_rows, length, out);
        return;
    }
    if (length <= LONGEST_RUN) {
        gemv_run(weights, x, n_rows, length, out);
        return;
    }
    for (int first = 0; first < weights.count; first += STREAMS) {
        rig_weights few = {weights.type, row_or_last(weights, first), weights.stride,
                           (int)rig_min(STREAMS, weights.count - first)};
        for (int64_t r = 0; r < n_rows; r++)
            gemv_long(few, x[r], length, out + r * weights.count + first);
    }
}

// A panel has room for a whole number of vectors beyond any length.
INLINE void pack_typed(rig_type type, rig_weights weights, int length, float *panel) {
    for (int first = 0; first < RIG_PANEL; first += LANES) {
        const char *rows[LANES];
        UNROLLED for (int r = 0; r < LANES; r++) rows[r] = row_or_last(weights, first + r);
        for (int64_t i = 0; i < length; i += LANES) {
            vf square[LANES];
            if (i + LANES <= length) {
                UNROLLED for (int r = 0; r < LANES; r++) square[r] =
                    vf_load_typed(type, rows[r], i);
            } else {
                UNROLLED for (int r = 0; r < LANES; r++) square[r] =
                    vf_load_typed_tail(type, rows[r], i, length - i);
            }
            vf_transpose(square);
            UNROLLED for (int r = 0; r < LANES; r++)
                vf_store(panel + (i + r) * RIG_PANEL + first, square[r]);
        }
    }
}

void BASE(pack_f32)(rig_weights weights, int length, void *panel) {
    if (weights.type == RIG_TYPE_F16) {
        pack_typed(RIG_TYPE_F16, weights, length, panel);
        return;
    }
    float decoded[RIG_PANEL][RIG_GROUP];
    if (weights.type != RIG_TYPE_F32) {
        for (int r = 0; r < weights.count; r++)
            BASE(dequantize)(weights.type, weights.first + r * weights.stride, decoded[r], length);
        weights.first = (const char *)decoded;
        weights.stride = sizeof decoded[0];
    }
    pack_typed(RIG_TYPE_F32, weights, length, panel);
}

static void gemm(const char *const *x, int n_rows, int64_t offset, const void *panels, int n_panels,
                 int length, float *out) {
    float_tile tile = {.step = 1, .length = length, .pitch = RIG_TILE_WIDTH};
    for (int64_t first = 0; first < n_rows; first += TILE_ROWS) {
        int height = (int)rig_min(TILE_ROWS, n_rows - first);
        for (int r = 0; r < height; r++)
            tile.rows[r] = (const float *)(x[first + r] + offset);
        for (int64_t panel = 0; panel < n_panels; panel++) {
            // The next rows start far away, where no hardware prefetcher will look.
            for (int64_t r = first + TILE_ROWS; r < rig_min(n_rows, first + 2 * (int64_t)TILE_ROWS);
                 r++)
                for (int64_t line = panel; line < rig_divide_up(length, 16); line += n_panels)
                    __builtin_prefetch(x[r] + offset + 64 * line, 0, 2);
            tile.panel = (const float *)panels + panel * PANEL_FLOATS;
            tile.out = out + first * RIG_TILE_WIDTH + panel * RIG_PANEL;
            gemm_tile(&tile, FROM_OUT, height);
        }
    }
}

const rig_matmul_kernel BASE(float_kernels)[] = FLOAT_KERNELS(gemm);
