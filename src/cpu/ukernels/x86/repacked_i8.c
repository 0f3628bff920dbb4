// Repacked weights. A few rows of activations meet them as they are, and for more they are expanded
// to panels of bytes.
#include "cpu/ukernels/x86/tile_i8.h"

INLINE void add_groups(rig_type type, int n_rows, const char *const *rows, rig_weights weights,
                       int n_blocks, int64_t ahead, float *tile) {
    tile_groups x;
    UNROLLED for (int r = 0; r < n_rows; r++) x[r] = (const i8_group *)rows[r];
    int n_panels = (int)rig_divide_up(weights.count, RIG_PANEL);
    lookahead next = {weights.first + ahead, RIG_PANEL * weights.stride,
                      (int)rig_min(n_panels - 1, 2),
                      (int)(SIDE_PANELS * repacked_group_size(type) / GROUP_BLOCKS), 0};
    for (int i = 0; i < n_panels; i += SIDE_PANELS, next.n_done += GROUP_BLOCKS)
        add_group((source){type, true}, n_rows, x,
                  sides_from(weights.first, next.pitch, i, n_panels), n_blocks, next,
                  tile + (ptrdiff_t)i * RIG_PANEL);
}

INLINE void expand_block(source from, sides w, int side, int64_t block, panel *out) {
    panel_kind kind = kind_of(from.type);
    int centre = kind.has_offsets ? panel_centre(kind) : zero_of(from);
    UNROLLED for (int step = 0; step < STEPS; step++) wide_store(
        &out->codes[block][step][side], (wide_f32)((wide_u8)codes_of(from, w, side, block, step) +
                                                   (uint8_t)(panel_zero(kind) - centre)));
    UNROLLED for (int half = 0; half <= kind.is_halved; half++) {
        wide_f32 scale = scale_of(from, w, side, block, half);
        wide_store(&out->scales[half][block][side],
                   kind.has_factors ? (wide_f32)factors_of(from, w, side, block, half) : scale);
        if (kind.has_offsets)
            wide_store(&out->offsets[half][block][side], offset_of(from, w, side, block, half));
    }
}

INLINE void expand(rig_type type, const char *group, int n_blocks, panel *out) {
    source from = {type, true};
    sides w = {group, 0};
    for (int side = 0; side < RIG_PANEL / WIDE_LANES; side++) {
        for (int64_t block = 0; block < n_blocks; block++)
            expand_block(from, w, side, block, out);
        if (kind_of(type).has_factors)
            wide_store(&out->units[side], unit_of(from, w, side, 0, 0));
    }
}

DEFINE_REPACKED_KERNELS
