// Matmul of quantised weights in portable C, on 128-bit vectors. It is built on one step, which
// adds four products of signed bytes to each 32-bit lane.
#include "cpu/ukernels/generic/quantised.h"
#include "util/util.h"

typedef rig_i8x16 vb;

enum { HALF_STEPS = BLOCK / 8 }; // a step is four weights from each of four rows
enum { TILE_ROWS = 2 };

typedef enum panel_kind { CENTRED, WITH_OFFSETS, HALVED, HALVED_WITH_OFFSETS } panel_kind;

typedef struct panel {
    vb codes[GROUP_BLOCKS][2][HALF_STEPS][PANEL_VECTORS];
    // Scales, then offsets, of each half. A block that is not halved uses those of its first.
    float factors[GROUP_BLOCKS][2][2][RIG_PANEL];
} panel;

// Two products fit in 16 bits, because activations are never -128.
INLINE vi add_products(vi sums, vb weights, vb x) {
    typedef int16_t vs __attribute__((vector_size(16)));
    typedef uint16_t vus __attribute__((vector_size(16)));
    vs even = ((vs)((vus)weights << 8) >> 8) * ((vs)((vus)x << 8) >> 8);
    vi pairs = (vi)(even + ((vs)weights >> 8) * ((vs)x >> 8));
    return sums + ((vi)((vu)pairs << 16) >> 16) + (pairs >> 16);
}

// As add_products(), with the same four activations in every lane.
INLINE vi add_step(vi sums, vb weights, vb x, int step) {
    return add_products(sums, weights, (vb)((vi){0} + ((vi)x)[step]));
}

static void quantise_block(const float *x, quantised_group *group, int block) {
    // Integer order is float order for magnitudes, and lets a NaN through to the scale.
    uint32_t most = 0;
    for (int i = 0; i < BLOCK; i++) {
        uint32_t magnitude = rig_float_bits(x[i]) & INT32_MAX;
        most = magnitude > most ? magnitude : most;
    }
    float largest = rig_bits_float(most), per_step = largest > 1e-35F ? 127 / largest : 0;
    int sum = 0, first_half_sum = 0;
    for (int i = 0; i < BLOCK; i++) {
        // The addition rounds, and leaves the integer in the low bits.
        group->codes[block][i] = (int8_t)rig_float_bits(x[i] * per_step + 0x1.8p23F);
        sum += group->codes[block][i];
    }
    for (int i = 0; i < BLOCK / 2; i++)
        first_half_sum += group->codes[block][i];
    group->scale[block] = largest * (1.F / 127);
    group->sum[block] = group->scale[block] * (float)sum;
    group->first_half_sum[block] = group->scale[block] * (float)first_half_sum;
}

void ISA(quantise)(const float *x, int length, void *group) {
    if (length < RIG_GROUP)
        memset(group, 0, sizeof(quantised_group));
    for (int block = 0; block < length / BLOCK; block++)
        quantise_block(x + (ptrdiff_t)block * BLOCK, group, block);
}

INLINE vb activations_of(const quantised_group *x, int block, int half) {
    return (vb)rig_bits_of(x->codes[block], half * BLOCK / 2, 0, 8);
}

// ---- One row of activations -------------------------------------------------------------------

// The sum of each vector's lanes.
INLINE vf totals(const vi lanes[LANES]) {
    vf square[LANES] = {(vf)lanes[0], (vf)lanes[1], (vf)lanes[2], (vf)lanes[3]};
    vf_transpose(square);
    return vf_from_ints((vi)square[0] + (vi)square[1] + (vi)square[2] + (vi)square[3]);
}

// The scales, or offsets, of blocks `first` to `first + 3`; zero from `n_blocks` on.
INLINE vf four_factors(rig_type type, const char *group, int first, int n_blocks, int half,
                       bool wants_offsets) {
    const rig_format *format = rig_format_of(type);
    vf factors = {0};
    if (format->block_length > BLOCK || format->scale_type != RIG_SCALE_F16) {
        UNROLLED for (int i = 0; i < LANES; i++) if (first + i < n_blocks) factors[i] =
            wants_offsets ? unpack_offset(type, group, first + i, half)
                          : unpack_scale(type, group, first + i, half);
        return factors;
    }
    vh halves = {0};
    UNROLLED for (int i = 0; i < LANES; i++) if (first + i < n_blocks) halves[i] = rig_half_at(
        stored_block(type, group, first + i), wants_offsets ? format->offset_at : format->scale_at);
    return vf_from_f16(halves);
}

// Adds the products of blocks `first` to `first + 3`, but none from `n_blocks` on.
INLINE vf add_four_blocks(rig_type type, const char *weights, const quantised_group *x, int first,
                          int n_blocks, vf sum) {
    vi lanes[2][LANES] = {{{0}}};
    UNROLLED for (int i = 0; i < 2 * LANES; i++) {
        int block = first + i / 2, half = i % 2;
        vi *into = &lanes[is_halved(type) ? half : 0][i / 2];
        if (block < n_blocks)
            *into = add_products(*into, unpack_levels(type, weights, block, half),
                                 activations_of(x, block, half));
    }
    vf products = totals(lanes[0]) * four_factors(type, weights, first, n_blocks, 0, false);
    if (is_halved(type))
        products += totals(lanes[1]) * four_factors(type, weights, first, n_blocks, 1, false);
    sum += products * vf_load(x->scale + first);
    if (!has_offsets(type))
        return sum;
    vf last_offsets = four_factors(type, weights, first, n_blocks, 1, true);
    sum += last_offsets * vf_load(x->sum + first);
    if (is_halved(type))
        sum += (four_factors(type, weights, first, n_blocks, 0, true) - last_offsets) *
               vf_load(x->first_half_sum + first);
    return sum;
}

// This is compiled for every format, so only those whose two halves of a group unpack differently
// get code for each.
INLINE vf gemv_group(rig_type type, const char *weights, const quantised_group *x, int n_blocks) {
    vf sum = {0};
    if (is_k_type(type) && !rig_format_of(type)->grid.length) {
        sum = add_four_blocks(type, weights, x, 0, GROUP_BLOCKS, sum);
        return add_four_blocks(type, weights, x, LANES, GROUP_BLOCKS, sum);
    }
    _Pragma("GCC unroll 1") for (int first = 0; first < GROUP_BLOCKS; first += LANES) sum =
        add_four_blocks(type, weights, x, first & LANES, is_k_type(type) ? GROUP_BLOCKS : n_blocks,
                        sum);
    return sum;
}

INLINE void gemv(rig_type type, rig_weights weights, const char *x, int64_t group_stride,
                 int64_t length, float *out) {
    for (int row = 0; row < weights.count; row++) {
        const char *group = weights.first + row * weights.stride;
        vf sum = {0};
        for (int64_t done = 0; done < length; done += RIG_GROUP, group += group_bytes(type)) {
            const quantised_group *activations =
                (const void *)(x + done / RIG_GROUP * group_stride);
            prefetch_group(type, group);
            sum += gemv_group(type, group, activations,
                              (int)rig_min(length - done, RIG_GROUP) / BLOCK);
        }
        out[row] = vf_sum(sum);
    }
}

// ---- Panels -----------------------------------------------------------------------------------

INLINE void pack_factors(rig_type type, const char *const rows[LANES], int n_blocks, int vector,
                         panel *out) {
    int n_squares = has_offsets(type) ? 8 : 4;
    for (int i = 0; i < n_squares; i++) {
        int first = i % 2 * LANES, half = i / 2 % 2, part = i / 4;
        if (half && !is_halved(type))
            continue;
        vf square[LANES];
        for (int r = 0; r < LANES; r++)
            square[r] = four_factors(type, rows[r], first, n_blocks, half, part);
        vf_transpose(square);
        UNROLLED for (int b = 0; b < LANES; b++)
            vf_store(&out->factors[first + b][part][half][(ptrdiff_t)vector * LANES], square[b]);
    }
}

INLINE void pack(rig_type type, rig_weights weights, int length, panel *out) {
    for (int vector = 0; vector < PANEL_VECTORS; vector++) {
        const char *rows[LANES]; // spare ones repeat the last, and their results are never read
        UNROLLED for (int r = 0; r < LANES; r++) rows[r] =
            weights.first + rig_min(vector * LANES + r, weights.count - 1) * weights.stride;
        pack_factors(type, rows, length / BLOCK, vector, out);
        for (int block = 0; block < length / BLOCK; block++) {
            for (int half = 0; half < 2; half++) {
                vf square[LANES];
                for (int r = 0; r < LANES; r++)
                    square[r] = (vf)unpack_levels(type, rows[r], block, half);
                vf_transpose(square);
                UNROLLED for (int step = 0; step < HALF_STEPS; step++)
                    out->codes[block][half][step][vector] = (vb)square[step];
            }
        }
    }
}

// Covers the halves from `first_half` to before `end_half`, which share a scale.
INLINE void gemm_block(panel_kind kind, int n_rows, const quantised_group *const *x,
                       const panel *weights, int block, int first_half, int end_half, float *tile) {
    vi lanes[TILE_ROWS][PANEL_VECTORS] = {{{0}}};
    UNROLLED for (int i = first_half * HALF_STEPS; i < end_half * HALF_STEPS; i++) {
        int half = i / HALF_STEPS, step = i % HALF_STEPS;
        UNROLLED for (int v = 0; v < PANEL_VECTORS; v++) {
            UNROLLED for (int r = 0; r < n_rows; r++) lanes[r][v] =
                add_step(lanes[r][v], weights->codes[block][half][step][v],
                         activations_of(x[r], block, half), step);
        }
    }
    UNROLLED for (int64_t r = 0; r < n_rows; r++) {
        float scale = x[r]->scale[block], sum = x[r]->sum[block];
        if (kind == HALVED_WITH_OFFSETS)
            sum = first_half ? sum - x[r]->first_half_sum[block] : x[r]->first_half_sum[block];
        UNROLLED for (int64_t v = 0; v < PANEL_VECTORS; v++) {
            float *out = tile + r * RIG_TILE_WIDTH + v * LANES;
            vf total = vf_load(out) +
                       vf_from_ints(lanes[r][v]) *
                           vf_load(&weights->factors[block][0][first_half][v * LANES]) * scale;
            if (kind == WITH_OFFSETS || kind == HALVED_WITH_OFFSETS)
                total += vf_load(&weights->factors[block][1][first_half][v * LANES]) * sum;
            vf_store(out, total);
        }
    }
}

INLINE void gemm_rows(panel_kind kind, int n_rows, const char *const *x, int64_t offset,
                      const panel *panels, int n_panels, int n_blocks, float *tile) {
    const quantised_group *groups[TILE_ROWS];
    UNROLLED for (int r = 0; r < n_rows; r++) groups[r] = (const quantised_group *)(x[r] + offset);
    for (int i = 0; i < n_panels; i++, tile += RIG_PANEL) {
        for (int block = 0; block < n_blocks; block++) {
            gemm_block(kind, n_rows, groups, &panels[i], block, 0, kind >= HALVED ? 1 : 2, tile);
            if (kind >= HALVED)
                gemm_block(kind, n_rows, groups, &panels[i], block, 1, 2, tile);
        }
    }
}

// ---- The table --------------------------------------------------------------------------------

#define DEFINE_GEMV_AND_PACK(NAME, name)                                                           \
    static void gemv_##NAME(rig_weights weights, const char *const *x, int n_rows,                 \
                            int64_t group_stride, int64_t length, float *out) {                    \
        for (int64_t r = 0; r < n_rows; r++)                                                       \
            gemv(RIG_TYPE_##NAME, weights, x[r], group_stride, length, out + r * weights.count);   \
    }                                                                                              \
    static void pack_##NAME(rig_weights weights, int length, void *out) {                          \
        pack(RIG_TYPE_##NAME, weights, length, out);                                               \
    }
RIG_EACH_FORMAT(DEFINE_GEMV_AND_PACK)

static void gemv_any(rig_weights weights, const char *const *x, int n_rows, int64_t group_stride,
                     int64_t length, float *out) {
    static rig_gemv_fn *const gemvs[] = {RIG_EACH_FORMAT(LIST_GEMV)};
    gemvs[weights.type](weights, x, n_rows, group_stride, length, out);
}

static void pack_any(rig_weights weights, int length, void *out) {
    static rig_pack_fn *const packs[] = {RIG_EACH_FORMAT(LIST_PACK)};
    packs[weights.type](weights, length, out);
}

INLINE void gemm(panel_kind kind, const char *const *x, int n_rows, int64_t offset,
                 const void *panels, int n_panels, int length, float *tile) {
    for (int64_t first = 0; first < n_rows; first += TILE_ROWS) {
        UNROLLED for (int fixed = TILE_ROWS; fixed > 0;
                      fixed--) if (rig_min(TILE_ROWS, n_rows - first) == fixed)
            gemm_rows(kind, fixed, x + first, offset, panels, n_panels, length / BLOCK,
                      tile + first * RIG_TILE_WIDTH);
    }
}

#define DEFINE_KIND(KIND)                                                                          \
    static bool takes_##KIND(rig_type type) {                                                      \
        return rig_is_quantised(type) && 2 * is_halved(type) + has_offsets(type) == (KIND);        \
    }                                                                                              \
    static void gemm_##KIND(const char *const *x, int n_rows, int64_t offset, const void *panels,  \
                            int n_panels, int length, float *tile) {                               \
        gemm(KIND, x, n_rows, offset, panels, n_panels, length, tile);                             \
    }
DEFINE_KIND(CENTRED)
DEFINE_KIND(WITH_OFFSETS)
DEFINE_KIND(HALVED)
DEFINE_KIND(HALVED_WITH_OFFSETS)

// Unpacking a panel pays from the third row of activations on.
#define KERNEL(KIND)                                                                               \
    {                                                                                              \
        takes_##KIND, RIG_AS_STORED, RIG_FORM_I8, RIG_FORM_I8, 2, RIG_PANEL, RIG_TILE_WIDTH,       \
            sizeof(panel), gemv_any, pack_any, gemm_##KIND                                         \
    }

const rig_matmul_kernel ISA(integer_kernels)[] = {
    KERNEL(CENTRED), KERNEL(WITH_OFFSETS), KERNEL(HALVED), KERNEL(HALVED_WITH_OFFSETS), {0}};
