// Turns an integer file's templates into kernels. Include it after defining TILE_ROWS, panel_kind,
// dot(), pack() and multiply_rows().
#ifndef RIG_COMPUTE_KERNELS_INTEGER_KERNELS_H
#define RIG_COMPUTE_KERNELS_INTEGER_KERNELS_H

#define DEFINE_DOT_AND_PACK(NAME)                                                                  \
    static void dot_##NAME(rig_weights weights, const char *const *x, int n_rows,                  \
                           int64_t group_stride, int64_t length, float *out) {                     \
        for (int64_t r = 0; r < n_rows; r++)                                                       \
            dot(RIG_TYPE_##NAME, weights, x[r], group_stride, length, out + r * weights.count);    \
    }                                                                                              \
    static void pack_##NAME(rig_weights weights, int length, void *out) {                          \
        pack(RIG_TYPE_##NAME, weights, length, out);                                               \
    }
EACH_QUANTISED_TYPE(DEFINE_DOT_AND_PACK)

INLINE void multiply(panel_kind kind, const char *const *x, int n_rows, int64_t offset,
                     const void *panels, int n_panels, int length, float *tile) {
    for (int64_t first = 0; first < n_rows; first += TILE_ROWS) {
        UNROLLED for (int fixed = TILE_ROWS; fixed > 0;
                      fixed--) if (rig_min(TILE_ROWS, n_rows - first) == fixed)
            multiply_rows(kind, fixed, x + first, offset, panels, n_panels, length / BLOCK,
                          tile + first * RIG_TILE_WIDTH);
    }
}

#define DEFINE_MULTIPLY(KIND)                                                                      \
    static void multiply_##KIND(const char *const *x, int n_rows, int64_t offset,                  \
                                const void *panels, int n_panels, int length, float *tile) {       \
        multiply(KIND, x, n_rows, offset, panels, n_panels, length, tile);                         \
    }

// A row of the table of kernels. Unpacking a panel pays from the third row of activations on.
#define KERNEL(NAME, KIND)                                                                         \
    [RIG_TYPE_##NAME] = {RIG_BYTES,   RIG_BYTES,      2, PANEL_SIZE(KIND), dot_##NAME,             \
                         pack_##NAME, multiply_##KIND}

#endif
