// Many rows of activations: sixteen rows of weights are unpacked side by side, a row to a lane, and
// four activations at a time are broadcast to them.
#include "cpu/ukernels/x86/i16.h"
#include "cpu/ukernels/x86/unpack.h"

enum { TILE_ROWS = 4 };

// The instruction that widens 16-bit sums can multiply them by a block's integer factor for
// nothing, which leaves the float that the factors share to be applied once a group.
#if defined(RIG_WITH_VNNI)
enum { USES_FACTORS = false };
#else
enum { USES_FACTORS = true };
#endif

// The last index of each array is the side: rows 0-7 or 8-15.
typedef struct panel {
    __m256i codes[GROUP_BLOCKS][STEPS][PANEL_VECTORS];
    vf scales[2][GROUP_BLOCKS][PANEL_VECTORS]; // or factors, each in both halves of its lane
    vf offsets[2][GROUP_BLOCKS][PANEL_VECTORS];
    vf units[PANEL_VECTORS];
} panel;

typedef struct panel_kind {
    bool is_halved, has_offsets, has_factors;
} panel_kind;

INLINE panel_kind kind_of(rig_type type) {
    bool has_small_sums = has_offsets(type) && largest_level(type) <= 15;
    return (panel_kind){is_halved(type), has_offsets(type),
                        USES_FACTORS && rig_format_of(type)->factor_length &&
                            !has_signed_codes(type) && (is_halved(type) || has_small_sums)};
}

// Those with factors and offsets have at most four bits, so their sums fit without centring.
INLINE bool starts_from_zero(panel_kind kind) {
    return kind.has_factors && kind.has_offsets;
}

// Takes a vector from each of eight rows, and stores one for each of its lanes.
INLINE void store_by_lane(const unpacked rows[LANES], const void *first, void *out, int64_t pitch) {
    vf square[LANES];
    UNROLLED for (int64_t r = 0; r < LANES; r++) square[r] =
        *(const vf *)((const char *)first + r * sizeof *rows);
    vf_transpose(square);
    UNROLLED for (int64_t lane = 0; lane < LANES; lane++)((vf *)out)[lane * pitch] = square[lane];
}

// Codes that will be widened are doubled if they fit, since widen_panel() needs them to be large.
INLINE bool is_doubled(rig_type type) {
    return has_signed_codes(type) && largest_level(type) < 64;
}

INLINE void unpack_for_panel(rig_type type, const char *group, int n_blocks, unpacked *out) {
    unpacked w = unpack(type, group, n_blocks);
    if (is_doubled(type)) {
        UNROLLED for (int step = 0; step < STEPS; step++) w.codes[step] =
            _mm256_add_epi8(w.codes[step], w.codes[step]);
        UNROLLED for (int half = 0; half < 2; half++) w.scales[half] *= 0.5F;
    }
    int zero = has_signed_codes(type) || starts_from_zero(kind_of(type)) ? 0
               : is_halved(type)                                         ? HALF_ZERO
                                                                         : BLOCK_ZERO;
    out->unit = w.unit;
    // Five-bit codes with an offset are too large for 16-bit sums until they are centred.
    int centre = has_offsets(type) ? (int)rig_min(zero, 16) : unpacked_zero(type);
    UNROLLED for (int step = 0; step < STEPS; step++) out->codes[step] =
        zero == centre ? w.codes[step]
                       : _mm256_add_epi8(w.codes[step], _mm256_set1_epi8((char)(zero - centre)));
    UNROLLED for (int half = 0; half <= is_halved(type); half++) {
        out->scales[half] = kind_of(type).has_factors
                                ? (vf)((vu)w.factors[half] << 16 | ((vu)w.factors[half] & 0xffff))
                                : w.scales[half];
        if (has_offsets(type))
            out->offsets[half] = w.offsets[half] + (float)centre * w.scales[half];
    }
}

static void interleave(const unpacked rows[LANES], bool by_step, int n_halves, bool with_offsets,
                       int side, panel *out) {
    for (int i = 0; i < STEPS && by_step; i++)
        store_by_lane(rows, &rows->codes[i], &out->codes[0][i][side],
                      (int64_t)STEPS * PANEL_VECTORS);
    for (int i = 0; i < GROUP_BLOCKS && !by_step; i++)
        store_by_lane(rows, &rows->codes[i], &out->codes[i][0][side], PANEL_VECTORS);
    for (int half = 0; half < n_halves; half++) {
        store_by_lane(rows, &rows->scales[half], &out->scales[half][0][side], PANEL_VECTORS);
        if (with_offsets)
            store_by_lane(rows, &rows->offsets[half], &out->offsets[half][0][side], PANEL_VECTORS);
    }
}

INLINE void pack_i8(rig_type type, rig_weights weights, int length, panel *out) {
    for (int side = 0; side < PANEL_VECTORS; side++) {
        unpacked rows[LANES]; // spare ones repeat the last, and their results are never read
        for (int r = 0; r < LANES; r++) {
            const char *group =
                weights.first + rig_min(side * LANES + r, weights.count - 1) * weights.stride;
            if (is_k_type(type) || length == RIG_GROUP)
                unpack_for_panel(type, group, GROUP_BLOCKS, &rows[r]);
            else
                unpack_for_panel(type, group, length / BLOCK, &rows[r]);
            if (kind_of(type).has_factors)
                ((float *)&out->units[side])[r] = rows[r].unit[0];
        }
        interleave(rows, is_by_step(type), 1 + is_halved(type), has_offsets(type), side, out);
    }
}

// Multiplies each block's codes by its scale, in units that keep a row's length within twice
// RIG_FULL_LENGTH whatever the codes are. That rounds them a tenth as much as being 8 bits did.
// No code is over twice `typical`, which is over 32 so that the factors fit 16 bits.
static void widen_panel(const panel *bytes, int n_blocks, int n_halves, int typical,
                        i16_panel *out) {
    const vu first_two = {0x01800080, 0x05800480, 0x09800880, 0x0d800c80,
                          0x01800080, 0x05800480, 0x09800880, 0x0d800c80};
    for (int side = 0; side < PANEL_VECTORS; side++) {
        vf squares = {0};
        for (int half = 0; half < n_halves; half++)
            for (int block = 0; block < n_blocks; block++)
                squares += bytes->scales[half][block][side] * bytes->scales[half][block][side];
        vf length =
               _mm256_sqrt_ps(squares * ((float)(BLOCK * typical * typical) / (float)n_halves)),
           per_step = per_step_for(length);
        out->scales[side] = length * (1 / RIG_FULL_LENGTH);
        for (int block = 0; block < n_blocks; block++) {
            __m256i factors[2];
            UNROLLED for (int half = 0; half < 2; half++) {
                __m256i low = _mm256_cvtps_epi32(bytes->scales[half & (n_halves - 1)][block][side] *
                                                 128.F * per_step);
                factors[half] = _mm256_blend_epi16(low, _mm256_slli_epi32(low, 16), 0xaa);
            }
            UNROLLED for (int pair = 0; pair < BLOCK / 2; pair++)
                out->pairs[block * BLOCK / 2 + pair][side] = _mm256_mulhrs_epi16(
                _mm256_shuffle_epi8(bytes->codes[block][pair / 2][side],
                                    (__m256i)(first_two + pair % 2 * 0x02000200U)),
                factors[pair / (BLOCK / 4)]);
        }
    }
}

INLINE void pack(rig_type type, rig_weights weights, int length, void *out) {
    panel bytes;
    pack_i8(type, weights, length, has_signed_codes(type) ? &bytes : out);
    if (has_signed_codes(type))
        widen_panel(&bytes, length / BLOCK, 1 + is_halved(type),
                    is_doubled(type) ? (int)rig_max(largest_level(type) + 1, 33) : 65, out);
}

typedef const i8_group *tile_groups[TILE_ROWS];

// `half` is 0 unless the panel is halved.
INLINE void sum_block(panel_kind kind, int n_rows, const tile_groups x, const panel *weights,
                      int64_t block, int half, __m256i sums[TILE_ROWS][PANEL_VECTORS]) {
    UNROLLED for (int r = 0; r < n_rows; r++) if (!starts_from_zero(kind)) sums[r][0] = sums[r][1] =
        load_32_everywhere(
            (const int32_t *)(kind.is_halved ? &x[r]->halves_start[half] : &x[r]->start) + block);
    int n_steps = kind.is_halved ? STEPS / 2 : STEPS;
    UNROLLED for (int i = 0; i < n_steps; i++) {
        int step = half * n_steps + i;
        __m256i left = weights->codes[block][step][0], right = weights->codes[block][step][1];
        UNROLLED for (int r = 0; r < n_rows; r++) {
            __m256i four = load_32_everywhere((const int32_t *)&x[r]->blocks[block] + step);
            bool is_fresh = i == 0 && starts_from_zero(kind);
            sums[r][0] =
                is_fresh ? i8_products(left, four) : add_i8_products(sums[r][0], left, four);
            sums[r][1] =
                is_fresh ? i8_products(right, four) : add_i8_products(sums[r][1], right, four);
        }
    }
}

// What a block's offsets multiply.
INLINE vf sum_of(panel_kind kind, const i8_group *x, int64_t block, int half) {
    vf sum = vf_all(((const float *)&x->sum)[block]);
    vf first_sum = vf_all(((const float *)&x->first_sum)[block]);
    return !kind.is_halved ? sum : half ? sum - first_sum : first_sum;
}

INLINE void add_scaled_block(panel_kind kind, int n_rows, const tile_groups x, const panel *weights,
                             int64_t block, int half, float *tile) {
    __m256i sums[TILE_ROWS][PANEL_VECTORS];
    sum_block(kind, n_rows, x, weights, block, half, sums);
    UNROLLED for (int64_t r = 0; r < n_rows; r++) {
        vf scale = vf_all(((const float *)&x[r]->scale)[block]);
        vf sum = sum_of(kind, x[r], block, half);
        UNROLLED for (int64_t side = 0; side < PANEL_VECTORS; side++) {
            float *out = tile + r * RIG_TILE_WIDTH + side * LANES;
            vf total = vf_load(out);
            if (kind.has_offsets)
                total += weights->offsets[half][block][side] * sum;
            vf_store(out, total + vf_from_ints(widen(sums[r][side])) *
                                      (weights->scales[half][block][side] * scale));
        }
    }
    __asm__("" ::: "memory"); // reloading activations is cheaper than spilling them
}

INLINE void add_factored_block(panel_kind kind, int n_rows, const tile_groups x,
                               const panel *weights, int64_t block, vf in_units[][PANEL_VECTORS]) {
    vi first_half[TILE_ROWS][PANEL_VECTORS];
    UNROLLED for (int half = 0; half <= kind.is_halved; half++) {
        __m256i sums[TILE_ROWS][PANEL_VECTORS];
        sum_block(kind, n_rows, x, weights, block, half, sums);
        UNROLLED for (int r = 0; r < n_rows; r++) {
            vf scale = vf_all(((const float *)&x[r]->scale)[block]);
            UNROLLED for (int side = 0; side < PANEL_VECTORS; side++) {
                vi products = (vi)_mm256_madd_epi16(sums[r][side],
                                                    (__m256i)weights->scales[half][block][side]);
                if (half < kind.is_halved)
                    first_half[r][side] = products;
                else
                    in_units[r][side] +=
                        vf_from_ints(half ? first_half[r][side] + products : products) * scale;
            }
        }
        __asm__("" : : "r"(first_half) : "memory");
    }
}

INLINE void add_units_and_offsets(panel_kind kind, int n_rows, const tile_groups x,
                                  const panel *weights, const vf in_units[][PANEL_VECTORS],
                                  float *tile) {
    vf totals[TILE_ROWS][PANEL_VECTORS];
    UNROLLED for (int64_t r = 0; r < n_rows; r++) {
        UNROLLED for (int64_t side = 0; side < PANEL_VECTORS; side++) totals[r][side] =
            vf_load(tile + r * RIG_TILE_WIDTH + side * LANES) +
            in_units[r][side] * weights->units[side];
    }
    UNROLLED for (int i = 0; i < kind.has_offsets * (GROUP_BLOCKS << kind.is_halved); i++) {
        int block = i % GROUP_BLOCKS, half = i / GROUP_BLOCKS;
        UNROLLED for (int r = 0; r < n_rows; r++) {
            UNROLLED for (int side = 0; side < PANEL_VECTORS; side++) totals[r][side] +=
                weights->offsets[half][block][side] * sum_of(kind, x[r], block, half);
        }
        __asm__("" ::: "memory");
    }
    UNROLLED for (int64_t r = 0; r < n_rows; r++) {
        UNROLLED for (int64_t side = 0; side < PANEL_VECTORS; side++)
            vf_store(tile + r * RIG_TILE_WIDTH + side * LANES, totals[r][side]);
    }
}

INLINE void gemm_rows(panel_kind kind, int n_rows, const char *const *x, const char *const *next,
                      int64_t offset, const panel *panels, int n_panels, int n_blocks,
                      float *tile) {
    tile_groups groups;
    UNROLLED for (int r = 0; r < n_rows; r++) groups[r] = (const i8_group *)(x[r] + offset);
    for (int i = 0; i < n_panels; i++, tile += RIG_PANEL) {
        vf room[TILE_ROWS][PANEL_VECTORS], (*in_units)[PANEL_VECTORS] = room;
        if (kind.is_halved) // then it has no registers to spare for them
            __asm__("" : "+r"(in_units));
        UNROLLED for (int r = 0; r < n_rows * kind.has_factors; r++) in_units[r][0] =
            in_units[r][1] = vf_all(0);
        // Panel i fetches row i of the next tile, of which it reads only what comes before the
        // steps.
        const char *ahead = next[i] + offset;
        for (int block = 0; block < n_blocks; block++) {
            __builtin_prefetch(ahead +
                               block * (offsetof(i8_group, steps) / (GROUP_BLOCKS - 1) - 1));
            if (kind.has_factors)
                add_factored_block(kind, n_rows, groups, &panels[i], block, in_units);
            else
                UNROLLED for (int half = 0; half <= kind.is_halved; half++)
                    add_scaled_block(kind, n_rows, groups, &panels[i], block, half, tile);
        }
        if (kind.has_factors)
            add_units_and_offsets(kind, n_rows, groups, &panels[i], in_units, tile);
    }
}

INLINE void gemm(panel_kind kind, const char *const *x, int n_rows, int64_t offset,
                 const void *panels, int n_panels, int length, float *tile) {
    for (int64_t first = 0; first < n_rows; first += TILE_ROWS) {
        const char *next[RIG_TILE_PANELS];
        UNROLLED for (int i = 0; i < RIG_TILE_PANELS; i++) next[i] =
            x[rig_min(first + TILE_ROWS + i, n_rows - 1)];
        UNROLLED for (int fixed = TILE_ROWS; fixed > 0;
                      fixed--) if (rig_min(TILE_ROWS, n_rows - first) == fixed)
            gemm_rows(kind, fixed, x + first, next, offset, panels, n_panels, length / BLOCK,
                      tile + first * RIG_TILE_WIDTH);
    }
}

static bool takes_like(rig_type type, rig_type like) {
    if (!rig_is_quantised(type))
        return false;
    panel_kind own = kind_of(type), wanted = kind_of(like);
    return suits_i8(type) && own.is_halved == wanted.is_halved &&
           own.has_offsets == wanted.has_offsets && own.has_factors == wanted.has_factors;
}

// One for each kind of panel, named for a type that has it.
#define DEFINE_KIND(NAME)                                                                          \
    static bool takes_like_##NAME(rig_type type) {                                                 \
        return takes_like(type, RIG_TYPE_##NAME);                                                  \
    }                                                                                              \
    static void gemm_like_##NAME(const char *const *x, int n_rows, int64_t offset,                 \
                                 const void *panels, int n_panels, int length, float *tile) {      \
        gemm(kind_of(RIG_TYPE_##NAME), x, n_rows, offset, panels, n_panels, length, tile);         \
    }
DEFINE_KIND(Q4_0)
DEFINE_KIND(Q4_1)
DEFINE_KIND(Q4_K)
DEFINE_KIND(Q6_K)
DEFINE_KIND(Q2_K)
DEFINE_KIND(NVFP4)

#define DEFINE_PACK(NAME, name)                                                                    \
    static void pack_##NAME(rig_weights weights, int length, void *out) {                          \
        pack(RIG_TYPE_##NAME, weights, length, out);                                               \
    }
RIG_EACH_FORMAT(DEFINE_PACK)

static void pack_any(rig_weights weights, int length, void *out) {
    static rig_pack_fn *const packs[] = {RIG_EACH_FORMAT(LIST_PACK)};
    packs[weights.type](weights, length, out);
}

static bool takes_16_bit_floats(rig_type type) {
    return type == RIG_TYPE_F16 || type == RIG_TYPE_BF16;
}

static bool takes_signed_codes(rig_type type) {
    return rig_is_quantised(type) && has_signed_codes(type);
}

#define TILE RIG_PANEL, RIG_TILE_WIDTH

// clang-format off
const rig_matmul_kernel ISA(integer_kernels)[] = {
    // weights            few rows    many rows   few is up to    tile  panel             few rows          packer            many rows
    {takes_16_bit_floats, RIG_FORM_F32, RIG_FORM_I16, F32_GEMV_ROWS, TILE, I16_PANEL_SIZE, BASE(gemv_f32), ISA(pack_i16), ISA(gemm_i16)},
    {takes_signed_codes,  RIG_FORM_I8,  RIG_FORM_I16, MOST_GEMV_ROWS,  TILE, I16_PANEL_SIZE, ISA(gemv_i8),   pack_any,         ISA(gemm_i16)},
    {takes_like_Q4_0,     RIG_FORM_I8,  RIG_FORM_I8,  MOST_GEMV_ROWS,  TILE, sizeof(panel),    ISA(gemv_i8),   pack_any,         gemm_like_Q4_0},
    {takes_like_Q4_1,     RIG_FORM_I8,  RIG_FORM_I8,  MOST_GEMV_ROWS,  TILE, sizeof(panel),    ISA(gemv_i8),   pack_any,         gemm_like_Q4_1},
    {takes_like_Q4_K,     RIG_FORM_I8,  RIG_FORM_I8,  MOST_GEMV_ROWS,  TILE, sizeof(panel),    ISA(gemv_i8),   pack_any,         gemm_like_Q4_K},
    {takes_like_Q6_K,     RIG_FORM_I8,  RIG_FORM_I8,  MOST_GEMV_ROWS,  TILE, sizeof(panel),    ISA(gemv_i8),   pack_any,         gemm_like_Q6_K},
    {takes_like_Q2_K,     RIG_FORM_I8,  RIG_FORM_I8,  MOST_GEMV_ROWS,  TILE, sizeof(panel),    ISA(gemv_i8),   pack_any,         gemm_like_Q2_K},
    {takes_like_NVFP4,    RIG_FORM_I8,  RIG_FORM_I8,  MOST_GEMV_ROWS,  TILE, sizeof(panel),    ISA(gemv_i8),   pack_any,         gemm_like_NVFP4},
    {0},
};
// clang-format on
