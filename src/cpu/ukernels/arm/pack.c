// Unpacks weights into panels.
#include "cpu/ukernels/arm/panel.h"
#include "cpu/ukernels/arm/reader.h"

INLINE void put_scales(char **at, vf scales) {
    vb_pair both = scale_vectors(scales);
    UNROLLED for (int i = 0; i < SCALE_VECTORS; i++) put_vector(at, both.half[i]);
}

// Negated, because Q3_K's products reach 128 but not -128.
INLINE void fold_scales(rig_type type, const reader *in, int block, quad_block *w) {
    UNROLLED for (int half = 0; half < 2; half++) {
        int number = 2 * block + half;
        vb scales = -(vb)half_scales(type, in, number);
        UNROLLED for (int r = 0; r < QUAD; r++) w->rows[r].half[half] *= scales[4 * r + number % 4];
    }
    w->scale[0] = -in->d;
}

INLINE void pack_block(rig_type type, reader *in, int block, char **at, vf *offsets) {
    quad_block w = read_block(type, in, block);
    UNROLLED for (int i = 0; i < 2 * QUAD && type == RIG_TYPE_Q4_0; i++) {
        w.rows[i / 2].half[i % 2] -= 8;
    }
    if (folds_scales(type))
        fold_scales(type, in, block, &w);
    offsets += (ptrdiff_t)block * PANEL_VECTORS;
    bool has_two_scales = is_halved(type) && !folds_scales(type);
    put_codes(at, w.rows, 0);
    if (has_two_scales)
        put_scales(at, w.scale[0]);
    put_codes(at, w.rows, 1);
    put_scales(at, w.scale[has_two_scales]);
    if (has_offsets(type))
        offsets[0] = w.offset[is_halved(type)];
    if (has_offsets(type) && is_halved(type))
        offsets[(ptrdiff_t)GROUP_BLOCKS * PANEL_VECTORS] = w.offset[0] - w.offset[1];
}

INLINE void pack(rig_type type, rig_weights weights, int length, panel *out) {
    begin_panel(type, out);
    for (int64_t quad = 0; quad < PANEL_VECTORS; quad++) {
        reader in = read_from(weights, quad * QUAD);
        char *at = (char *)out->quads[quad];
        vf *offsets = &out->offsets[0][0][quad];
        begin_group(type, &in);
        if (is_k_type(type) || length == RIG_GROUP) {
            UNROLLED for (int block = 0; block < GROUP_BLOCKS; block++)
                pack_block(type, &in, block, &at, offsets);
        } else {
            for (int block = 0; block < length / BLOCK; block++)
                pack_block(type, &in, block, &at, offsets);
        }
    }
}

DEFINE_PACKERS
