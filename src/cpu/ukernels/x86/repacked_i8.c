// Repacked weights. A few rows of activations meet them as they are, and for more they are expanded
// to panels of bytes.
#include "cpu/ukernels/x86/tile_i8.h"

#include <stdalign.h>

INLINE int64_t repacked_group_size(rig_type type) {
    return RIG_PANEL * rig_repacked_row_size(rig_format_of(type), RIG_GROUP);
}

// One group of every panel in a tile. Each panel is a stream of its own, whose end leads to the same
// panel of the next tile.
INLINE void add_groups(rig_type type, int n_rows, const tile_groups x, rig_weights weights,
                       int n_blocks, int64_t ahead, float *tile) {
    int n_panels = (int)rig_divide_up(weights.count, RIG_PANEL);
    lookahead next = {weights.first + ahead, RIG_PANEL * weights.stride, (int)rig_min(n_panels - 1, 2),
                      (int)(SIDE_PANELS * repacked_group_size(type) / GROUP_BLOCKS), 0};
    for (int i = 0; i < n_panels; i += SIDE_PANELS, next.n_done += GROUP_BLOCKS)
        add_group((source){type, true}, n_rows, x,
                  sides_from(weights.first, next.pitch, i, n_panels), n_blocks, next,
                  tile + (ptrdiff_t)i * RIG_PANEL);
}

typedef void add_groups_fn(int n_rows, const tile_groups x, rig_weights weights, int n_blocks,
                           int64_t ahead, float *tile);

#define DEFINE_ADD_GROUPS(NAME, name)                                                              \
    static void add_groups_##NAME(int n_rows, const tile_groups x, rig_weights weights,            \
                                  int n_blocks, int64_t ahead, float *tile) {                      \
        UNROLLED for (int fixed = 1; fixed <= TILE_ROWS; fixed++) {                                \
            if (gains_from_repacking(RIG_TYPE_##NAME) && n_rows == fixed)                          \
                add_groups(RIG_TYPE_##NAME, fixed, x, weights, n_blocks, ahead, tile);             \
        }                                                                                          \
    }
RIG_EACH_FORMAT(DEFINE_ADD_GROUPS)
#define LIST_ADD_GROUPS(NAME, name) [RIG_TYPE_##NAME] = add_groups_##NAME,

static void gemv_tile(rig_weights weights, const char *const *x, int n_rows, int64_t group_stride,
                      int64_t length, float *tile) {
    static add_groups_fn *const add[] = {RIG_EACH_FORMAT(LIST_ADD_GROUPS)};
    int64_t size = repacked_group_size(weights.type), offset = 0;
    const char *next_tile = weights.first + RIG_TILE_WIDTH * weights.stride;
    for (int64_t left = length; left > 0; left -= RIG_GROUP) {
        for (int64_t first = 0; first < n_rows; first += TILE_ROWS) {
            int height = (int)rig_min(TILE_ROWS, n_rows - first);
            tile_groups groups;
            for (int r = 0; r < height; r++)
                groups[r] = (const i8_group *)(x[first + r] + offset);
            add[weights.type](height, groups, weights, (int)rig_min(left, RIG_GROUP) / BLOCK,
                              left > RIG_GROUP ? size : next_tile - weights.first,
                              tile + first * RIG_TILE_WIDTH);
        }
        weights.first += size;
        offset += group_stride;
    }
}

void ISA(gemv_repacked)(rig_weights weights, const char *const *x, int n_rows, int64_t group_stride,
                        int64_t length, float *out) {
    for (int64_t first = 0; first < weights.count; first += RIG_TILE_WIDTH) {
        alignas(RIG_LINE) float tile[MOST_GEMV_ROWS][RIG_TILE_WIDTH];
        rig_weights part = {weights.type, weights.first + first * weights.stride, weights.stride,
                            (int)rig_min(RIG_TILE_WIDTH, weights.count - first)};
        memset(tile, 0, n_rows * sizeof tile[0]);
        gemv_tile(part, x, n_rows, group_stride, length, tile[0]);
        for (int64_t r = 0; r < n_rows; r++)
            memcpy(out + r * weights.count + first, tile[r], part.count * sizeof(float));
    }
}

INLINE void expand_block(source from, sides w, int side, int64_t block, panel *out) {
    panel_kind kind = kind_of(from.type);
    // Codes with an offset are centred only as far as their sums need, which keeps the most digits.
    int centre = kind.has_offsets ? (int)rig_min(panel_zero(kind), 16) : zero_of(from);
    UNROLLED for (int step = 0; step < STEPS; step++)
        wide_store(&out->codes[block][step][side],
                   (wide_f32)((wide_u8)codes_of(from, w, side, block, step) +
                              (uint8_t)(panel_zero(kind) - centre)));
    UNROLLED for (int half = 0; half <= kind.is_halved; half++) {
        wide_f32 scale = scale_of(from, w, side, block, half);
        wide_store(&out->scales[half][block][side],
                   kind.has_factors ? (wide_f32)factors_of(from, w, side, block, half) : scale);
        if (!kind.has_offsets)
            continue;
        wide_f32 offset = offset_of(from, w, side, block, half);
        wide_store(&out->offsets[half][block][side],
                   centre == zero_of(from) ? offset
                                           : offset + (float)(centre - zero_of(from)) * scale);
    }
}

INLINE void expand(rig_type type, sides w, int n_blocks, panel *out) {
    source from = {type, true};
    for (int side = 0; side < RIG_PANEL / WIDE_LANES; side++) {
        for (int64_t block = 0; block < n_blocks; block++)
            expand_block(from, w, side, block, out);
        if (kind_of(type).has_factors)
            wide_store(&out->units[side], unit_of(from, w, side, 0, 0));
    }
}

#define EXPAND_CASE(NAME, name)                                                                    \
    case RIG_TYPE_##NAME:                                                                          \
        if (gains_from_repacking(RIG_TYPE_##NAME))                                                 \
            expand(RIG_TYPE_##NAME, (sides){weights.first, 0}, length / BLOCK, out);               \
        break;

void ISA(expand_i8)(rig_weights weights, int length, void *out) {
    switch (weights.type) {
        RIG_EACH_FORMAT(EXPAND_CASE)
    default: // not quantised
        break;
    }
}
