// Many rows of activations: sixteen rows of weights are unpacked side by side, a row to a lane, and
// four activations at a time are broadcast to them.
#include "compute/kernels/x86/shorts.h"
#include "compute/kernels/x86/unpack.h"

enum { TILE_ROWS = 4 };

// The last index of each array is the side: rows 0-7 or 8-15.
typedef struct panel {
    __m256i codes[GROUP_BLOCKS][STEPS][PANEL_VECTORS];
    vf scales[2][GROUP_BLOCKS][PANEL_VECTORS], offsets[2][GROUP_BLOCKS][PANEL_VECTORS];
} panel;

// Takes a vector from each of eight rows, and stores one for each of its lanes.
INLINE void store_by_lane(const unpacked rows[LANES], const void *first, void *out, int64_t pitch) {
    vf square[LANES];
    UNROLLED for (int64_t r = 0; r < LANES; r++) square[r] =
        *(const vf *)((const char *)first + r * sizeof *rows);
    vf_transpose(square);
    UNROLLED for (int64_t lane = 0; lane < LANES; lane++)((vf *)out)[lane * pitch] = square[lane];
}

INLINE void unpack_for_panel(rig_type type, const char *group, int n_blocks, unpacked *out) {
    unpacked w = unpack(type, group, n_blocks);
    int zero = has_signed_codes(type) ? 0 : is_halved(type) ? HALF_ZERO : BLOCK_ZERO;
    // Five-bit codes with an offset are too large for 16-bit sums until they are centred.
    int centre = has_offsets(type) ? (int)rig_min(zero, 16) : unpacked_zero(type);
    UNROLLED for (int step = 0; step < STEPS; step++) out->codes[step] =
        zero == centre ? w.codes[step]
                       : _mm256_add_epi8(w.codes[step], _mm256_set1_epi8((char)(zero - centre)));
    UNROLLED for (int half = 0; half <= is_halved(type); half++) {
        out->scales[half] = w.scales[half];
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

INLINE void pack_bytes(rig_type type, rig_weights weights, int length, panel *out) {
    for (int side = 0; side < PANEL_VECTORS; side++) {
        unpacked rows[LANES]; // spare ones repeat the last, and their results are never read
        for (int r = 0; r < LANES; r++) {
            const char *group =
                weights.first + rig_min(side * LANES + r, weights.count - 1) * weights.stride;
            if (is_k_type(type) || length == RIG_GROUP)
                unpack_for_panel(type, group, GROUP_BLOCKS, &rows[r]);
            else
                unpack_for_panel(type, group, length / BLOCK, &rows[r]);
        }
        interleave(rows, is_by_step(type), 1 + is_halved(type), has_offsets(type), side, out);
    }
}

// Multiplies each block's codes by its scale, in units that keep a row's length within twice
// FULL_LENGTH whatever the codes are. That rounds them a tenth as much as being 8 bits did.
static void widen_panel(const panel *bytes, int n_blocks, short_panel *out) {
    const vu first_two = {0x01800080, 0x05800480, 0x09800880, 0x0d800c80,
                          0x01800080, 0x05800480, 0x09800880, 0x0d800c80};
    for (int side = 0; side < PANEL_VECTORS; side++) {
        vf squares = {0};
        for (int block = 0; block < n_blocks; block++)
            squares += bytes->scales[0][block][side] * bytes->scales[0][block][side];
        vf length = _mm256_sqrt_ps(squares * ((float)(BLOCK * 65 * 65))),
           per_step = per_step_for(length);
        out->scales[side] = length * (1 / FULL_LENGTH);
        for (int block = 0; block < n_blocks; block++) {
            __m256i factors = _mm256_cvtps_epi32(bytes->scales[0][block][side] * 128.F * per_step);
            factors = _mm256_blend_epi16(factors, _mm256_slli_epi32(factors, 16), 0xaa);
            UNROLLED for (int pair = 0; pair < BLOCK / 2; pair++)
                out->pairs[block * BLOCK / 2 + pair][side] = _mm256_mulhrs_epi16(
                _mm256_shuffle_epi8(bytes->codes[block][pair / 2][side],
                                    (__m256i)(first_two + pair % 2 * 0x02000200U)),
                factors);
        }
    }
}

INLINE void pack(rig_type type, rig_weights weights, int length, void *out) {
    panel bytes;
    pack_bytes(type, weights, length, has_signed_codes(type) ? &bytes : out);
    if (has_signed_codes(type))
        widen_panel(&bytes, length / BLOCK, out);
}

typedef struct panel_kind {
    bool is_halved, has_offsets;
} panel_kind;

// `half` is 0 unless the panel is halved.
INLINE void multiply_block(panel_kind kind, int n_rows, const byte_group *const *x,
                           const panel *weights, int64_t block, int half, float *tile) {
    __m256i sums[TILE_ROWS][PANEL_VECTORS];
    UNROLLED for (int r = 0; r < n_rows; r++) sums[r][0] = sums[r][1] = load_32_everywhere(
        (const int32_t *)(kind.is_halved ? &x[r]->halves_start[half] : &x[r]->start) + block);
    int n_steps = kind.is_halved ? STEPS / 2 : STEPS;
    UNROLLED for (int step = half * n_steps; step < (half + 1) * n_steps; step++) {
        __m256i left = weights->codes[block][step][0], right = weights->codes[block][step][1];
        UNROLLED for (int r = 0; r < n_rows; r++) {
            __m256i four = load_32_everywhere((const int32_t *)&x[r]->blocks[block] + step);
            sums[r][0] = add_byte_products(sums[r][0], left, four);
            sums[r][1] = add_byte_products(sums[r][1], right, four);
        }
    }
    UNROLLED for (int64_t r = 0; r < n_rows; r++) {
        vf scale = vf_all(((const float *)&x[r]->scale)[block]);
        vf sum = vf_all(((const float *)&x[r]->sum)[block]);
        if (kind.is_halved) {
            vf first_sum = vf_all(((const float *)&x[r]->first_sum)[block]);
            sum = half ? sum - first_sum : first_sum;
        }
        UNROLLED for (int64_t side = 0; side < PANEL_VECTORS; side++) {
            float *out = tile + r * RIG_TILE_WIDTH + side * LANES;
            vf total = vf_load(out);
            if (kind.has_offsets)
                total += weights->offsets[half][block][side] * sum;
            vf_store(out, total + vf_from_ints(widen(sums[r][side])) *
                                      (weights->scales[half][block][side] * scale));
        }
    }
}

INLINE void multiply_rows(panel_kind kind, int n_rows, const char *const *x,
                          const char *const *next, int64_t offset, const panel *panels,
                          int n_panels, int n_blocks, float *tile) {
    const byte_group *groups[TILE_ROWS];
    UNROLLED for (int r = 0; r < n_rows; r++) groups[r] = (const byte_group *)(x[r] + offset);
    for (int i = 0; i < n_panels; i++, tile += RIG_PANEL) {
        for (int block = 0; block < n_blocks; block++) {
            // Panel i fetches row i of the next tile, of which it reads only what comes before the
            // steps.
            __builtin_prefetch(next[i] + offset +
                               rig_min(64 * (int64_t)block, offsetof(byte_group, steps) - 1));
            UNROLLED for (int half = 0; half <= kind.is_halved; half++) {
                multiply_block(kind, n_rows, groups, &panels[i], block, half, tile);
                __asm__("" ::: "memory"); // reloading activations is cheaper than spilling them
            }
        }
    }
}

INLINE void multiply(panel_kind kind, const char *const *x, int n_rows, int64_t offset,
                     const void *panels, int n_panels, int length, float *tile) {
    for (int64_t first = 0; first < n_rows; first += TILE_ROWS) {
        const char *next[RIG_TILE_PANELS];
        UNROLLED for (int i = 0; i < RIG_TILE_PANELS; i++) next[i] =
            x[rig_min(first + TILE_ROWS + i, n_rows - 1)];
        UNROLLED for (int fixed = TILE_ROWS; fixed > 0;
                      fixed--) if (rig_min(TILE_ROWS, n_rows - first) == fixed)
            multiply_rows(kind, fixed, x + first, next, offset, panels, n_panels, length / BLOCK,
                          tile + first * RIG_TILE_WIDTH);
    }
}

#define DEFINE_MULTIPLY(name, is_halved, has_offsets)                                              \
    static void multiply_##name(const char *const *x, int n_rows, int64_t offset,                  \
                                const void *panels, int n_panels, int length, float *tile) {       \
        multiply((panel_kind){is_halved, has_offsets}, x, n_rows, offset, panels, n_panels,        \
                 length, tile);                                                                    \
    }
DEFINE_MULTIPLY(centred, false, false)
DEFINE_MULTIPLY(offset, false, true)
DEFINE_MULTIPLY(halves, true, false)
DEFINE_MULTIPLY(offset_halves, true, true)

#define DEFINE_PACK(NAME)                                                                          \
    static void pack_##NAME(rig_weights weights, int length, void *out) {                          \
        pack(RIG_TYPE_##NAME, weights, length, out);                                               \
    }
EACH_QUANTISED_TYPE(DEFINE_PACK)

#define IN_BYTES(NAME, kind)                                                                       \
    [RIG_TYPE_##NAME] = {RIG_BYTES,       RIG_BYTES,   MOST_DOT_ROWS,  sizeof(panel),              \
                         ISA(dot_##NAME), pack_##NAME, multiply_##kind}
#define IN_SHORTS(NAME, dot_form, dot_rows, dot, pack)                                             \
    [RIG_TYPE_##NAME] = {dot_form, RIG_SHORTS,          dot_rows, SHORT_PANEL_SIZE, dot,           \
                         pack,     ISA(multiply_shorts)}
#if defined(RIG_WITH_VNNI)
#define WIDE(NAME) IN_BYTES(NAME, centred)
#else
#define WIDE(NAME) IN_SHORTS(NAME, RIG_BYTES, MOST_DOT_ROWS, ISA(dot_##NAME), pack_##NAME)
#endif

const rig_matmul_kernel *ISA(integer_kernel)(rig_type weights) {
    static const rig_matmul_kernel kernels[RIG_TYPE_COUNT] = {
        IN_BYTES(Q4_0, centred),
        IN_BYTES(Q5_0, centred),
        IN_BYTES(MXFP4, centred),
        IN_BYTES(Q4_1, offset),
        IN_BYTES(Q5_1, offset),
        IN_BYTES(Q4_K, offset),
        IN_BYTES(Q5_K, offset),
        IN_BYTES(Q3_K, halves),
        IN_BYTES(Q6_K, halves),
        IN_BYTES(Q2_K, offset_halves),
        WIDE(Q8_0),
        WIDE(IQ4_NL),
        WIDE(IQ4_XS),
        IN_SHORTS(F16, RIG_FLOATS, FLOAT_DOT_ROWS, BASE(dot_floats), ISA(pack_shorts)),
        IN_SHORTS(BF16, RIG_FLOATS, FLOAT_DOT_ROWS, BASE(dot_floats), ISA(pack_shorts)),
    };
    return &kernels[weights];
}
