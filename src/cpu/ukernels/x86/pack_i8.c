// Unpacks weights from the file's layout into panels.
#include "cpu/ukernels/x86/i16.h"
#include "cpu/ukernels/x86/panel.h"
#include "cpu/ukernels/x86/unpack.h"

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
    int zero = has_signed_codes(type) ? 0 : panel_zero(kind_of(type));
    out->unit = w.unit;
    int centre = has_offsets(type) ? panel_centre(kind_of(type)) : unpacked_zero(type);
    UNROLLED for (int step = 0; step < STEPS; step++) out->codes[step] =
        zero == centre ? w.codes[step]
                       : _mm256_add_epi8(w.codes[step], _mm256_set1_epi8((char)(zero - centre)));
    UNROLLED for (int half = 0; half <= is_halved(type); half++) {
        out->scales[half] = kind_of(type).has_factors
                                ? (vf)((vu)w.factors[half] << 16 | ((vu)w.factors[half] & 0xffff))
                                : w.scales[half];
        if (has_offsets(type))
            out->offsets[half] = w.offsets[half];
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

DEFINE_PACKERS
