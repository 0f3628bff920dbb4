// The loops around a kernel that multiplies a few rows of activations by repacked weights.
#ifndef RIG_CPU_UKERNELS_GENERIC_REPACKED_GEMV_H
#define RIG_CPU_UKERNELS_GENERIC_REPACKED_GEMV_H

#include "cpu/repacked.h"
#include "cpu/ukernels/generic/quantised.h"
#include "util/util.h"

enum { MOST_ROWS_AT_ONCE = 4, MOST_REPACKED_ROWS = 32 };

// Adds to a tile the products of one group of each of its panels with 1, 2 or 4 rows of
// activations. What each panel's stream has next starts `ahead` bytes on.
typedef void add_groups_fn(int n_rows, const char *const *x, rig_weights weights, int n_blocks,
                           int64_t ahead, float *tile);

INLINE int64_t repacked_group_size(rig_type type) {
    return RIG_PANEL * rig_repacked_row_size(rig_format_of(type), RIG_GROUP);
}

// Where the repacked block starts of which a group's `block` is a part.
INLINE int64_t repacked_block(rig_type type, int64_t block) {
    const rig_format *format = rig_format_of(type);
    if (is_k_type(type))
        return 0;
    return (int64_t)((size_t)block / (format->block_length / BLOCK)) *
           rig_repacked_block_of(format).size;
}

INLINE int64_t place_in_block(rig_type type, int64_t block) {
    return is_k_type(type) ? block : block & (rig_format_of(type)->block_length / BLOCK - 1);
}

INLINE int64_t repacked_codes(rig_type type, int64_t block) {
    const rig_format *format = rig_format_of(type);
    return repacked_block(type, block) + rig_repacked_block_of(format).codes +
           place_in_block(type, block) * format->code_bits * RIG_LINE;
}

// How far a block's sixteen factors are from the first of them.
INLINE int64_t repacked_factors(rig_type type, int64_t block, int half) {
    return (is_halved(type) ? 2 * place_in_block(type, block) + half : block) * RIG_PANEL;
}

// Each panel is a stream of its own, whose end leads to the same panel of the next tile.
INLINE void gemv_repacked_tile(add_groups_fn *add_groups, rig_weights weights, const char *const *x,
                               int n_rows, int64_t group_stride, int64_t length, float *tile) {
    int64_t size = repacked_group_size(weights.type), offset = 0;
    const char *next_tile = weights.first + RIG_TILE_WIDTH * weights.stride;
    for (int64_t left = length; left > 0; left -= RIG_GROUP) {
        for (int64_t first = 0, height; first < n_rows; first += height) {
            height = n_rows - first == 3 ? 2 : rig_min(MOST_ROWS_AT_ONCE, n_rows - first);
            const char *groups[MOST_ROWS_AT_ONCE];
            for (int r = 0; r < height; r++)
                groups[r] = x[first + r] + offset;
            add_groups((int)height, groups, weights, (int)rig_min(left, RIG_GROUP) / BLOCK,
                       left > RIG_GROUP ? size : next_tile - weights.first,
                       tile + first * RIG_TILE_WIDTH);
        }
        weights.first += size;
        offset += group_stride;
    }
}

INLINE void gemv_repacked(add_groups_fn *add_groups, rig_weights weights, const char *const *x,
                          int n_rows, int64_t group_stride, int64_t length, float *out) {
    for (int64_t first = 0; first < weights.count; first += RIG_TILE_WIDTH) {
        alignas(RIG_LINE) float tile[MOST_REPACKED_ROWS][RIG_TILE_WIDTH];
        rig_weights part = {weights.type, weights.first + first * weights.stride, weights.stride,
                            (int)rig_min(RIG_TILE_WIDTH, weights.count - first)};
        memset(tile, 0, n_rows * sizeof tile[0]);
        gemv_repacked_tile(add_groups, part, x, n_rows, group_stride, length, tile[0]);
        for (int64_t r = 0; r < n_rows; r++)
            memcpy(out + r * weights.count + first, tile[r], part.count * sizeof(float));
    }
}

// These expect add_groups(), expand() and gains_from_repacking() to be defined, each with the type
// as its first parameter. They define ISA(gemv_repacked) and ISA(expand_i8).
#define DEFINE_REPACKED_FORMAT(NAME, name)                                                         \
    static void add_groups_##NAME(int n_rows, const char *const *x, rig_weights weights,           \
                                  int n_blocks, int64_t ahead, float *tile) {                      \
        UNROLLED for (int log = 0; log < 3; log++) {                                               \
            if (gains_from_repacking(RIG_TYPE_##NAME) && n_rows == 1 << log)                       \
                add_groups(RIG_TYPE_##NAME, 1 << log, x, weights, n_blocks, ahead, tile);          \
        }                                                                                          \
    }                                                                                              \
    static void pack_##NAME(rig_weights weights, int length, void *out) {                          \
        if (gains_from_repacking(RIG_TYPE_##NAME))                                                 \
            expand(RIG_TYPE_##NAME, weights.first, length / BLOCK, out);                           \
    }
#define LIST_ADD_GROUPS(NAME, name) [RIG_TYPE_##NAME] = add_groups_##NAME,
#define DEFINE_REPACKED_KERNELS                                                                    \
    RIG_EACH_FORMAT(DEFINE_REPACKED_FORMAT)                                                        \
    void ISA(gemv_repacked)(rig_weights weights, const char *const *x, int n_rows,                 \
                            int64_t group_stride, int64_t length, float *out) {                    \
        static add_groups_fn *const each[] = {RIG_EACH_FORMAT(LIST_ADD_GROUPS)};                   \
        gemv_repacked(each[weights.type], weights, x, n_rows, group_stride, length, out);          \
    }                                                                                              \
    void ISA(expand_i8)(rig_weights weights, int length, void *out) {                              \
        static rig_pack_fn *const each[] = {RIG_EACH_FORMAT(LIST_PACK)};                           \
        each[weights.type](weights, length, out);                                                  \
    }

#endif
