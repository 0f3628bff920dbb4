// Attention of a panel of queries to a block of keys that no mask touches, in 16-bit integers.
#include "base/types.h"
#include "compute/kernels/vmath.h"
#include "compute/kernels/x86/shorts.h"

// The weight of a block's best key. The weights' length is then within 8 times this, and their
// product with values of FULL_LENGTH within 32 bits.
#define FULL_WEIGHT 8100.F
#define LOG2_FULL_WEIGHT 12.983706F
_Static_assert(RIG_KEY_BLOCK <= 8 * 8, "the weights would be too long");

static float round_rows(rig_cache_rows rows, int n_rows, int64_t length, rig_short_rows out) {
    vf largest = {0};
    for (int64_t first = 0; first < n_rows; first += LANES) {
        const char *eight[LANES];
        UNROLLED for (int r = 0; r < LANES; r++) {
            eight[r] = rig_cache_row(rows, rig_min(first + r, n_rows - 1));
            prefetch_row(rows.type, rows.later + (first + r) * rows.later_stride, length);
        }
        vf scales =
            ISA(round_rows)(rows.type, eight, length, out.codes + first * rig_short_pitch(length));
        vf_store(out.scales + first, scales);
        // Integer order is float order for these, with NaN above all.
        largest = (vf)_mm256_max_epi32((__m256i)largest, (__m256i)vf_abs(scales));
    }
    return _mm256_movemask_ps((vf)(largest < INFINITY)) == 0xff ? vf_largest(largest) * FULL_LENGTH
                                                                : INFINITY;
}

// Eight columns, from `first` on, become eight rows.
INLINE void round_strip(rig_type type, rig_cache_rows rows, int n_rows, int64_t length,
                        int64_t first, rig_short_rows out) {
    vf strip[RIG_KEY_BLOCK], sums[4] = {{0}};
    int64_t pitch = rig_short_pitch(n_rows);
    for (int key = 0; key < n_rows; key++) {
        const char *row = rig_cache_row(rows, key);
        if (first % (4 * (int64_t)LANES) == 0)
            __builtin_prefetch(rows.later + key * rows.later_stride +
                                   first * (type == RIG_TYPE_F32 ? 4 : 2),
                               0, 2);
        strip[key] = load_or_pad(type, row, first, length);
    }
    for (int key = n_rows; key < pitch; key++)
        strip[key] = vf_all(0);
    for (int key = 0; key < pitch; key += 4) {
        UNROLLED for (int i = 0; i < 4; i++) sums[i] += strip[key + i] * strip[key + i];
    }
    vf squares = (sums[0] + sums[1]) + (sums[2] + sums[3]), lengths = _mm256_sqrt_ps(squares);
    int sound = _mm256_movemask_ps((vf)is_sound(squares));
    for (int i = 0; i < LANES && sound != 0xff; i++)
        if (!(sound >> i & 1))
            lengths[i] = ISA(careful_length)(RIG_TYPE_F32, (const char *)((float *)strip + i),
                                             sizeof(vf), n_rows);
    vf_store(out.scales + first, lengths * (1 / FULL_LENGTH));

    vf per_step = per_step_for(lengths);
    for (int key = 0; key < pitch; key += SHORT_LANES) {
        vf square[LANES];
        UNROLLED for (int pair = 0; pair < LANES; pair++) square[pair] = (vf)_mm256_blend_epi16(
            _mm256_cvtps_epi32(strip[key + 2 * pair] * per_step),
            _mm256_slli_epi32(_mm256_cvtps_epi32(strip[key + 2 * pair + 1] * per_step), 16), 0xaa);
        vf_transpose(square);
        UNROLLED for (int i = 0; i < LANES; i++) * (vf *)(out.codes + (first + i) * pitch + key) =
            square[i];
    }
}

static void round_columns(rig_cache_rows rows, int n_rows, int64_t length, rig_short_rows out) {
    for (int64_t first = 0; first < length; first += LANES) {
        if (rows.type == RIG_TYPE_F16)
            round_strip(RIG_TYPE_F16, rows, n_rows, length, first, out);
        else
            round_strip(RIG_TYPE_F32, rows, n_rows, length, first, out);
    }
}

static void interleave(rig_short_rows rows, int64_t length, void *panel) {
    for (int64_t side = 0; side < PANEL_VECTORS; side++) {
        ISA(interleave)
        (rows.codes + side * LANES * rig_short_pitch(length), length, (int)side, panel);
        ((short_panel *)panel)->scales[side] = vf_load(rows.scales + side * LANES);
    }
}

INLINE void multiply_rows(rig_short_rows rows, int64_t n_rows, short_tile *tile, short_start start,
                          float *out) {
    int64_t pitch = rig_short_pitch(tile->length);
    tile->pitch = RIG_PANEL;
    for (int64_t first = 0; first < n_rows; first += SHORT_TILE_ROWS) {
        UNROLLED for (int r = 0; r < SHORT_TILE_ROWS; r++) {
            tile->rows[r] = rows.codes + (first + r) * pitch;
            tile->scales[r] = rows.scales + first + r;
        }
        tile->out = out + first * RIG_PANEL;
        multiply_shorts(tile, start, (int)rig_min(SHORT_TILE_ROWS, n_rows - first));
    }
}

// 2 to the x, to within 0.008%, which is less than rounding it loses.
INLINE vf rough_power_of_two(vf x) {
    x = vf_max(x, vf_all(-30));
    vf shifted = x + ROUNDER, r = x - (shifted - ROUNDER);
    vf series = ((r * 0.05517177F + 0.24261158F) * r + 0.69326101F) * r + 0.99992805F;
    return (vf)((vu)series + ((vu)shifted << 23));
}

// Weights are rounded beside the best of their own block, so that a much better key elsewhere
// costs them no digits.
INLINE void weigh(vf scores[][PANEL_VECTORS], int n_keys, int64_t side, rig_running_softmax *state,
                  short_panel *weights) {
    int pitch = (int)rig_short_pitch(n_keys);
    for (int key = n_keys; key < pitch; key++)
        scores[key][side] = vf_all(-INFINITY);
    vf most[4] = {scores[0][side], scores[1][side], scores[2][side], scores[3][side]};
    for (int key = 4; key < pitch; key += 4) {
        UNROLLED for (int i = 0; i < 4; i++) most[i] = vf_max(most[i], scores[key + i][side]);
    }
    vf best = vf_max(vf_max(most[0], most[1]), vf_max(most[2], most[3]));
    __m256i sum = {0};
    vf origin = LOG2_FULL_WEIGHT - best * 1.44269504F;
    _Pragma("GCC unroll 2") for (int key = 0; key < pitch; key += 2) {
        vf even = rough_power_of_two(scores[key][side] * 1.44269504F + origin);
        vf odd = rough_power_of_two(scores[key + 1][side] * 1.44269504F + origin);

        weights->pairs[key / 2][side] =
            _mm256_cvtps_epi32(even) | _mm256_slli_epi32(_mm256_cvtps_epi32(odd), 16);
        sum = add_short_products(sum, weights->pairs[key / 2][side], _mm256_set1_epi16(1));
    }
    int64_t lane = side * LANES;
    vf before = vf_load(state->largest + lane), largest = vf_max(best, before);
    vf rescale = vf_exp_negative(before - largest);
    weights->scales[side] = vf_exp_negative(best - largest) * (1 / FULL_WEIGHT);
    vf_store(state->largest + lane, largest);
    vf_store(state->rescale + lane, rescale);
    vf_store(state->sum + lane,
             vf_load(state->sum + lane) * rescale + vf_from_ints((vi)sum) * weights->scales[side]);
}

static void attend(const rig_short_block *block, const void *queries, rig_running_softmax *state,
                   float *weighted) {
    vf scores[RIG_KEY_BLOCK][PANEL_VECTORS];
    alignas(32) char room[sizeof(short_panel) + sizeof(int16_t) * RIG_KEY_BLOCK * RIG_PANEL];
    short_panel *weights = (short_panel *)room;
    short_tile tile = {.panel = queries, .length = block->key_length};
    multiply_rows(block->keys, block->n_keys, &tile, SET, (float *)scores);
    for (int side = 0; side < PANEL_VECTORS; side++)
        weigh(scores, block->n_keys, side, state, weights);
    tile = (short_tile){.panel = weights, .length = block->n_keys, .rescale = state->rescale};
    multiply_rows(block->values, block->value_length, &tile, RESCALE_AND_ADD, weighted);
}

const rig_short_kernels ISA(shorts) = {ISA(round_group), round_rows, round_columns, interleave,
                                       attend};
