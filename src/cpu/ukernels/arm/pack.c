// Unpacks weights into panels.
#include "cpu/ukernels/arm/panel.h"
#include "cpu/ukernels/arm/reader.h"

// The dot product instructions take any byte at the same cost, and add to sums that need not start
// at zero.
#if defined(RIG_WITH_DOT)
static const bool has_dot_product = true;
#else
static const bool has_dot_product = false;
#endif

// A code of two or three bits times its half's own scale is still a byte, which leaves one scale
// for the whole block.
INLINE bool folds_scales(rig_type type) {
    return has_dot_product && (type == RIG_TYPE_Q2_K || type == RIG_TYPE_Q3_K);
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
    UNROLLED for (int i = 0; i < 2 * QUAD && type == RIG_TYPE_Q4_0 && !has_dot_product; i++) {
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
    out->n_offsets = has_offsets(type) ? 1 + is_halved(type) : 0;
    out->zero_code = type == RIG_TYPE_Q4_0 && has_dot_product ? 8 : 0;
    out->range = folds_scales(type) ? WIDE : range_of(type);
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

#define DEFINE_PACK(NAME, name)                                                                    \
    static void pack_##NAME(rig_weights weights, int length, void *out) {                          \
        pack(RIG_TYPE_##NAME, weights, length, out);                                               \
    }
RIG_EACH_FORMAT(DEFINE_PACK)

void ISA(pack_i8)(rig_weights weights, int length, void *out) {
    static rig_pack_fn *const packs[] = {RIG_EACH_FORMAT(LIST_PACK)};
    packs[weights.type](weights, length, out);
}
