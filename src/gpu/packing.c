#include "gpu/packing.h"

#include "gpu/schedules/blocks.h"
#include "ir/shapes.h"
#include "util/util.h"

#include <string.h>

static rig_scales scales_for(const rig_format *format) {
    if (format->factor_length == 0) {
        if (format->scale_type == RIG_SCALE_E8M0)
            return RIG_EXPONENT_SCALE;
        return format->has_offset ? RIG_F16_SCALE_AND_MINIMUM : RIG_F16_SCALE;
    }
    if (format->factor_length == RIG_RUN)
        return format->has_offset ? RIG_BYTE_SCALE_AND_MINIMUM : RIG_BYTE_SCALE;
    if (format->has_offset)
        return RIG_NIBBLE_SCALE_AND_MINIMUM_PER_HALF;
    return format->factor_bits <= 6 ? RIG_SIX_BIT_SCALE_PER_HALF : RIG_BYTE_SCALE_PER_HALF;
}

rig_packed_format rig_packed_format_of(rig_type type) {
    static const uint8_t scale_bits[] = {0, 16, 32, 8, 8, 16, 16, 16, 8}; // for each rig_scales
    const rig_format *format = rig_formats[type];
    if (!rig_is_quantised(type))
        return (rig_packed_format){.n_quads = rig_is_float(type) ? 2 * format->block_size : 0};
    rig_packed_format packed = {.scales = scales_for(format),
                                .has_fp4_codes = type == RIG_TYPE_MXFP4};
    packed.scale_bits = scale_bits[packed.scales];
    packed.n_outer = (format->factor_length > 0) + (packed.scales == RIG_SIX_BIT_SCALE_PER_HALF);
    if (format->code_bits > 6 || (format->levels && !packed.has_fp4_codes)) {
        packed.n_quads = 2;
        return packed;
    }
    packed.n_quads = format->code_bits >= 4;
    packed.n_high = packed.n_quads ? format->code_bits - 4 : rig_max(format->code_bits, 2);
    packed.bias = format->zero_code;
    return packed;
}

// Where each plane starts, in words for one row.
typedef struct planes {
    int64_t high, scales, outer_scales, end;
} planes;

static planes planes_of(const rig_tensor *weight) {
    rig_packed_format format = rig_packed_format_of(weight->type);
    int64_t n_runs = rig_divide_up(weight->shape[0], RIG_RUN);
    planes p = {.high = n_runs * 4 * format.n_quads};
    p.scales = p.high + n_runs * format.n_high;
    p.outer_scales = p.scales + rig_divide_up(n_runs * format.scale_bits, 32);
    p.end = p.outer_scales + n_runs / 8 * format.n_outer;
    return p;
}

rig_packing rig_packing_of(const rig_tensor *weight, size_t binding_size) {
    rig_packing packing = {.band_size = planes_of(weight).end * 4 * RIG_BAND};
    int64_t n_matrices = weight->shape[2] * weight->shape[3];
    int64_t fewest_rows = rig_can_read_as_stored(weight->type) ? RIG_BAND : 1;
    if (!weight->constant || weight->shape[0] < RIG_RUN || weight->shape[1] < fewest_rows ||
        n_matrices == 0 || packing.band_size == 0)
        return packing;
    const rig_format *format = rig_formats[weight->type];
    if (format->grid.points || format->scale_type == RIG_SCALE_UE4M3)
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

// From a run's 32 codes: bits `shift` and up, `width` of them.
static void take_high_bits(const uint8_t *codes, int shift, int width, uint32_t *out) {
    uint32_t mask = ((1U << width) - 1) * EACH_BYTE;
    memset(out, 0, width * sizeof *out);
    for (int j = 0; j < 8 && width > 0; j++)
        out[j * width / 8] |= (word_at(codes, j) >> shift & mask) << (j * width % 8);
}

static void take_codes(const rig_packed_format *format, const rig_unpacked halves[2], run *out) {
    uint8_t codes[RIG_RUN];
    for (ptrdiff_t half = 0; half < 2; half++)
        memcpy(codes + half * RIG_SUB_BLOCK,
               format->n_quads == 2 ? (const void *)halves[half].levels : halves[half].codes,
               RIG_SUB_BLOCK);
    if (format->n_quads == 2) {
        memcpy(out->low, codes, sizeof codes);
    } else if (format->n_quads == 1) {
        for (int j = 0; j < 4; j++)
            out->low[j] = (word_at(codes, j) & 15 * EACH_BYTE) |
                          (word_at(codes, j + 4) & 15 * EACH_BYTE) << 4;
        take_high_bits(codes, 4, format->n_high, out->high);
    } else {
        take_high_bits(codes, 0, 2, out->high);
        take_high_bits(codes, 2, format->n_high - 2, &out->high[2]);
    }
}

static void take_scales(const rig_packed_format *format, const rig_unpacked halves[2],
                        int64_t number, run *out) {
    uint32_t own = halves->scale_bits | (uint32_t)halves->offset_bits << 16;
    uint32_t first = (uint8_t)halves[0].factor, second = (uint8_t)halves[1].factor;
    uint32_t minimums[2] = {-halves[0].offset_factor, -halves[1].offset_factor};
    out->outer_scales[0] = own;
    switch (format->scales) {
    case RIG_NO_SCALES:
    case RIG_F16_SCALE:
    case RIG_F16_SCALE_AND_MINIMUM:
    case RIG_EXPONENT_SCALE:
        out->scales = own;
        break;
    case RIG_BYTE_SCALE:
    case RIG_BYTE_SCALE_AND_MINIMUM:
        out->scales = first | minimums[0] << 8;
        break;
    case RIG_BYTE_SCALE_PER_HALF:
        out->scales = first | second << 8;
        break;
    case RIG_NIBBLE_SCALE_AND_MINIMUM_PER_HALF:
        out->scales = first | minimums[0] << 4 | second << 8 | minimums[1] << 12;
        break;
    case RIG_SIX_BIT_SCALE_PER_HALF:
        first = halves[0].factor + 32;
        second = halves[1].factor + 32;
        out->scales = (first & 15) | (second & 15) << 4;
        out->outer_scales[1] = (first >> 4 | second >> 4 << 2) << 4 * (number % 8);
    }
}

static void read_run(const rig_tensor *weight, const rig_packed_format *format, const char *row,
                     int64_t number, run *out) {
    if (rig_is_float(weight->type)) {
        int64_t count = rig_min(RIG_RUN, weight->shape[0] - number * RIG_RUN);
        if (count < RIG_RUN)
            memset(out->low, 0, sizeof out->low);
        memcpy(out->low, row + rig_row_size(weight->type, number * RIG_RUN),
               rig_row_size(weight->type, count));
        return;
    }
    rig_unpacked halves[2];
    for (int64_t half = 0; half < 2; half++)
        rig_unpack_at(weight->type, row, number * RIG_RUN + half * RIG_SUB_BLOCK, &halves[half]);
    take_codes(format, halves, out);
    take_scales(format, halves, number, out);
}

static void pack_row(const rig_tensor *weight, const char *row, int64_t lane, uint32_t *band) {
    const rig_packed_format packed = rig_packed_format_of(weight->type), *format = &packed;
    planes p = planes_of(weight);
    uint32_t *own = band + lane;
    run r = {0};
    for (int64_t number = 0; number * RIG_RUN < weight->shape[0]; number++) {
        read_run(weight, format, row, number, &r);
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
