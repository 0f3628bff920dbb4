// Attention of a panel of queries to a block of keys that no mask touches, in 16-bit integers.
#include "cpu/ukernels/generic/vmath.h"
#include "cpu/ukernels/x86/i16.h"
#include "formats/formats.h"

#include <float.h>

// The weight of a block's best key. If the weights add to at most 16 times this, or else are
// halved, their length is within 4 times it, and their product with values of RIG_FULL_LENGTH
// within 32 bits.
#define FULL_WEIGHT 16200.F
#define LOG2_FULL_WEIGHT 13.983706F
_Static_assert(RIG_KEY_BLOCK <= 8 * 8, "the weights would be too long");

static float round_rows(rig_cache_rows rows, int n_rows, int64_t length, rig_i16_rows out) {
    vf largest = {0};
    for (int64_t first = 0; first < n_rows; first += LANES) {
        const char *eight[LANES];
        UNROLLED for (int r = 0; r < LANES; r++) {
            eight[r] = rig_cache_row(rows, rig_min(first + r, n_rows - 1));
            prefetch_row(rows.type, rows.later + (first + r) * rows.later_stride, length);
        }
        vf scales =
            ISA(round_rows)(rows.type, eight, length, out.codes + first * rig_i16_pitch(length));
        vf_store(out.scales + first, scales);
        // Integer order is float order for these, with NaN above all.
        largest = (vf)_mm256_max_epi32((__m256i)largest, (__m256i)vf_abs(scales));
    }
    return _mm256_movemask_ps((vf)(largest < INFINITY)) == 0xff
               ? vf_largest(largest) * RIG_FULL_LENGTH
               : INFINITY;
}

INLINE void find_mean_key(rig_type type, rig_cache_rows rows, rig_i16_block *block) {
    enum { STRIP = 4 };
    int64_t length = block->key_length, i = 0;
    float share = 1 / (float)block->n_keys;
    for (; i + (int64_t)STRIP * LANES <= length; i += (int64_t)STRIP * LANES) {
        vf sums[STRIP] = {{0}};
        for (int key = 0; key < block->n_keys; key++) {
            const char *row = rig_cache_row(rows, key);
            UNROLLED for (int64_t v = 0; v < STRIP; v++) sums[v] +=
                vf_load_typed(type, row, i + v * LANES);
        }
        UNROLLED for (int64_t v = 0; v < STRIP; v++)
            vf_store(block->mean_key + i + v * LANES, sums[v] * share);
    }
    for (; i < length; i += LANES) {
        vf sum = {0};
        for (int key = 0; key < block->n_keys; key++)
            sum += load_or_pad(type, rig_cache_row(rows, key), i, length);
        vf_store_some(block->mean_key + i, sum * share, length - i);
    }
}

// Leaves the keys alone if their mean has under an eighth of the first one's squares.
INLINE void centre_keys(rig_type type, rig_cache_rows rows, float *centred, rig_i16_block *block) {
    int64_t length = block->key_length;
    find_mean_key(type, rows, block);
    vf excess = {0};
    for (int64_t i = 0; i < length; i += LANES) {
        vf mean = vf_load_some(block->mean_key + i, length - i, 0);
        vf first = load_or_pad(type, rig_cache_row(rows, 0), i, length);
        excess += 8.F * mean * mean - first * first;
    }
    block->is_centred = vf_sum(excess) > 0;
    for (int key = 0; key < block->n_keys && block->is_centred; key++) {
        const char *row = rig_cache_row(rows, key);
        float *out = centred + key * length;
        prefetch_row(type, rows.later + key * rows.later_stride, length);
        int64_t i = 0;
        for (; i + LANES <= length; i += LANES)
            vf_store(out + i, vf_load_typed(type, row, i) - vf_load(block->mean_key + i));
        if (i < length)
            vf_store_some(out + i,
                          vf_load_typed_tail(type, row, i, length - i) -
                              vf_load_some(block->mean_key + i, length - i, 0),
                          length - i);
    }
}

static void round_keys(rig_cache_rows rows, float *spare, rig_i16_block *block) {
    if (rows.type == RIG_TYPE_F16)
        centre_keys(RIG_TYPE_F16, rows, spare, block);
    else
        centre_keys(RIG_TYPE_F32, rows, spare, block);
    block->longest_key =
        round_rows(block->is_centred ? rig_float_rows(spare, block->key_length) : rows,
                   block->n_keys, block->key_length, block->keys);
}

// Elements `index` and `index` + 1 of eight rows, a row to a lane.
INLINE __m256i round_pair(vf even, vf odd, int index) {
    const vf most = vf_all(RIG_FULL_LENGTH);
    return _mm256_blend_epi16(
        _mm256_cvtps_epi32(vf_min(even + ISA(dither)[index], most)),
        _mm256_slli_epi32(_mm256_cvtps_epi32(vf_min(odd + ISA(dither)[index + 1], most)), 16),
        0xaa);
}

// Eight columns, from `first` on, become eight rows.
INLINE void round_strip(rig_type type, rig_cache_rows rows, int n_rows, int64_t length,
                        int64_t first, rig_i16_rows out) {
    vf strip[RIG_KEY_BLOCK], sums[4] = {{0}};
    int64_t pitch = rig_i16_pitch(n_rows);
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
    vf lengths = _mm256_sqrt_ps((sums[0] + sums[1]) + (sums[2] + sums[3]));
    int too_short = _mm256_movemask_ps((vf)(lengths < LEAST_LENGTH));
    for (int i = 0; too_short >> i; i++)
        if (too_short >> i & 1)
            lengths[i] = ISA(tiny_length)(RIG_TYPE_F32, (const char *)((float *)strip + i),
                                          sizeof(vf), n_rows);
    vf_store(out.scales + first, lengths * (1 / RIG_FULL_LENGTH));

    vf per_step = per_step_for(lengths);
    for (int key = 0; key < pitch; key += I16_LANES) {
        vf square[LANES];
        UNROLLED for (int i = key; i < key + I16_LANES; i += 2) square[(i - key) / 2] =
            (vf)round_pair(strip[i] * per_step, strip[i + 1] * per_step, i);
        vf_transpose(square);
        UNROLLED for (int i = 0; i < LANES; i++) * (vf *)(out.codes + (first + i) * pitch + key) =
            square[i];
    }
}

static void round_columns(rig_cache_rows rows, int n_rows, int64_t length, rig_i16_rows out) {
    for (int64_t first = 0; first < length; first += LANES) {
        if (rows.type == RIG_TYPE_F16)
            round_strip(RIG_TYPE_F16, rows, n_rows, length, first, out);
        else
            round_strip(RIG_TYPE_F32, rows, n_rows, length, first, out);
    }
}

static void interleave(rig_i16_rows rows, int64_t length, void *panel) {
    for (int64_t side = 0; side < PANEL_VECTORS; side++) {
        ISA(interleave)
        (rows.codes + side * LANES * rig_i16_pitch(length), length, (int)side, panel);
        ((i16_panel *)panel)->scales[side] = vf_load(rows.scales + side * LANES);
    }
}

INLINE void gemm_rows(rig_i16_rows rows, int64_t n_rows, i16_tile *tile, i16_start start,
                      float *out) {
    int64_t pitch = rig_i16_pitch(tile->length);
    tile->pitch = RIG_PANEL;
    for (int64_t first = 0; first < n_rows; first += I16_TILE_ROWS) {
        UNROLLED for (int r = 0; r < I16_TILE_ROWS; r++) {
            tile->rows[r] = rows.codes + (first + r) * pitch;
            tile->scales[r] = rows.scales + first + r;
        }
        tile->out = out + first * RIG_PANEL;
        gemm_i16(tile, start, (int)rig_min(I16_TILE_ROWS, n_rows - first));
    }
}

// 2 to the x, to within 0.008%, which is less than rounding it loses; plus `dither`. can_score()
// keeps x above -101, so the exponent cannot wrap, but for the minus infinity of padding.
INLINE vf rough_power_of_two(vf x, float dither, bool may_be_padding) {
    x = may_be_padding ? vf_max(x, vf_all(-30)) : x;
    vf shifted = x + (ROUNDER + 127), r = x - (shifted - (ROUNDER + 127));
    vf series = ((r * 0.05517177F + 0.24261158F) * r + 0.69326101F) * r + 0.99992805F;
    return series * (vf)((vu)shifted << 23) + dither;
}

static void measure_values(rig_i16_block *block) {
    int64_t pitch = rig_i16_pitch(block->n_keys);
    vf all = {0};
    for (int64_t key = 0; key < pitch; key += I16_LANES) {
        vf squares[2] = {{0}};
        for (int64_t row = 0; row < block->value_length; row++) {
            const __m128i *codes = (const void *)(block->values.codes + row * pitch + key);
            UNROLLED for (int half = 0; half < 2; half++) {
                vf value = vf_from_ints((vi)_mm256_cvtepi16_epi32(codes[half])) *
                           block->values.scales[row];
                squares[half] += value * value;
            }
        }
        vf_store(block->value_squares + key, squares[0]);
        vf_store(block->value_squares + key + LANES, squares[1]);
    }
    for (int64_t row = 0; row < block->value_length; row += LANES) {
        vf length = vf_load_some(block->values.scales + row, block->value_length - row, 0) *
                    RIG_FULL_LENGTH;
        all += length * length;
    }
    block->all_value_squares = vf_sum(all);
}

// An error in a score is that share of its key's weight. A query's own rounding may move the scores
// of like keys together, so this need not average out.
static bool can_score(float query_length, float key_length) {
    float lengths = query_length * key_length;
    return PRODUCT_VARIANCE * lengths * lengths <= TOLERANCE * TOLERANCE;
}

// What a block's weights add up to, for eight queries.
typedef struct weight_sums {
    vf step;        // what one unit of a rounded weight stands for: 1, or 2 if they were halved
    vf best;        // score
    vf sum, signal; // of the weights, and of their squares times the values' squares
} weight_sums;

INLINE void halve_if_too_long(int pitch, int64_t side, i16_panel *weights, weight_sums *sums) {
    vi is_long = (sums->sum > 16 * FULL_WEIGHT) & (sums->step == 1.F);
    if (_mm256_testz_si256((__m256i)is_long, (__m256i)is_long))
        return;
    __m256i sum = {0}, ones = _mm256_set1_epi16(1), shift = (__m256i)(is_long & 1);
    __m256i kept = (__m256i)(is_long & 0x10001);
    for (int pair = 0; pair < pitch / 2; pair++) {
        __m256i *two = &weights->pairs[pair][side];
        // Of each two, the first is rounded up and the second down.
        *two = _mm256_srlv_epi32(_mm256_andnot_si256(kept, _mm256_add_epi32(*two, shift)), shift);
        sum = add_i16_products(sum, *two, ones);
    }
    sums->step = vf_select(is_long, vf_all(2), sums->step);
    sums->sum = vf_from_ints((vi)sum) * sums->step;
}

// Weights are rounded beside the best of their own block, so that a much better key elsewhere
// costs them no digits.
INLINE weight_sums weigh(vf scores[][PANEL_VECTORS], vf query_scales, vf halves,
                         const rig_i16_block *block, int64_t side, bool is_whole,
                         i16_panel *weights) {
    int pitch = is_whole ? RIG_KEY_BLOCK : (int)rig_i16_pitch(block->n_keys);
    for (int key = block->n_keys; !is_whole && key < pitch; key++)
        scores[key][side] = vf_all(-INFINITY);
    vf most[4] = {scores[0][side], scores[1][side], scores[2][side], scores[3][side]};
    for (int key = 4; key < pitch; key += 4) {
        UNROLLED for (int i = 0; i < 4; i++) most[i] = vf_max(most[i], scores[key + i][side]);
    }
    vf best = vf_max(vf_max(most[0], most[1]), vf_max(most[2], most[3]));
    weight_sums sums = {.step = 1.F + halves, .best = best * query_scales};
    vf to_log2 = query_scales * 1.44269504F, odd_signal = {0};
    __m256i sum = {0};
    vf origin = LOG2_FULL_WEIGHT - halves - best * to_log2;
    _Pragma("GCC unroll 2") for (int key = 0; key < pitch; key += 2) {
        vf even =
            rough_power_of_two(scores[key][side] * to_log2 + origin, ISA(dither)[key], !is_whole);
        vf odd = rough_power_of_two(scores[key + 1][side] * to_log2 + origin, ISA(dither)[key + 1],
                                    !is_whole);
        __m256i pair = _mm256_cvtps_epi32(even) | _mm256_slli_epi32(_mm256_cvtps_epi32(odd), 16);
        weights->pairs[key / 2][side] = pair;
        sum = add_i16_products(sum, pair, _mm256_set1_epi16(1));
        sums.signal += even * even * block->value_squares[key];
        odd_signal += odd * odd * block->value_squares[key + 1];
    }
    sums.signal = (sums.signal + odd_signal) * sums.step * sums.step;
    sums.sum = vf_from_ints((vi)sum) * sums.step;
    halve_if_too_long(pitch, side, weights, &sums);
    return sums;
}

INLINE vf squared_lengths(const float *weighted, int64_t length, int64_t side) {
    vf squares = {0};
    for (int64_t i = 0; i < length; i++) {
        vf value = vf_load(weighted + i * RIG_PANEL + side * LANES);
        squares += value * value;
    }
    return squares;
}

INLINE bool can_bear(vf signal, vf noise, float tolerance) {
    vi is_small = (noise <= signal * (tolerance * tolerance)) & (noise < INFINITY);
    return _mm256_movemask_ps((vf)is_small) == 0xff;
}

// Adds a block to eight queries' softmax. False if their rounding error is then too large.
INLINE bool add_block(const rig_i16_block *block, const i16_panel *queries, weight_sums sums,
                      const float *weighted, int64_t side, const rig_running_softmax *state,
                      rig_running_softmax *out_state, vf *out_scale) {
    int64_t lane = side * LANES;
    vf before = vf_load(state->largest + lane), largest = vf_max(sums.best, before);
    vf rescale = vf_attention_weight(before - largest);
    vf scale = vf_attention_weight(sums.best - largest) * (1 / FULL_WEIGHT);
    *out_scale = scale * sums.step;

    // From rounding the weights, the values and the scores, in that order. The weights' squares add
    // to no more than their sum times the largest.
    vf lengths = queries->scales[side] * (RIG_FULL_LENGTH * block->longest_key);
    vf own_noise =
        (sums.step * sums.step + sums.sum * (FULL_WEIGHT / (RIG_FULL_LENGTH * RIG_FULL_LENGTH))) *
            (STEP_VARIANCE * block->all_value_squares) +
        PRODUCT_VARIANCE * lengths * lengths * sums.signal;
    vf noise = vf_load(state->noise + lane) * rescale * rescale + own_noise * scale * scale;
    vf own_signal = sums.signal * scale * scale;
    vf signal = vf_load(state->signal + lane) * rescale * rescale + own_signal;
    // That estimate leaves out blocks done in F32, and values that point the same way.
    if (!can_bear(signal, noise, TOLERANCE))
        signal =
            squared_lengths(weighted, block->value_length, side) * rescale * rescale + own_signal;

    vf_store(out_state->largest + lane, largest);
    vf_store(out_state->rescale + lane, rescale);
    vf_store(out_state->sum + lane, vf_load(state->sum + lane) * rescale + sums.sum * scale);
    vf_store(out_state->halves + lane, (vf)((vi)vf_all(1) & (sums.sum > 12 * FULL_WEIGHT)));
    vf_store(out_state->noise + lane, noise);
    vf_store(out_state->signal + lane, signal);
    return can_bear(signal, noise, TOLERANCE);
}

INLINE void score_mean_key(const rig_i16_block *block, const float *queries,
                           vf out[PANEL_VECTORS]) {
    vf sums[4][PANEL_VECTORS] = {{{0}}};
    int64_t i = 0;
    for (; i + 4 <= block->key_length; i += 4) {
        UNROLLED for (int64_t j = 0; j < 4 * (int64_t)PANEL_VECTORS; j++) sums[j / 2][j % 2] +=
            vf_load(queries + i * RIG_PANEL + j * LANES) * block->mean_key[i + j / 2];
    }
    UNROLLED for (int64_t side = 0; side < PANEL_VECTORS; side++) {
        out[side] = (sums[0][side] + sums[1][side]) + (sums[2][side] + sums[3][side]);
        for (int64_t rest = i; rest < block->key_length; rest++)
            out[side] += vf_load(queries + rest * RIG_PANEL + side * LANES) * block->mean_key[rest];
    }
}

static bool attend(const rig_i16_block *block, const void *queries, const float *float_queries,
                   rig_running_softmax *state, float *weighted) {
    vf scores[RIG_KEY_BLOCK][PANEL_VECTORS], of_mean[PANEL_VECTORS] = {{0}};
    alignas(32) char room[sizeof(i16_panel) + sizeof(int16_t) * RIG_KEY_BLOCK * RIG_PANEL];
    i16_panel *weights = (i16_panel *)room;
    i16_tile tile = {.panel = queries, .length = block->key_length};
    if (block->is_centred)
        score_mean_key(block, float_queries, of_mean);
    gemm_rows(block->keys, block->n_keys, &tile, SET_UNSCALED, (float *)scores);
    rig_running_softmax after;
    bool is_exact = true;
    for (int64_t side = 0; side < PANEL_VECTORS; side++) {
        // A query of zeros has no scale, which must not hide the padding's minus infinity.
        vf scales = vf_max(tile.panel->scales[side], vf_all(FLT_MIN));
        vf halves = vf_load(state->halves + side * LANES);
        weight_sums sums = block->n_keys == RIG_KEY_BLOCK
                               ? weigh(scores, scales, halves, block, side, true, weights)
                               : weigh(scores, scales, halves, block, side, false, weights);
        sums.best += of_mean[side];
        is_exact &=
            add_block(block, queries, sums, weighted, side, state, &after, &weights->scales[side]);
    }
    if (!is_exact)
        return false;
    *state = after;
    tile = (i16_tile){.panel = weights, .length = block->n_keys, .rescale = state->rescale};
    // Deep in a cache, most blocks bring no query a better score.
    vi is_rescaled = (vf_load(state->rescale) != 1.F) | (vf_load(state->rescale + LANES) != 1.F);
    if (_mm256_testz_si256((__m256i)is_rescaled, (__m256i)is_rescaled))
        gemm_rows(block->values, block->value_length, &tile, ADD, weighted);
    else
        gemm_rows(block->values, block->value_length, &tile, RESCALE_AND_ADD, weighted);
    return true;
}

// A sum of random values is a little shorter or longer than the estimate, which is no fault.
static bool ended_exact(const rig_running_softmax *state, const float *weighted, int64_t length) {
    bool is_exact = true;
    for (int64_t side = 0; side < PANEL_VECTORS; side++)
        is_exact &= can_bear(squared_lengths(weighted, length, side),
                             vf_load(state->noise + side * LANES), 1.3F * TOLERANCE);
    return is_exact;
}

const rig_i16_kernels ISA(i16) = {
    .raise_scales = ISA(raise_scales),
    .find_inexact_rows = ISA(find_inexact_rows),
    .round_keys = round_keys,
    .round_rows = round_rows,
    .round_columns = round_columns,
    .interleave = interleave,
    .measure_values = measure_values,
    .can_score = can_score,
    .attend = attend,
    .ended_exact = ended_exact,
};
