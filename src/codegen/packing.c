#include "codegen/packing.h"

#include "base/blocks.h"
#include "base/shapes.h"
#include "base/util.h"

#include <string.h>

const rig_packed_format rig_packed_formats[RIG_TYPE_COUNT] = {
    [RIG_TYPE_F32] = {8, 0, 0, RIG_NO_SCALES, 0, 0},
    [RIG_TYPE_F16] = {4, 0, 0, RIG_NO_SCALES, 0, 0},
    [RIG_TYPE_BF16] = {4, 0, 0, RIG_NO_SCALES, 0, 0},
    [RIG_TYPE_Q8_0] = {2, 0, 0, RIG_F16_SCALE, 16, 0},
    [RIG_TYPE_IQ4_NL] = {2, 0, 0, RIG_F16_SCALE, 16, 0},
    [RIG_TYPE_Q4_0] = {1, 0, 8, RIG_F16_SCALE, 16, 0},
    [RIG_TYPE_Q5_0] = {1, 1, 16, RIG_F16_SCALE, 16, 0},
    [RIG_TYPE_Q4_1] = {1, 0, 0, RIG_F16_SCALE_AND_MINIMUM, 32, 0},
    [RIG_TYPE_Q5_1] = {1, 1, 0, RIG_F16_SCALE_AND_MINIMUM, 32, 0},
    [RIG_TYPE_Q4_K] = {1, 0, 0, RIG_BYTE_SCALE_AND_MINIMUM, 16, 1},
    [RIG_TYPE_Q5_K] = {1, 1, 0, RIG_BYTE_SCALE_AND_MINIMUM, 16, 1},
    [RIG_TYPE_Q6_K] = {1, 2, 32, RIG_BYTE_SCALE_PER_HALF, 16, 1},
    [RIG_TYPE_Q2_K] = {0, 2, 0, RIG_NIBBLE_SCALE_AND_MINIMUM_PER_HALF, 16, 1},
    [RIG_TYPE_Q3_K] = {0, 3, 4, RIG_SIX_BIT_SCALE_PER_HALF, 8, 2},
    [RIG_TYPE_IQ4_XS] = {2, 0, 0, RIG_BYTE_SCALE, 8, 1},
    [RIG_TYPE_MXFP4] = {1, 0, 0, RIG_EXPONENT_SCALE, 8, 0},
};

// Where each plane starts, in words for one row.
typedef struct planes {
    int64_t high, scales, outer_scales, end;
} planes;

static planes planes_of(const rig_tensor *weight) {
    const rig_packed_format *format = &rig_packed_formats[weight->type];
    int64_t n_runs = rig_divide_up(weight->shape[0], RIG_RUN);
    planes p = {.high = n_runs * 4 * format->n_quads};
    p.scales = p.high + n_runs * format->n_high;
    p.outer_scales = p.scales + rig_divide_up(n_runs * format->scale_bits, 32);
    p.end = p.outer_scales + n_runs / 8 * format->n_outer;
    return p;
}

rig_packing rig_packing_of(const rig_tensor *weight, size_t binding_size) {
    rig_packing packing = {.band_size = planes_of(weight).end * 4 * RIG_BAND};
    int64_t n_matrices = weight->shape[2] * weight->shape[3];
    if (!weight->constant || weight->shape[0] < RIG_RUN || weight->shape[1] < RIG_BAND ||
        n_matrices == 0 || packing.band_size == 0)
        return packing;
    int64_t n_bands = rig_divide_up(weight->shape[1], RIG_BAND);
    int64_t most_bands = (int64_t)binding_size / packing.band_size / n_matrices;
    if (most_bands == 0)
        return packing;
    packing.rows_per_part = rig_divide_up(n_bands, rig_divide_up(n_bands, most_bands)) * RIG_BAND;
    packing.n_parts = (int)rig_divide_up(weight->shape[1], packing.rows_per_part);
    return packing;
}

rig_tensor rig_packed_part(const rig_tensor *weight, const rig_packing *packing, int part) {
    rig_tensor rows = *weight;
    rows.shape[1] = rig_min(packing->rows_per_part, rows.shape[1] - part * packing->rows_per_part);
    rows.stride[1] = packing->band_size;
    rows.stride[2] = rows.stride[1] * rig_divide_up(rows.shape[1], RIG_BAND);
    rows.stride[3] = rows.stride[2] * rows.shape[2];
    return rows;
}

size_t rig_packed_size(const rig_tensor *part) {
    return part->stride[3] * part->shape[3];
}

typedef struct run {
    uint32_t low[RIG_RUN], high[3];
    uint32_t scales, outer_scales[2];
} run;

static const uint32_t EACH_BYTE = 0x01010101;

static uint32_t word_at(const void *bytes, int64_t number) {
    uint32_t word;
    memcpy(&word, (const char *)bytes + 4 * number, sizeof word);
    return word;
}

// From 32 bytes that each have a code's low bits at `shift`.
static void take_low_bits(const uint8_t *bytes, int shift, run *out) {
    for (int j = 0; j < 4; j++)
        out->low[j] = (word_at(bytes, j) >> shift & 15 * EACH_BYTE) |
                      (word_at(bytes, j + 4) >> shift & 15 * EACH_BYTE) << 4;
}

static void take_high_bits(const uint8_t *bytes, int shift, int width, uint32_t *out) {
    uint32_t mask = ((1U << width) - 1) * EACH_BYTE;
    memset(out, 0, width * sizeof *out);
    for (int j = 0; j < 8; j++)
        out[j * width / 8] |= (word_at(bytes, j) >> shift & mask) << (j * width % 8);
}

static void look_up_levels(const uint8_t *low, run *out) {
    for (int i = 0; i < RIG_RUN; i++)
        ((int8_t *)out->low)[i] = rig_iq4_levels[low[i % 16] >> (i / 16 * 4) & 15];
}

static void read_small_block(rig_type type, const uint8_t *block, run *out) {
    const rig_packed_format *format = &rig_packed_formats[type];
    out->scales = word_at(block, 0) & ~0U >> (32 - format->scale_bits);
    const uint8_t *high = block + format->scale_bits / 8, *low = high + (format->n_high ? 4 : 0);
    if (type == RIG_TYPE_IQ4_NL)
        look_up_levels(low, out);
    else
        memcpy(out->low, low, (size_t)16 * format->n_quads);
    out->high[0] = 0;
    for (int j = 0; j < 8 && format->n_high; j++) // the product spreads four bits over four bytes
        out->high[0] |= ((word_at(high, 0) >> 4 * j & 15) * 0x00204081 & EACH_BYTE) << j;
}

static uint32_t six_bits(const uint8_t *fields, int number, int is_minimum) {
    uint32_t own = fields[4 * is_minimum + number % 4];
    return number < 4 ? own & 63 : (fields[4 + number] >> (4 * is_minimum) & 15) | own >> 6 << 4;
}

static void read_k_run(rig_type type, const void *block, int number, run *out) {
    const rig_q4_k *q4 = block;
    const rig_q5_k *q5 = block;
    const uint8_t *low = type == RIG_TYPE_Q4_K ? q4->low : q5->low;
    take_low_bits(&low[(ptrdiff_t)(number / 2) * RIG_RUN], number % 2 * 4, out);
    if (type == RIG_TYPE_Q5_K)
        take_high_bits(q5->high, number, 1, out->high);
    out->scales = six_bits(q4->scales, number, 0) | six_bits(q4->scales, number, 1) << 8;
    out->outer_scales[0] = word_at(block, 0);
}

static void read_q6_k_run(const rig_q6_k *block, ptrdiff_t number, run *out) {
    take_low_bits(&block->low[number / 4 * 64 + number % 2 * 32], (int)(number / 2 % 2 * 4), out);
    take_high_bits(&block->high[number / 4 * 32], (int)(number % 4 * 2), 2, out->high);
    out->scales = word_at(block->scales, number / 2) >> (number % 2 * 16) & 0xffff;
    out->outer_scales[0] = block->d;
}

static void read_q2_k_run(const rig_q2_k *block, ptrdiff_t number, run *out) {
    take_high_bits(&block->low[number / 4 * 32], (int)(number % 4 * 2), 2, out->high);
    out->scales = word_at(block->scales, number / 2) >> (number % 2 * 16) & 0xffff;
    out->outer_scales[0] = block->d | (uint32_t)block->m << 16;
}

static void read_q3_k_run(const rig_q3_k *block, int number, run *out) {
    take_high_bits(&block->low[(ptrdiff_t)(number / 4) * 32], number % 4 * 2, 2, out->high);
    take_high_bits(block->high, number, 1, &out->high[2]);
    uint32_t first = rig_q3_k_scale(block, 2 * number) + 32;
    uint32_t second = rig_q3_k_scale(block, 2 * number + 1) + 32;
    out->scales = (first & 15) | (second & 15) << 4;
    out->outer_scales[0] = block->d;
    out->outer_scales[1] = (first >> 4 | second >> 4 << 2) << 4 * number;
}

static void read_iq4_xs_run(const rig_iq4_xs *block, int number, run *out) {
    look_up_levels(&block->low[(ptrdiff_t)16 * number], out);
    out->scales = (uint8_t)rig_iq4_xs_scale(block, number);
    out->outer_scales[0] = block->d;
}

static void read_run(const rig_tensor *weight, const char *row, int64_t number, run *out) {
    rig_type type = weight->type;
    const void *block = row + rig_row_size(type, number * RIG_RUN);
    if (rig_is_float(type)) {
        int64_t count = rig_min(RIG_RUN, weight->shape[0] - number * RIG_RUN);
        if (count < RIG_RUN)
            memset(out->low, 0, sizeof out->low);
        memcpy(out->low, block, rig_row_size(type, count));
    } else if (rig_types[type].block_length == RIG_RUN) {
        read_small_block(type, block, out);
    } else if (type == RIG_TYPE_Q2_K) {
        read_q2_k_run(block, number % 8, out);
    } else if (type == RIG_TYPE_Q3_K) {
        read_q3_k_run(block, (int)(number % 8), out);
    } else if (type == RIG_TYPE_IQ4_XS) {
        read_iq4_xs_run(block, (int)(number % 8), out);
    } else if (type == RIG_TYPE_Q6_K) {
        read_q6_k_run(block, number % 8, out);
    } else {
        read_k_run(type, block, (int)(number % 8), out);
    }
}

static void pack_row(const rig_tensor *weight, const char *row, int64_t lane, uint32_t *band) {
    const rig_packed_format *format = &rig_packed_formats[weight->type];
    planes p = planes_of(weight);
    uint32_t *own = band + lane;
    run r = {0};
    for (int64_t number = 0; number * RIG_RUN < weight->shape[0]; number++) {
        read_run(weight, row, number, &r);
        for (int64_t i = 0; i < format->n_quads; i++)
            memcpy(&band[4 * ((number * format->n_quads + i) * RIG_BAND + lane)], &r.low[4 * i],
                   16);
        for (int i = 0; i < format->n_high; i++)
            own[(p.high + number * format->n_high + i) * RIG_BAND] = r.high[i];
        int64_t bit = number * format->scale_bits;
        if (format->scale_bits)
            own[(p.scales + bit / 32) * RIG_BAND] |= r.scales << bit % 32;
        for (int i = 0; i < format->n_outer; i++)
            own[(p.outer_scales + number / 8 * format->n_outer + i) * RIG_BAND] |=
                r.outer_scales[i];
    }
}

void rig_pack_band(const rig_tensor *weight, const rig_packing *packing, int part, int64_t band,
                   void *out) {
    int64_t n_rows = rig_packed_part(weight, packing, part).shape[1];
    int64_t n_bands = rig_divide_up(n_rows, RIG_BAND);
    int64_t first = band % n_bands * RIG_BAND, matrix = band / n_bands;
    memset(out, 0, packing->band_size);
    for (int64_t lane = 0; lane < RIG_BAND && first + lane < n_rows; lane++) {
        int64_t offset = rig_row_offset(weight, part * packing->rows_per_part + first + lane,
                                        matrix % weight->shape[2], matrix / weight->shape[2]);
        pack_row(weight, weight->host + offset, lane, out);
    }
}
