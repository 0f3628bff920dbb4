// One or two rows of activations against weights as the file has them, four rows at a time.
#include "cpu/ukernels/arm/reader.h"

// What is kept for each row of activations.
typedef struct row_state {
    const quantised_group *group;
    const char *codes;
    vf scaled, offsets;
} row_state;

// See products().
typedef struct running_sums {
    vi lanes[QUAD], earlier;
} running_sums;

#if defined(RIG_WITH_DOT)
INLINE vi add_fours(vi lanes, vb weights, vb x) {
    ACCUMULATE("sdot %0.4s, %1.16b, %2.16b", lanes, weights, x);
    return lanes;
}
#endif

INLINE vi products(code_range range, const vb_pair rows[QUAD], vb_pair x, int half,
                   running_sums *s) {
#if defined(RIG_WITH_DOT)
    // Rather than clear four vectors for every block, let them run on and take the difference of
    // their totals. It is exact even when they wrap around.
    int end = range == HALVED ? half + 1 : 2;
    UNROLLED for (int i = half; i < end; i++) {
        UNROLLED for (int r = 0; r < QUAD; r++) s->lanes[r] =
            add_fours(s->lanes[r], rows[r].half[i], x.half[i]);
    }
    vu earlier = (vu)s->earlier;
    s->earlier = totals(s->lanes);
    return (vi)((vu)s->earlier - earlier);
#else
    (void)s;
    return widening_products(range, rows, x, half);
#endif
}

// A field of the group. Constant blocks share a load with their neighbours.
INLINE float of_block(const float field[GROUP_BLOCKS], int block) {
    return __builtin_constant_p(block) ? vf_load(field + (block & -LANES))[block % LANES]
                                       : field[block];
}

INLINE void add_block(rig_type type, int n_rows, reader *in, int block, row_state *rows,
                      running_sums *s) {
    vb_pair codes[GEMV_ROWS];
    UNROLLED for (int r = 0; r < n_rows; r++) codes[r] = take_pair(&rows[r].codes);
    quad_block w = read_block(type, in, block);
    UNROLLED for (int r = 0; r < n_rows; r++) {
        row_state *x = &rows[r];
        float scale = of_block(x->group->scale, block), sum = of_block(x->group->sum, block);
        vf first = vf_from_ints(products(range_of(type), w.rows, codes[r], 0, s));
        if (is_halved(type)) {
            vf second = vf_from_ints(products(range_of(type), w.rows, codes[r], 1, s));
            x->scaled += (first * w.scale[0] + second * w.scale[1]) * scale;
        } else {
            x->scaled = add_product(x->scaled, first, w.scale[0] * scale);
        }
        if (type == RIG_TYPE_Q4_0) // in units of -8
            x->offsets += w.scale[0] * sum;
        if (has_offsets(type))
            x->offsets += w.offset[is_halved(type)] * sum;
        if (has_offsets(type) && is_halved(type))
            x->offsets += (w.offset[0] - w.offset[1]) * of_block(x->group->first_half_sum, block);
    }
}

// Asks for this block's share of the next four rows, which usually follow ours in memory.
INLINE void prefetch_share(rig_type type, const char *ahead, int block) {
    int64_t n_lines = rig_divide_up(QUAD * group_bytes(type), 64);
    int64_t end = n_lines * (block + 1) / GROUP_BLOCKS;
    UNROLLED for (int64_t line = n_lines * block / GROUP_BLOCKS; line < end; line++)
        __builtin_prefetch(ahead + 64 * line, 0, 2);
}

INLINE void move_to(row_state *row, const char *group) {
    row->group = (const quantised_group *)group;
    row->codes = (const char *)row->group->codes;
}

INLINE void gemv_quad(rig_type type, int n_rows, reader in, const char *ahead, int64_t group_stride,
                      int64_t length, row_state *rows) {
    running_sums s = {0};
    for (int64_t left = length / RIG_GROUP; left > 0; left--) {
        begin_group(type, &in);
        UNROLLED for (int block = 0; block < GROUP_BLOCKS; block++) {
            prefetch_share(type, ahead, block);
            add_block(type, n_rows, &in, block, rows, &s);
        }
        end_group(type, &in);
        UNROLLED for (int r = 0; r < n_rows; r++)
            move_to(&rows[r], (const char *)rows[r].group + group_stride);
        ahead += QUAD * group_bytes(type);
    }
    int n_last = is_k_type(type) ? 0 : (int)(length % RIG_GROUP / BLOCK);
    for (int block = 0; block < n_last; block++) {
        prefetch_share(type, ahead + block * group_bytes(type) * QUAD / GROUP_BLOCKS,
                       GROUP_BLOCKS - 1);
        add_block(type, n_rows, &in, block, rows, &s);
    }
}

INLINE void gemv(rig_type type, int n_rows, rig_weights weights, const char *const *x,
                 int64_t group_stride, int64_t length, float *out) {
    for (int64_t first = 0; first < weights.count; first += QUAD) {
        reader in = read_from(weights, first);
        row_state rows[GEMV_ROWS] = {0};
        UNROLLED for (int r = 0; r < n_rows; r++) move_to(&rows[r], x[r]);
        gemv_quad(type, n_rows, in, in.at[QUAD - 1] + weights.stride, group_stride, length, rows);
        UNROLLED for (int64_t r = 0; r < n_rows; r++)
            vf_store_some(out + r * weights.count + first,
                          rows[r].scaled + rows[r].offsets * (type == RIG_TYPE_Q4_0 ? -8.F : 1.F),
                          weights.count - first);
    }
}

// Each count of rows has a function to itself, where its cursors can stay in their registers.
#define DEFINE_FIXED_GEMV(NAME, n_rows)                                                            \
    __attribute__((noinline)) static void gemv_##n_rows##_##NAME(                                  \
        rig_weights weights, const char *const *x, int64_t group_stride, int64_t length,           \
        float *out) {                                                                              \
        gemv(RIG_TYPE_##NAME, n_rows, weights, x, group_stride, length, out);                      \
    }
#define DEFINE_GEMV(NAME, name)                                                                    \
    DEFINE_FIXED_GEMV(NAME, 1)                                                                     \
    DEFINE_FIXED_GEMV(NAME, 2)                                                                     \
    static void gemv_##NAME(rig_weights weights, const char *const *x, int n_rows,                 \
                            int64_t group_stride, int64_t length, float *out) {                    \
        for (int64_t r = 0; r < n_rows; r += GEMV_ROWS)                                            \
            (r + 1 < n_rows ? gemv_2_##NAME : gemv_1_##NAME)(weights, x + r, group_stride, length, \
                                                             out + r * weights.count);             \
    }
RIG_EACH_FORMAT(DEFINE_GEMV)

void ISA(gemv_i8)(rig_weights weights, const char *const *x, int n_rows, int64_t group_stride,
                  int64_t length, float *out) {
    static rig_gemv_fn *const gemvs[] = {RIG_EACH_FORMAT(LIST_GEMV)};
    gemvs[weights.type](weights, x, n_rows, group_stride, length, out);
}
