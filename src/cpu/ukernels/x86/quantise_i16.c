#include "cpu/ukernels/x86/i16.h"
#include "formats/formats.h"

// Multiples of the golden ratio fall evenly between 0 and 1, over any run of them.
#define DITHER_1(i) (((i)*40503 % 65536 - 32768) * (0.499F / 32768))
#define DITHER_4(i) DITHER_1(i), DITHER_1((i) + 1), DITHER_1((i) + 2), DITHER_1((i) + 3)
#define DITHER_16(i) DITHER_4(i), DITHER_4((i) + 4), DITHER_4((i) + 8), DITHER_4((i) + 12)
#define DITHER_64(i) DITHER_16(i), DITHER_16((i) + 16), DITHER_16((i) + 32), DITHER_16((i) + 48)
// NOLINTNEXTLINE(bugprone-narrowing-conversions): the integers are small
alignas(32) const
    float ISA(dither)[RIG_GROUP] = {DITHER_64(1), DITHER_64(65), DITHER_64(129), DITHER_64(193)};

float ISA(tiny_length)(rig_type type, const char *first, int64_t stride, int64_t count) {
    int64_t size = float_size(type), i = 0;
    vu all = {0};
    for (; stride == size && (count - i) * size >= (int64_t)sizeof all;
         i += (int64_t)sizeof all / size)
        all |= (vu)load_256(first + i * size);
    uint32_t bits = vi_any((all & (type == RIG_TYPE_F32 ? INT32_MAX : 0x7fff7fff)) != 0);
    for (; i < count; i++)
        bits |= type == RIG_TYPE_F32 ? *(const uint32_t *)(first + i * stride) & INT32_MAX
                                     : *(const uint16_t *)(first + i * stride) & INT16_MAX;
    return bits ? LEAST_LENGTH : 0;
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
    for (; i + I16_LANES <= length; i += I16_LANES)
        *(__m256i *)(codes + i) =
            round_16(vf_load_typed(type, row, i), vf_load_typed(type, row, i + LANES), per_step, i);
    if (i < length)
        *(__m256i *)(codes + i) = round_16(load_or_pad(type, row, i, length),
                                           load_or_pad(type, row, i + LANES, length), per_step, i);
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
    vf lengths = _mm256_sqrt_ps(sum_each(each));
    int too_short = _mm256_movemask_ps((vf)(lengths < LEAST_LENGTH));
    for (int r = 0; too_short >> r; r++)
        if (too_short >> r & 1)
            lengths[r] = ISA(tiny_length)(type, rows[r], rig_formats[type]->block_size, length);
    vf per_step = per_step_for(lengths);
    for (int64_t r = 0; r < LANES; r++)
        round_row(type, rows[r], length, per_step[r], codes + r * rig_i16_pitch(length));
    return lengths * (1 / RIG_FULL_LENGTH);
}

vf ISA(round_rows)(rig_type type, const char *const rows[LANES], int64_t length, int16_t *codes) {
    if (type == RIG_TYPE_F16)
        return round_typed(RIG_TYPE_F16, rows, length, codes);
    if (type == RIG_TYPE_BF16)
        return round_typed(RIG_TYPE_BF16, rows, length, codes);
    return round_typed(RIG_TYPE_F32, rows, length, codes);
}

void ISA(round_group)(const float *x, int length, void *group) {
    vf sums[4] = {{0}}, blocks[LANES] = {{0}};
    int i = 0;
    for (vf *block = blocks; i + 4 * LANES <= length; i += 4 * LANES, block++) {
        UNROLLED for (int64_t v = 0; v < 4; v++) {
            vf value = vf_load(x + i + v * LANES);
            sums[v] += value * value;
            *block += value;
        }
    }
    float squares = vf_sum((sums[0] + sums[1]) + (sums[2] + sums[3]));
    for (; i < length; i++)
        squares += x[i] * x[i];
    float size = sqrtf(squares);
    if (size < LEAST_LENGTH)
        size = ISA(tiny_length)(RIG_TYPE_F32, (const char *)x, sizeof *x, length);
    rig_i16_group *out = group;
    round_row(RIG_TYPE_F32, (const char *)x, length, per_step_for(vf_all(size))[0], out->codes);
    out->scale = size * (1 / RIG_FULL_LENGTH);
    vf block_sums = sum_each(blocks);
    out->squared_block_sums = vf_sum(block_sums * block_sums);

    __m256i ordinary = {0};
    __m256i limit = _mm256_set1_epi16(
        (short)fminf(2 * RIG_FULL_LENGTH / sqrtf((float)length), RIG_FULL_LENGTH));
    for (int at = 0; at < length; at += I16_LANES) {
        __m256i codes = load_256(out->codes + at);
        ordinary = add_i16_products(ordinary, codes,
                                    codes & _mm256_cmpgt_epi16(limit, _mm256_abs_epi16(codes)));
    }
    out->ordinary_share = vf_sum(vf_from_ints((vi)ordinary)) / (RIG_FULL_LENGTH * RIG_FULL_LENGTH);
}

void ISA(interleave)(const int16_t *codes, int64_t length, int side, i16_panel *panel) {
    int64_t pitch = rig_i16_pitch(length);
    for (int64_t i = 0; i < pitch; i += I16_LANES) {
        vf square[LANES];
        UNROLLED for (int64_t r = 0; r < LANES; r++) square[r] =
            (vf)load_256(codes + r * pitch + i);
        vf_transpose(square);
        UNROLLED for (int pair = 0; pair < LANES; pair++) panel->pairs[i / 2 + pair][side] =
            (__m256i)square[pair];
    }
}
