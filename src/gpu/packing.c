#include "gpu/packing.h"

#include "gpu/schedules/blocks.h"
#include "ir/shapes.h"
#include "util/util.h"

#include <string.h>

static rig_scales scales_for(const rig_format *format) {
    if (format->scale_type != RIG_SCALE_F16)
        return format->scale_type == RIG_SCALE_E8M0 ? RIG_EXPONENT_SCALE : RIG_E4M3_SCALE_PER_HALF;
    if (format->grid.points)
        return format->factor_length == RIG_RUN ? RIG_ODD_SCALE : RIG_ODD_SCALE_PER_HALF;
    if (format->factor_length == 0) {
        if (format->has_offset)
            return RIG_F16_SCALE_AND_MINIMUM;
        return format->block_length > RIG_RUN ? RIG_SHARED_F16_SCALE : RIG_F16_SCALE;
    }
    if (format->factor_length == RIG_RUN)
        return format->has_offset ? RIG_BYTE_SCALE_AND_MINIMUM : RIG_BYTE_SCALE;
    if (format->has_offset)
        return RIG_NIBBLE_SCALE_AND_MINIMUM_PER_HALF;
    return format->factor_bits <= 6 ? RIG_SIX_BIT_SCALE_PER_HALF : RIG_BYTE_SCALE_PER_HALF;
}

static void make_room_for_grid(const rig_grid *grid, rig_packed_format *packed) {
    int n_indices = RIG_RUN / grid->length, has_lone_signs = grid->sign_bits == 1;
    int n_extra = n_indices * (grid->index_bits - 8) + has_lone_signs * RIG_RUN / 8;
    packed->n_high = n_indices / 4 + !has_lone_signs;
    packed->extra_bits = n_extra ? 1 << (32 - __builtin_clz(n_extra - 1)) : 0;
}

rig_packed_format rig_packed_format_of(rig_type type) {
    static const uint8_t scale_bits[] = {[RIG_F16_SCALE] = 16,
                                         [RIG_F16_SCALE_AND_MINIMUM] = 32,
                                         [RIG_EXPONENT_SCALE] = 8,
                                         [RIG_ODD_SCALE] = 4,
                                         [RIG_BYTE_SCALE] = 8,
                                         [RIG_BYTE_SCALE_AND_MINIMUM] = 16,
                                         [RIG_BYTE_SCALE_PER_HALF] = 16,
                                         [RIG_E4M3_SCALE_PER_HALF] = 16,
                                         [RIG_ODD_SCALE_PER_HALF] = 8,
                                         [RIG_NIBBLE_SCALE_AND_MINIMUM_PER_HALF] = 16,
                                         [RIG_SIX_BIT_SCALE_PER_HALF] = 8};
    const rig_format *format = rig_formats[type];
    if (!rig_is_quantised(type))
        return (rig_packed_format){.n_quads = rig_is_any_float(type) ? 2 * format->block_size : 0};
    rig_packed_format packed = {.scales = scales_for(format)};
    packed.scale_bits = scale_bits[packed.scales];
    packed.n_outer = (format->factor_length > 0) + (packed.scales == RIG_SIX_BIT_SCALE_PER_HALF);
    if (format->grid.points) {
        make_room_for_grid(&format->grid, &packed);
    } else if (format->code_bits > 6) {
        packed.n_quads = 2;
    } else {
        packed.n_quads = format->code_bits >= 4;
        packed.n_high = format->code_bits % 4;
        packed.bias = format->zero_code;
    }
    return packed;
}

size_t rig_codebook_size(rig_type type) {
    const rig_grid *grid = &rig_formats[type]->grid;
    return (size_t)grid->length << grid->index_bits;
}

// Where each plane starts, in words for one row.
typedef struct planes {
    int64_t high, extra, scales, outer_scales, shared_scales;
} planes;

static planes planes_of(const rig_tensor *weight) {
    rig_packed_format format = rig_packed_format_of(weight->type);
    int64_t n_runs = rig_divide_up(weight->shape[0], RIG_RUN);
    planes p = {.high = n_runs * 4 * format.n_quads};
    p.extra = p.high + n_runs * format.n_high;
    p.scales = p.extra + n_runs * format.extra_bits / 32;
    p.outer_scales = p.scales + rig_divide_up(n_runs * format.scale_bits, 32);
    p.shared_scales = p.outer_scales + n_runs / 8 * format.n_outer;
    return p;
}

static int64_t band_size_of(const rig_tensor *weight) {
    bool shares = rig_packed_format_of(weight->type).scales == RIG_SHARED_F16_SCALE;
    int64_t n_shared = shares ? rig_blocks(weight->type, weight->shape[0]) : 0;
    return (4 * planes_of(weight).shared_scales + 2 * n_shared) * RIG_BAND;
}

rig_packing rig_packing_of(const rig_tensor *weight, size_t binding_size) {
    rig_packing packing = {.band_size = band_size_of(weight)};
    int64_t n_matrices = weight->shape[2] * weight->shape[3];
    int64_t fewest_rows = rig_can_read_as_stored(weight->type) ? RIG_BAND : 1;
    if (!weight->constant || weight->shape[0] < RIG_RUN || weight->shape[1] < fewest_rows ||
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
    uint32_t extra, scales, outer_scales[2];
    rig_weight_range range; // of every run so far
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
        int n_low = (int)rig_min(format->n_high, 2);
        take_high_bits(codes, 0, n_low, out->high);
        take_high_bits(codes, 2, format->n_high - n_low, &out->high[2]);
    }
}

static void take_indices(const rig_grid *grid, const rig_unpacked halves[2], run *out) {
    int per_half = RIG_SUB_BLOCK / grid->length, n_indices = 2 * per_half;
    int width = grid->index_bits - 8;
    memset(out->high, 0, sizeof out->high);
    out->extra = 0;
    for (int i = 0; i < n_indices; i++) {
        uint32_t index = halves[i / per_half].indices[i % per_half];
        out->high[i / 4] |= (index & 255) << i % 4 * 8;
        out->extra |= index >> 8 << i * width;
    }
    for (int i = 0; i < RIG_RUN / 8; i++) {
        uint32_t signs = halves[i / 2].signs[i % 2];
        if (grid->sign_bits == 1)
            out->extra |= signs << (n_indices * width + i);
        else
            out->high[n_indices / 4] |= signs << 8 * i;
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
    case RIG_SHARED_F16_SCALE:
    case RIG_EXPONENT_SCALE:
        out->scales = own;
        break;
    case RIG_E4M3_SCALE_PER_HALF:
        out->scales = own | halves[1].scale_bits << 8;
        break;
    case RIG_ODD_SCALE:
        out->scales = first / 2;
        break;
    case RIG_ODD_SCALE_PER_HALF:
        out->scales = first / 2 | second / 2 << 4;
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

static void widen_by_levels(const rig_unpacked *levels, rig_weight_range *range) {
    static const int8_t zeros[RIG_SUB_BLOCK];
    float scale = fabsf(levels->scale), offset = fabsf(levels->offset);
    float largest = 128 * scale + offset, step = scale > 0 ? scale : offset;
    if (largest > range->largest)
        range->largest = largest;
    if (step > 0 && step < range->smallest &&
        (offset > 0 || memcmp(levels->levels, zeros, sizeof zeros) != 0))
        range->smallest = step;
}

static void widen_by_shorts(rig_type type, const uint32_t *words, rig_weight_range *range) {
    int16_t bits[RIG_RUN], largest = 0, below_smallest = INT16_MAX;
    memcpy(bits, words, sizeof bits);
    for (int i = 0; i < RIG_RUN; i++) {
        int16_t size = (int16_t)(bits[i] & INT16_MAX), below = (int16_t)((size - 1) & INT16_MAX);
        largest = (int16_t)(size > largest ? size : largest);
        below_smallest = (int16_t)(below < below_smallest ? below : below_smallest);
    }
    uint16_t ends[] = {(uint16_t)largest, (uint16_t)(below_smallest + 1)};
    float sizes[2];
    for (int i = 0; i < 2; i++)
        sizes[i] = type == RIG_TYPE_F16 ? rig_from_f16(ends[i]) : rig_from_bf16(ends[i]);
    if (sizes[0] > range->largest)
        range->largest = sizes[0];
    if (largest > 0 && sizes[1] < range->smallest)
        range->smallest = sizes[1];
}

// The smallest keeps at least eight bits, as a subnormal.
float rig_gain_for_halves(rig_type type, rig_weight_range range) {
    if (type == RIG_TYPE_F16 || type == RIG_TYPE_F8_E4M3 ||
        (type != RIG_TYPE_F32 && !range.largest))
        return 1;
    if (type == RIG_TYPE_F32 || range.largest < 0x1p-30F || range.largest > 0x1p50F)
        return 0;
    float gain = ldexpf(1, 14 - ilogbf(range.largest));
    return range.smallest * gain >= 0x1p-17F ? gain : 0;
}

static void read_run(const rig_tensor *weight, const rig_packed_format *format, const char *row,
                     int64_t number, run *out) {
    if (rig_is_any_float(weight->type)) {
        int64_t count = rig_min(RIG_RUN, weight->shape[0] - number * RIG_RUN);
        if (count < RIG_RUN)
            memset(out->low, 0, sizeof out->low);
        memcpy(out->low, row + rig_row_size(weight->type, number * RIG_RUN),
               rig_row_size(weight->type, count));
        if (rig_formats[weight->type]->block_size == 2)
            widen_by_shorts(weight->type, out->low, &out->range);
        return;
    }
    rig_unpacked halves[2];
    for (int64_t half = 0; half < 2; half++) {
        rig_unpack_at(weight->type, row, number * RIG_RUN + half * RIG_SUB_BLOCK, &halves[half]);
        widen_by_levels(&halves[half], &out->range);
    }
    const rig_grid *grid = &rig_formats[weight->type]->grid;
    if (grid->points)
        take_indices(grid, halves, out);
    else
        take_codes(format, halves, out);
    take_scales(format, halves, number, out);
}

// `first` is a row's first word in a plane that has `width` bits for each run.
static void put_field(uint32_t *first, int64_t number, int width, uint32_t bits) {
    if (width > 0)
        first[number * width / 32 * RIG_BAND] |= bits << number * width % 32;
}

static void pack_row(const rig_tensor *weight, const char *row, int64_t lane, uint32_t *band,
                     rig_weight_range *range) {
    const rig_packed_format packed = rig_packed_format_of(weight->type), *format = &packed;
    planes p = planes_of(weight);
    uint32_t *own = band + lane;
    run r = {.range = *range};
    for (int64_t number = 0; number * RIG_RUN < weight->shape[0]; number++) {
        read_run(weight, format, row, number, &r);
        for (int64_t i = 0; i < format->n_quads; i++)
            memcpy(&band[4 * ((number * format->n_quads + i) * RIG_BAND + lane)], &r.low[4 * i],
                   16);
        for (int i = 0; i < format->n_high; i++)
            own[(p.high + number * format->n_high + i) * RIG_BAND] = r.high[i];
        put_field(own + p.extra * RIG_BAND, number, format->extra_bits, r.extra);
        put_field(own + p.scales * RIG_BAND, number, format->scale_bits, r.scales);
        if (format->scales == RIG_SHARED_F16_SCALE) {
            int64_t half = rig_blocks(weight->type, number * RIG_RUN) * RIG_BAND + lane;
            band[p.shared_scales * RIG_BAND + half / 2] |= r.scales << half % 2 * 16;
        }
        for (int i = 0; i < format->n_outer; i++)
            own[(p.outer_scales + number / 8 * format->n_outer + i) * RIG_BAND] |=
                r.outer_scales[i];
    }
    *range = r.range;
}

rig_weight_range rig_pack_band(const rig_tensor *weight, const rig_packing *packing, int part,
                               int64_t band, void *out) {
    int64_t n_rows = rig_packed_part(weight, packing, part).shape[1];
    int64_t n_bands = rig_divide_up(n_rows, RIG_BAND);
    int64_t first = band % n_bands * RIG_BAND, matrix = band / n_bands;
    memset(out, 0, packing->band_size);
    rig_weight_range range = RIG_EMPTY_RANGE;
    for (int64_t lane = 0; lane < RIG_BAND && first + lane < n_rows; lane++) {
        int64_t offset = rig_row_offset(weight, part * packing->rows_per_part + first + lane,
                                        matrix % weight->shape[2], matrix / weight->shape[2]);
        pack_row(weight, weight->host + offset, lane, out, &range);
    }
    return range;
}
