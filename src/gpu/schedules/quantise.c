// A thread for each block of a quantised store, rounding as formats/quantize.c does.
#include "formats/formats.h"
#include "gpu/schedules/blocks.h"
#include "gpu/schedules/epilogue.h"
#include "gpu/schedules/schedules.h"

typedef struct encoding {
    val pieces[17];
    int count;
} encoding;

static void put_piece(encoding *out, val piece) {
    out->pieces[out->count++] = piece;
}

static void put_bytes(rig_kernel *k, encoding *out, const val *bytes, int count) {
    for (int i = 0; i < count; i += 2)
        put_piece(out, bit_or(k, bit_and_n(k, bytes[i], 255), shl_n(k, bytes[i + 1], 8)));
}

static val furthest_from_zero(rig_kernel *k, const val *values) {
    val furthest = values[0];
    for (int i = 1; i < RIG_RUN; i++)
        furthest = choose(k, less(k, magnitude(k, furthest), magnitude(k, values[i])), values[i],
                          furthest);
    return furthest;
}

static val over_or_zero(rig_kernel *k, float top, val bottom) {
    return or_zero(k, is_not(k, equal_n(k, bottom, 0)), divide(k, real(k, top), bottom));
}

static void quantize_bytes(rig_kernel *k, const val *values, encoding *out) {
    val largest = magnitude(k, furthest_from_zero(k, values)), codes[RIG_RUN];
    val per_step = over_or_zero(k, 127, largest);
    for (int i = 0; i < RIG_RUN; i++)
        codes[i] = to_word(k, round_even(k, mul(k, values[i], per_step)));
    put_piece(out, rig_half_bits(k, divide_n(k, largest, 127)));
    put_bytes(k, out, codes, RIG_RUN);
}

static void put_codes(rig_kernel *k, const val *codes, bool has_fifth_bits, encoding *out) {
    for (int half = 0; half < 2 && has_fifth_bits; half++) {
        val bits = word(k, 0);
        for (int i = 0; i < 16; i++)
            bits = bit_or(k, bits, shl_n(k, shr_n(k, codes[16 * half + i], 4), i));
        put_piece(out, bits);
    }
    val bytes[RIG_RUN / 2];
    for (int i = 0; i < RIG_RUN / 2; i++)
        bytes[i] =
            bit_or(k, bit_and_n(k, codes[i], 15), shl_n(k, bit_and_n(k, codes[i + 16], 15), 4));
    put_bytes(k, out, bytes, RIG_RUN / 2);
}

static void quantize_small_codes(rig_kernel *k, const rig_packed_format *format, const val *values,
                                 encoding *out) {
    uint32_t top = format->n_high ? 31 : 15;
    val low = values[0], high = values[0], codes[RIG_RUN];
    for (int i = 1; i < RIG_RUN && !format->bias; i++) {
        low = least(k, low, values[i]);
        high = most(k, high, values[i]);
    }
    val step = format->bias ? divide_n(k, furthest_from_zero(k, values), -format->bias)
                            : divide_n(k, sub(k, high, low), top);
    put_piece(out, rig_half_bits(k, step));
    if (!format->bias)
        put_piece(out, rig_half_bits(k, low));
    val per_step = over_or_zero(k, 1, step), shift = real(k, (float)format->bias + 0.5F);
    // Values of few bits often fall on a tie, and how the product rounds decides it.
    for (int i = 0; i < RIG_RUN; i++) {
        val above = format->bias ? values[i] : sub(k, values[i], low);
        codes[i] = to_word(k, clamp_n(k, add(k, rounded_mul(k, above, per_step), shift), 0, top));
    }
    put_codes(k, codes, format->n_high, out);
}

static val nearest_code(rig_kernel *k, const int8_t levels[16], val scaled) {
    val code = word(k, 0);
    for (uint32_t i = 1; i < 16; i++)
        code = choose(k, less_n(k, scaled, (levels[i - 1] + levels[i]) / 2.0), code, word(k, i));
    return code;
}

static void quantize_to_levels(rig_kernel *k, rig_type type, const val *values, encoding *out) {
    const int8_t *table = rig_formats[type]->levels;
    val per_step = over_or_zero(k, 1, divide_n(k, furthest_from_zero(k, values), table[0]));
    val codes[RIG_RUN], products = 0, squares = 0;
    for (int first = 0; first < RIG_RUN; first += 4) {
        val four = word(k, 0);
        for (int i = first; i < first + 4; i++) {
            codes[i] = nearest_code(k, table, rounded_mul(k, values[i], per_step));
            four = bit_or(k, four, shl_n(k, codes[i], i % 4 * 8));
        }
        four = rig_levels_of(k, four, type);
        for (int i = first; i < first + 4; i++) {
            val level = to_float(k, signed_byte_n(k, four, i % 4 * 8));
            val weighted = mul(k, mul(k, values[i], values[i]), level);
            products = mad(k, weighted, values[i], products);
            squares = mad(k, weighted, level, squares);
        }
    }
    val step = or_zero(k, less(k, real(k, 0), squares), divide(k, products, squares));
    put_piece(out, rig_half_bits(k, step));
    put_codes(k, codes, false, out);
}

static void write_quantise(rig_kernel *k) {
    rig_type type = form_of(k, RIG_DST)->type;
    rig_point point;
    IF(k, rig_thread_point(k, &point)) {
        val values[RIG_RUN];
        encoding block = {0};
        point.at[0] = mul_n(k, point.at[0], RIG_RUN);
        rig_read_many(k, RIG_SRC, rig_row_at(k, RIG_SRC, point), point.at[0], RIG_RUN, false,
                      values);
        rig_packed_format format = rig_packed_format_of(type);
        if (format.n_quads == 2)
            quantize_bytes(k, values, &block);
        else if (rig_formats[type]->levels)
            quantize_to_levels(k, type, values, &block);
        else
            quantize_small_codes(k, &format, values, &block);
        rig_store_pieces(k, point, word(k, 0), block.pieces, block.count);
    }
}

static const rig_schedule schedule = {"quantise", write_quantise};

rig_status rig_lower_quantise(rig_lowering *lowering) {
    const int64_t *shape = lowering->node->result->shape;
    rig_draft draft;
    rig_draft_node(lowering, &draft, &schedule, 64);
    rig_draft_wide_loads(&draft, RIG_SRC);
    return rig_launch_threads(lowering, &draft,
                              (int64_t[]){shape[0] / RIG_RUN, shape[1], shape[2], shape[3]});
}
