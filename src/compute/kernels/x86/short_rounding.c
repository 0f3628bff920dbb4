#include "base/types.h"
#include "compute/kernels/x86/shorts.h"

float ISA(careful_length)(rig_type type, const char *first, int64_t stride, int64_t count) {
    double squares = 0;
    for (int64_t i = 0; i < count; i++) {
        float value;
        rig_decode(type, first + i * stride, &value, 1);
        squares += (double)value * value;
    }
    return (float)sqrt(squares);
}

// Lane r of the result is the sum of each[r]'s lanes.
INLINE vf sum_each(const vf each[LANES]) {
    float sums[LANES];
    vf_sum4(each, sums);
    vf_sum4(each + 4, sums + 4);
    return _mm256_set_m128(_mm_loadu_ps(sums + 4), _mm_loadu_ps(sums));
}

INLINE void round_row(rig_type type, const char *row, int64_t length, float per_step,
                      int16_t *codes) {
    int64_t i = 0;
    for (; i + SHORT_LANES <= length; i += SHORT_LANES)
        *(__m256i *)(codes + i) =
            round_16(vf_load_typed(type, row, i), vf_load_typed(type, row, i + LANES), per_step);
    if (i < length)
        *(__m256i *)(codes + i) = round_16(load_or_pad(type, row, i, length),
                                           load_or_pad(type, row, i + LANES, length), per_step);
}

INLINE vf round_typed(rig_type type, const char *const rows[LANES], int64_t length,
                      int16_t *codes) {
    vf each[LANES] = {{0}};
    int64_t i = 0;
    for (; i + LANES <= length; i += LANES) {
        UNROLLED for (int r = 0; r < LANES; r++) {
            vf value = vf_load_typed(type, rows[r], i);
            each[r] += value * value;
        }
    }
    UNROLLED for (int r = 0; r < LANES; r++) {
        if (i == length)
            break;
        vf value = vf_load_typed_tail(type, rows[r], i, length - i);
        each[r] += value * value;
    }
    vf squares = sum_each(each), lengths = _mm256_sqrt_ps(squares);
    int sound = _mm256_movemask_ps((vf)is_sound(squares));
    for (int r = 0; r < LANES && sound != 0xff; r++)
        if (!(sound >> r & 1))
            lengths[r] = ISA(careful_length)(type, rows[r], rig_types[type].block_size, length);
    vf per_step = per_step_for(lengths);
    for (int64_t r = 0; r < LANES; r++)
        round_row(type, rows[r], length, per_step[r], codes + r * rig_short_pitch(length));
    return lengths * (1 / FULL_LENGTH);
}

vf ISA(round_rows)(rig_type type, const char *const rows[LANES], int64_t length, int16_t *codes) {
    if (type == RIG_TYPE_F16)
        return round_typed(RIG_TYPE_F16, rows, length, codes);
    if (type == RIG_TYPE_BF16)
        return round_typed(RIG_TYPE_BF16, rows, length, codes);
    return round_typed(RIG_TYPE_F32, rows, length, codes);
}

void ISA(round_group)(const float *x, int length, void *group) {
    vf sums[4] = {{0}};
    int i = 0;
    for (; i + 4 * LANES <= length; i += 4 * LANES) {
        UNROLLED for (int64_t v = 0; v < 4; v++) sums[v] +=
            vf_load(x + i + v * LANES) * vf_load(x + i + v * LANES);
    }
    float squares = vf_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
    for (; i < length; i++)
        squares += x[i] * x[i];
    float size = is_sound(vf_all(squares))[0]
                     ? sqrtf(squares)
                     : ISA(careful_length)(RIG_TYPE_F32, (const char *)x, sizeof *x, length);
    rig_short_group *out = group;
    round_row(RIG_TYPE_F32, (const char *)x, length, per_step_for(vf_all(size))[0], out->codes);
    out->scale = size * (1 / FULL_LENGTH);

    __m256i ordinary = {0};
    __m256i limit =
        _mm256_set1_epi16((short)fminf(2 * FULL_LENGTH / sqrtf((float)length), FULL_LENGTH));
    for (int at = 0; at < length; at += SHORT_LANES) {
        __m256i codes = load_256(out->codes + at);
        ordinary = add_short_products(ordinary, codes,
                                      codes & _mm256_cmpgt_epi16(limit, _mm256_abs_epi16(codes)));
    }
    out->ordinary_share = vf_sum(vf_from_ints((vi)ordinary)) / (FULL_LENGTH * FULL_LENGTH);
}

void ISA(interleave)(const int16_t *codes, int64_t length, int side, short_panel *panel) {
    int64_t pitch = rig_short_pitch(length);
    for (int64_t i = 0; i < pitch; i += SHORT_LANES) {
        vf square[LANES];
        UNROLLED for (int64_t r = 0; r < LANES; r++) square[r] =
            (vf)load_256(codes + r * pitch + i);
        vf_transpose(square);
        UNROLLED for (int pair = 0; pair < LANES; pair++) panel->pairs[i / 2 + pair][side] =
            (__m256i)square[pair];
    }
}
