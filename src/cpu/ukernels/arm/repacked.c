// Repacked weights. A few rows of activations meet them as they are, and for more they are expanded
// to panels of bytes.
//
// Loads, unpacking, products and scaling each come in a run of their own, with several sums under
// way, so that a core which issues in order seldom waits for a result.
#include "cpu/ukernels/arm/lanes.h"
#include "cpu/ukernels/arm/panel.h"

enum { ROWS = MOST_ROWS_AT_ONCE };

// A block of activations, in the order that the instruction which multiplies them wants.
typedef struct activations {
    vb codes[2 * ROWS];
    vf scales[2];
} activations;

// Sums of products with one quad, or of their scaled values.
typedef struct products {
    vi each[ROWS];
} products;

typedef struct quad_sums {
    vf each[PANEL_VECTORS][ROWS];
} quad_sums;

#if defined(RIG_WITH_I8MM)
// A vector is eight codes from each of two rows, or of the same row twice. Sums are in squares, as
// in tile_i8mm.h, but a lone row has SDOT's, with two lanes for each row of weights.
INLINE int count_vectors(int n_rows) {
    return n_rows == 1 ? 2 : n_rows;
}

INLINE void arrange(int n_rows, const quantised_group *const *x, int block, vf scales,
                    activations *out) {
    UNROLLED for (int64_t i = 0; i < count_vectors(n_rows); i++) {
        vb a = (vb)load_bytes(x[i & 2]->codes[block] + i % 2 * (BLOCK / 2));
        vb b = (vb)load_bytes(x[i | 1]->codes[block] + i % 2 * (BLOCK / 2));
        out->codes[2 * i] = first_eights(a, b);
        out->codes[2 * i + 1] = second_eights(a, b);
    }
    out->scales[0] = vzip1q_f32(scales, scales);
    out->scales[1] = vzip2q_f32(scales, scales);
}

INLINE vi first_products(int n_rows) {
    enum { HALF = ORIGIN_BITS / 2 };
    static const vi halved_origins = {HALF, HALF, HALF, HALF};
    return (vi)peek_vector(n_rows == 1 ? (const void *)&halved_origins : &origins, 0);
}

INLINE vi add_line(int n_rows, const activations *x, int line, vb weights, int i, vi sums) {
    if (i % 2 == line % 2 && n_rows == 1)
        ORDERED("sdot %0.4s, %1.16b, %2.16b", sums, weights, x->codes[line / 2]);
    else if (i % 2 == line % 2)
        ORDERED("smmla %0.4s, %1.16b, %2.16b", sums, x->codes[i / 2 * 4 + line / 2], weights);
    return sums;
}

INLINE vi whole_sums(int n_rows, products p, int i) {
    return n_rows == 1 ? (vi)vpaddq_s32(p.each[0], p.each[1]) : p.each[i];
}

INLINE vf times_own_scale(vf a, const activations *x, int i) {
    return a * x->scales[i / 2];
}

INLINE vf scales_for(int n_rows, vf scales, int i) {
    return n_rows == 1 ? scales : (vf)scale_vectors(scales).half[i % 2];
}
#else
INLINE int count_vectors(int n_rows) {
    return n_rows;
}

INLINE void arrange(int n_rows, const quantised_group *const *x, int block, vf scales,
                    activations *out) {
    UNROLLED for (int64_t i = 0; i < 2 * (int64_t)n_rows; i++) out->codes[i] =
        (vb)load_bytes(x[i / 2]->codes[block] + i % 2 * (BLOCK / 2));
    out->scales[0] = scales;
}

INLINE vi first_products(int n_rows) {
    (void)n_rows;
    return (vi)peek_vector(&origins, 0);
}

INLINE vi add_line(int n_rows, const activations *x, int line, vb weights, int i, vi sums) {
    (void)n_rows;
    __asm__ volatile("sdot %0.4s, %1.16b, %2.4b[%3]"
                     : "+w"(sums)
                     : "w"(weights), "w"(x->codes[2 * i + line / 4]), "i"(line % 4));
    return sums;
}

INLINE vi whole_sums(int n_rows, products p, int i) {
    (void)n_rows;
    return p.each[i];
}

INLINE vf times_own_scale(vf a, const activations *x, int i) {
    __asm__("fmul %0.4s, %0.4s, %1.s[%2]" : "+w"(a) : "w"(x->scales[0]), "i"(i));
    return a;
}

INLINE vf scales_for(int n_rows, vf scales, int i) {
    (void)n_rows, (void)i;
    return scales;
}
#endif

INLINE activations load_activations(int n_rows, const activations *staged) {
    activations x = {0};
    UNROLLED for (int64_t i = 0; i < 2 * (int64_t)count_vectors(n_rows); i++) x.codes[i] =
        peek_vector(staged, i * (int64_t)sizeof(vb));
    x.scales[0] = (vf)peek_vector(staged, offsetof(activations, scales[0]));
    if (ROW_STEP == 2 && n_rows > 2)
        x.scales[1] = (vf)peek_vector(staged, offsetof(activations, scales[1]));
    return x;
}

// The quads that are taken together, so that at least two sums are under way.
INLINE int quads_at_once(int n_rows) {
    return n_rows == 1 ? 2 : 1;
}

// `first_quad` is where the pass starts, and `quad` is counted from there.
INLINE void add_quads(rig_type type, int n_rows, const activations *x, const char *group,
                      int64_t block, int64_t first_quad, int quad, quad_sums *sums) {
    int n_quads = quads_at_once(n_rows), n_lines = is_halved(type) ? RIG_LINES / 2 : RIG_LINES;
    int n_vectors = count_vectors(n_rows);
    const char *codes = group + repacked_codes(type, block) + first_quad * (int64_t)sizeof(vub);
    stored_lines stored[2];
    UNROLLED for (int q = 0; q < n_quads; q++) stored[q] = load_lines(type, codes, quad + q);
    UNROLLED for (int half = 0; half <= is_halved(type); half++) {
        products p[2] = {0};
        vb lines[4][2];
        vf scales[2], values[2][ROWS];
        UNROLLED for (int q = 0; q < n_quads; q++) scales[q] =
            block_scales(type, group, block, half, first_quad + quad + q);
        UNROLLED for (int i = 0; i < n_quads * n_vectors; i++) p[i / n_vectors]
            .each[i % n_vectors] = first_products(n_rows);
        UNROLLED for (int first = half * n_lines; first < (half + 1) * n_lines; first += 4) {
            UNROLLED for (int i = 0; i < 4 * n_quads; i++) lines[i / n_quads][i % n_quads] =
                unpack_line(type, stored[i % n_quads], first + i / n_quads);
            UNROLLED for (int i = 0; i < 4 * n_quads * n_vectors; i++) {
                int v = i % n_vectors, q = i / n_vectors % n_quads, line = i / n_vectors / n_quads;
                p[q].each[v] = add_line(n_rows, x, first + line, lines[line][q], v, p[q].each[v]);
            }
        }
        UNROLLED for (int i = 0; i < n_quads * n_rows; i++) values[i / n_rows][i % n_rows] =
            (vf)whole_sums(n_rows, p[i / n_rows], i % n_rows) - ORIGIN;
        UNROLLED for (int i = 0; i < n_quads * n_rows; i++) values[i / n_rows][i % n_rows] =
            times_own_scale(values[i / n_rows][i % n_rows], x, i % n_rows);
        UNROLLED for (int i = 0; i < n_quads * n_rows; i++) {
            int q = i / n_rows, r = i % n_rows;
            sums->each[quad + q][r] = add_product(sums->each[quad + q][r], values[q][r],
                                                  scales_for(n_rows, scales[q], r));
        }
    }
}

// The weights' offsets times the activations' sums: a small product of floats.
INLINE void add_offsets(rig_type type, int n_rows, const quantised_group *const *x,
                        const char *group, int n_blocks, float *tile) {
    vf sums[PANEL_VECTORS][ROWS] = {{{0}}};
    _Pragma("GCC unroll 1") for (int64_t block = 0; block < n_blocks; block++) {
        UNROLLED for (int half = 0; half <= is_halved(type); half++) {
            vf offsets[PANEL_VECTORS];
            UNROLLED for (int q = 0; q < PANEL_VECTORS; q++) offsets[q] =
                block_offsets(type, group, block, half, q);
            UNROLLED for (int r = 0; r < n_rows; r++) {
                float sum = x[r]->sum[block], first_sum = x[r]->first_half_sum[block];
                sum = !is_halved(type) ? sum : half ? sum - first_sum : first_sum;
                UNROLLED for (int q = 0; q < PANEL_VECTORS; q++) sums[q][r] += offsets[q] * sum;
            }
        }
    }
    UNROLLED for (int64_t q = 0; q < PANEL_VECTORS; q++) {
        vf units = group_offsets(type, group, q);
        UNROLLED for (int64_t r = 0; r < n_rows; r++) {
            float *out = tile + r * RIG_TILE_WIDTH + q * QUAD;
            vf_store(out, vf_load(out) + sums[q][r] * units);
        }
    }
}

// Takes `n_quads` of a panel through a group, and asks for as large a share of the next. Every
// other line of that is enough to keep the core's own prefetcher ahead.
INLINE void add_pass(rig_type type, int n_rows, int n_quads, const activations *staged,
                     const char *group, int n_blocks, int64_t first_quad, int64_t ahead,
                     float *tile) {
    int64_t share = repacked_group_size(type) / PANEL_VECTORS / GROUP_BLOCKS;
    const char *next = group + ahead + first_quad * GROUP_BLOCKS * share;
    quad_sums sums = {0};
    _Pragma("GCC unroll 1") for (int64_t block = 0; block < n_blocks; block++) {
        activations x = load_activations(n_rows, staged + block);
        UNROLLED for (int64_t at = 0; at < n_quads * share; at += 2 * (int64_t)RIG_LINE)
            __builtin_prefetch(next + at, 0, 2);
        next += n_quads * share;
        // Written out: GCC would unroll a loop too late to keep the sums in registers.
        add_quads(type, n_rows, &x, group, block, first_quad, 0, &sums);
        if (quads_at_once(n_rows) == 1)
            add_quads(type, n_rows, &x, group, block, first_quad, 1, &sums);
        if (n_quads > 2)
            add_quads(type, n_rows, &x, group, block, first_quad, 2, &sums);
        if (n_quads > 2 && quads_at_once(n_rows) == 1)
            add_quads(type, n_rows, &x, group, block, first_quad, 3, &sums);
    }
    vf copies[PANEL_VECTORS][ROWS];
    UNROLLED for (int i = 0; i < n_quads * ROWS; i++) copies[i / ROWS][i % ROWS] =
        sums.each[i / ROWS][i % ROWS];
    UNROLLED for (int64_t q = 0; q < n_quads; q++) {
        vf units = group_units(type, group, first_quad + q), *by_row = copies[q];
        if (n_rows > 1)
            swap_layout(n_rows, by_row);
        UNROLLED for (int64_t r = 0; r < n_rows; r++) {
            float *out = tile + r * RIG_TILE_WIDTH + (first_quad + q) * QUAD;
            vf_store(out, vf_load(out) + by_row[r] * units);
        }
    }
}

INLINE void add_groups(rig_type type, int n_rows, const char *const *rows, rig_weights weights,
                       int n_blocks, int64_t ahead, float *tile) {
    const quantised_group *x[ROWS];
    UNROLLED for (int r = 0; r < ROWS; r++) x[r] = (const quantised_group *)rows[r % n_rows];
    activations staged[GROUP_BLOCKS];
    _Pragma("GCC unroll 1") for (int first = 0; first < GROUP_BLOCKS; first += LANES) {
        vf scales[LANES];
        gather_scales(x, first, scales);
        UNROLLED for (int i = 0; i < LANES; i++)
            arrange(n_rows, x, first + i, scales[i], &staged[first + i]);
    }
    __asm__("" : : "r"(staged) : "memory");           // only peek_vector() reads them
    int64_t n_quads = n_rows > 2 ? 2 : PANEL_VECTORS; // as many as there are registers for
    for (int64_t quad = 0; quad * QUAD < weights.count; quad += n_quads) {
        int64_t first = quad / PANEL_VECTORS * RIG_PANEL;
        add_pass(type, n_rows, (int)n_quads, staged, weights.first + first * weights.stride,
                 n_blocks, quad % PANEL_VECTORS, ahead, tile + first);
    }
    for (int64_t first = 0; first < weights.count && has_offsets(type); first += RIG_PANEL)
        add_offsets(type, n_rows, x, weights.first + first * weights.stride, n_blocks,
                    tile + first);
}

// Negated, as in pack.c.
INLINE vb fold_factors(rig_type type, vb line, const char *group, int64_t block, int number,
                       int64_t quad) {
    const rig_format *format = rig_format_of(type);
    const char *bytes =
        group + rig_repacked_block_of(format).factors + repacked_factors(type, block, number / 4);
    vu factors = bytes_of_quad(bytes, quad, 0) & (rig_factors_share_a_byte(format) ? 15 : 255);
    vb each = -(vb)(factors * 0x01010101);
#if defined(RIG_WITH_I8MM)
    each = (vb)(number % 2 ? vzip2q_s32((vi)each, (vi)each) : vzip1q_s32((vi)each, (vi)each));
#endif
    return (line >> (int8_t)__builtin_ctz(code_gain(type))) * each;
}

INLINE void expand_block(rig_type type, const char *group, int64_t block, int64_t quad, vf units,
                         vb **cursor) {
    bool has_two_scales = is_halved(type) && !folds_scales(type);
    stored_lines stored =
        load_lines(type, group + repacked_codes(type, block) + quad * (int64_t)sizeof(vub), 0);
    vb lines[RIG_LINES];
    UNROLLED for (int i = 0; i < RIG_LINES; i++) {
        lines[i] = unpack_line(type, stored, i);
        if (folds_scales(type))
            lines[i] = fold_factors(type, lines[i], group, block, i, quad);
    }
    UNROLLED for (int half = 0; half < 2; half++) {
        UNROLLED for (int i = 0; i < 4; i++) * (*cursor)++ = lines[4 * half + i];
        if (half == 0 && !has_two_scales)
            continue;
        vb_pair scales = scale_vectors(folds_scales(type)
                                           ? units * (float)-code_gain(type)
                                           : units * block_scales(type, group, block, half, quad));
        *(*cursor)++ = scales.half[0];
        *(*cursor)++ = scales.half[1];
    }
}

INLINE void expand(rig_type type, const char *group, int n_blocks, panel *out) {
    begin_panel(type, out);
    for (int64_t quad = 0; quad < PANEL_VECTORS; quad++) {
        vf units = group_units(type, group, quad), offset_units = group_offsets(type, group, quad);
        vb *cursor = out->quads[quad];
        for (int64_t block = 0; block < n_blocks; block++) {
            expand_block(type, group, block, quad, units, &cursor);
            if (!has_offsets(type))
                continue;
            vf last = offset_units * block_offsets(type, group, block, is_halved(type), quad);
            out->offsets[0][block][quad] = last;
            if (is_halved(type))
                out->offsets[1][block][quad] =
                    offset_units * block_offsets(type, group, block, 0, quad) - last;
        }
    }
}

DEFINE_REPACKED_KERNELS
